"""Impressions in Avro and Protobuf: our whole decoding, beside the format's own library alone."""

import random
import tempfile
from collections.abc import Iterator
from io import BytesIO
from operator import attrgetter
from pathlib import Path

import fastavro

from benchmarks.rows import Plan, Row, rates
from benchmarks.traffic import ACTIONS, FEATURES, SIZE
from stream_bandit.events.batches import Span
from stream_bandit.events.decode import Decoder
from stream_bandit.events.records import IMPRESSION, PlainRecord, Source
from stream_bandit.pipeline.broker import Partition
from stream_bandit.pipeline.decoding.translation import Translator
from stream_bandit.pipeline.decoding.typed import as_json
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit_connectors.schemas import SchemaRegistry
from tests.support.registry import MockRegistry, compile_protos, record_of

RECORDS = 5_000
CONTEXT = {f"n{n}": "double" for n in range(FEATURES - 4)} | {f"c{n}": "string" for n in range(4)}
CONTEXT_VALUES = attrgetter(*CONTEXT)
AVRO = record_of("I", id="string", action="string", context=record_of("C", **CONTEXT))
PROTO = "message I { string id = 1; string action = 2; C context = 3; } message C {%s}" % " ".join(  # noqa: UP031
    f"{kind} {name} = {n};" for n, (name, kind) in enumerate(CONTEXT.items(), 1)
)
# Before the payload: a zero and the schema's id and, for Protobuf, which message it is.
AVRO_PREFIX, PROTOBUF_PREFIX = 5, 6


def impressions(seed: int) -> Iterator[dict]:
    rng = random.Random(seed)
    for n in range(RECORDS):
        context = {
            name: rng.random() if kind == "double" else rng.choice("abc")
            for name, kind in CONTEXT.items()
        }
        yield {"id": f"e{n}", "action": f"a{rng.randrange(ACTIONS)}", "context": context}


def measure_formats(plan: Plan) -> Iterator[Row]:
    events = list(impressions(plan.seed))
    with MockRegistry() as registry, tempfile.TemporaryDirectory() as folder:
        schemas = SchemaSettings(schema_registry=SchemaRegistry(registry.url))
        message, parsed = compile_protos(Path(folder), i=PROTO)["I"], fastavro.parse_schema(AVRO)

        def avro(value: bytes) -> object:
            return fastavro.schemaless_reader(BytesIO(value[AVRO_PREFIX:]), parsed)

        def protobuf(value: bytes) -> object:
            """Written for this schema, since `MessageToDict` is several times slower."""
            event = message.FromString(value[PROTOBUF_PREFIX:])
            context = dict(zip(CONTEXT, CONTEXT_VALUES(event.context), strict=False))
            return {"id": event.id, "action": event.action, "context": context}

        for name, write, library, read in (
            ("Avro", registry.avro(AVRO), "fastavro alone", avro),
            ("Protobuf", registry.protobuf(message), "protobuf alone", protobuf),
        ):
            values = list(map(write, events))
            records = [PlainRecord(n, 1, b"e%d" % n, value) for n, value in enumerate(values)]
            decode = batch_maker(schemas)
            plain = [each._replace(value=as_json(events[each.offset])) for each in records]
            valid = decode(records).to_bytes() == decode(plain).to_bytes()
            valid &= list(map(read, values)) == events
            speeds = rates(
                3 * plan.rounds,
                {
                    "ours": lambda: len(decode(records).rows),  # noqa: B023
                    library: lambda: sum(1 for _ in map(read, values)),  # noqa: B023
                },
            )
            work, cost = f"{name} to a batch, over {library}", speeds[library] / speeds["ours"]
            yield Row(work, SIZE, cost, valid, target=2, unit="x", less_is_better=True)


def batch_maker(schemas: SchemaSettings):
    translator, decoder = Translator(schemas, FieldSettings()), Decoder(FieldSettings())

    def decode(records):
        plain = translator.translate(Partition("shown", 0), records).records
        return decoder.decode(Source(IMPRESSION, 0), plain, Span(0, RECORDS), 1).batch

    return decode
