"""CPU time to decode an impression in each format: python -m benchmarks.schemas"""

import json
import random
import tempfile
import time
from pathlib import Path

from stream_bandit.events.batches import Span
from stream_bandit.events.decode import Decoder
from stream_bandit.events.records import IMPRESSION, PlainRecord, Source
from stream_bandit.pipeline.broker import Partition
from stream_bandit.pipeline.translation import Translator
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit_connectors.schemas import SchemaRegistry
from tests.support.registry import MockRegistry, compile_protos, record_of

RECORDS, ROUNDS = 5_000, 15
CONTEXT = {f"n{n}": "double" for n in range(16)} | {f"c{n}": "string" for n in range(4)}


def impressions():
    rng = random.Random(0)
    for n in range(RECORDS):
        context = {
            name: rng.random() if kind == "double" else rng.choice("abc")
            for name, kind in CONTEXT.items()
        }
        yield {"id": f"e{n}", "action": f"a{rng.randrange(50)}", "context": context}


def writers(registry, folder):
    fields = " ".join(f"{kind} {name} = {n};" for n, (name, kind) in enumerate(CONTEXT.items(), 1))
    proto = (
        f"message I {{ string id = 1; string action = 2; C context = 3; }} message C {{{fields}}}"
    )
    avro = record_of("I", id="string", action="string", context=record_of("C", **CONTEXT))
    return {
        "plain JSON": lambda event: json.dumps(event).encode(),
        "JSON Schema": registry.json({"title": "I", "type": "object"}),
        "Avro": registry.avro(avro),
        "Protobuf": registry.protobuf(compile_protos(folder, i=proto)["I"]),
    }


def microseconds(write, schemas):
    """The least of the rounds: to translate, and to translate and decode."""
    records = [PlainRecord(n, 1, None, write(each)) for n, each in enumerate(impressions())]
    translator, decoder = Translator(schemas, FieldSettings()), Decoder(FieldSettings())
    rounds = []
    for _ in range(ROUNDS):
        started = time.thread_time()
        plain = translator.translate(Partition("shown", 0), records).records
        translated = time.thread_time()
        decoded = decoder.decode(Source(IMPRESSION, 0), plain, Span(0, RECORDS), 1)
        rounds.append((translated - started, time.thread_time() - started))
        assert not decoded.refusals
    return [min(each) / RECORDS * 1e6 for each in zip(*rounds, strict=True)]


def main():
    print("| format | to JSON | in all |\n|---|---|---|")
    with MockRegistry() as registry, tempfile.TemporaryDirectory() as folder:
        framed = SchemaSettings(schema_registry=SchemaRegistry(registry.url))
        for name, write in writers(registry, Path(folder)).items():
            first, whole = microseconds(write, SchemaSettings() if name == "plain JSON" else framed)
            print(f"| {name} | {first:.1f} µs | {whole:.1f} µs |")


if __name__ == "__main__":
    main()
