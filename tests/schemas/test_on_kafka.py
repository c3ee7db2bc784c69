"""Records by confluent-kafka's own serializers, through the commands, on the real broker."""

import json
import random
import re
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.serialization import MessageField

from stream_bandit import load
from stream_bandit.pipeline.broker import Outgoing
from tests.support.cli import run_cli
from tests.support.kafka import Worker, await_counts, connect, eventually, flags, fresh_name
from tests.support.monitoring import fetch
from tests.support.registry import compile_protos, record_of

T0, COUNT = 1_772_355_600, 300
PROTO = """import "google/protobuf/timestamp.proto";
    message Context {{ string device = 1; {} }}
    message Impression {{
        string id = 1; google.protobuf.Timestamp time = 2; int64 action = 3; Context context = 4;
    }}
    message Reward {{ string id = 1; google.protobuf.Timestamp time = 2; double reward = 3; }}"""


def history():
    """Each event with its kind and its schema's version. The context gains a field halfway."""
    rng = random.Random(1)
    for n in range(COUNT):
        version, context = 2 * n // COUNT, {"device": rng.choice(["ios", "web"])}
        context |= {"visits": rng.randrange(3)} if version else {}
        both = {"id": f"e{n}", "time": datetime.fromtimestamp(T0 + n, UTC)}
        yield "impression", version, both | {"action": rng.randrange(3), "context": context}
        if rng.random() < 0.5:
            yield "reward", version, both | {"reward": rng.choice([0, 0.1, 2])}


def as_text(event):
    return json.dumps(event, default=datetime.isoformat).encode()


def writers(form, registry, version, folder):
    if form == "avro":
        both = {"id": "string", "time": {"type": "long", "logicalType": "timestamp-millis"}}
        context = record_of("Context", device="string", **{"visits": "int"} if version else {})
        shown = record_of("Impression", **both, action="long", context=context)
        return registry.avro(shown), registry.avro(record_of("Reward", **both, reward="double"))
    if form == "protobuf":
        messages = compile_protos(folder, shop=PROTO.format("int32 visits = 2;" * version))
        return registry.protobuf(messages["Impression"]), registry.protobuf(messages["Reward"])
    write = registry.json({"title": f"Event{version}", "type": "object"})
    return [lambda event: write(json.loads(as_text(event)))] * 2


def produce(broker, records):
    topics = {each.topic for each in records}
    for topic in topics:
        broker.create(topic, 1, {"retention.ms": "-1"})
    with closing(broker.producer(topics)) as producer:
        for record in records:
            producer.send(record)
        producer.flush()


def send_history(broker, write):
    name, records = fresh_name(), []
    for kind, version, event in history():
        stamp = round(event["time"].timestamp() * 1000)
        records.append(Outgoing(f"{name}.{kind}s", write(kind, version, event), timestamp=stamp))
    produce(broker, records)
    return name


def estimates(path):
    bandit = load(path)
    found = [bandit.estimate({"device": device, "visits": 2}) for device in ("ios", "web")]
    return [[each[action] for action in range(3)] for each in found]


@pytest.fixture(scope="module")
def broker(brokers):
    with connect(brokers) as kafka:
        yield kafka


@pytest.fixture(scope="module")
def twin(brokers, broker, tmp_path_factory):
    name = send_history(broker, lambda _, __, event: as_text(event))
    out = tmp_path_factory.mktemp("twin") / "policy"
    counts = run_cli("replay", *flags(brokers=brokers, name=name, out=out), "--json").json()
    assert (counts["examples"], counts["features"]) == (COUNT, 3)
    return counts, estimates(out)


def send_as(forms, broker, registry, folder):
    table = {(f, v): writers(f, registry, v, folder) for f in forms for v in (0, 1)}

    def write(kind, version, event):
        form = forms[int(event["id"][1:]) % len(forms)]
        return table[form, version][kind == "reward"](event)

    return send_history(broker, write)


@pytest.mark.parametrize("form", ["avro", "protobuf", "json"])
def test_replay_gives_the_model_of_the_json_twins(brokers, broker, registry, twin, tmp_path, form):
    name, out = send_as([form], broker, registry, tmp_path), tmp_path / "policy"
    where = flags(brokers=brokers, name=name, out=out, schema_registry=registry.url)
    assert run_cli("replay", *where, "--json").json() == twin[0]
    np.testing.assert_allclose(estimates(out), twin[1], 0, 1e-9)


def test_run_waits_out_an_outage_and_gives_the_model_of_the_json_twins(
    brokers, broker, registry, twin, tmp_path
):
    name = send_as(["avro", "protobuf", "json"], broker, registry, tmp_path)
    where, out = flags(brokers=brokers, name=name), tmp_path / "policy"
    registry.status = 503
    unset = run_cli("replay", *where, "--out", out)
    assert (unset.status, "give --schema-registry" in unset.err) == (2, True)
    down = run_cli("replay", *where, "--out", out, "--schema-registry", registry.url)
    assert (down.status, "answers HTTP 503" in down.err, out.exists()) == (1, True, False)
    with Worker(brokers, name, schema_registry=registry.url, metrics_port=0) as worker:
        worker.await_log("the decoder is paused: the schema registry")
        health = re.search(r"http://127.0.0.1:\d+/(?=\s)", worker.log)[0] + "healthz"
        status, body = fetch(health)
        assert (status, b"the schema registry" in body) == (503, True)
        registry.status = None
        await_counts(broker, name, examples=COUNT)
        eventually(lambda: fetch(health)[0] == 200)
        assert worker.stop() == 0
    assert run_cli("inspect", *where, "--out", out).status == 0
    np.testing.assert_allclose(estimates(out), twin[1], 0, 1e-9)
    assert run_cli("dead-letters", *where, "--json").json()["dead_letters"] == 0


def test_dead_letters_can_be_sent_again_as_they_were_or_repaired_as_json(
    brokers, broker, registry, tmp_path
):
    name, headers, file = fresh_name(), [], tmp_path / "letters.jsonl"
    schema = record_of("I", id="long", action="string", context={"type": "map", "values": "int"})
    write = registry.avro(schema, **{"schema.id.serializer": header_schema_id_serializer})
    value = write(event := {"id": 1, "action": "", "context": {}}, headers=headers)
    produce(broker, [Outgoing(f"{name}.impressions", value, None, None, T0 * 1000, headers)])
    where = flags(brokers=brokers, name=name, schema_registry=registry.url)

    def letters(count, *options):
        command = "dead-letters", *where, "--out", file, "--json", *options
        eventually(lambda: run_cli(*command).json()["dead_letters"] == count)
        return [json.loads(line) for line in file.read_text().splitlines()]

    with Worker(brokers, name, schema_registry=registry.url) as worker:
        worker.await_log("rejected impression")
        letters(1)
        assert run_cli("dead-letters", *where, "--resend", file).status == 0
        first, second = letters(2, "--decode")
        assert json.loads(first["value"]) == json.loads(second["value"]) == event
        file.write_text(json.dumps(first | {"value": event | {"action": "boots"}}))
        assert run_cli("dead-letters", *where, "--resend", file).status == 0
        await_counts(broker, name, examples=1)


def test_the_catalogue_topic_takes_framed_keys_and_values(brokers, broker, registry, tmp_path):
    name, out = send_as(["avro"], broker, registry, tmp_path), tmp_path / "policy"
    key, write = registry.avro(record_of("Key", sku="long")), registry.avro(record_of("I", n="int"))
    items = [(0, write({"n": 5})), (1, write({"n": 6})), (1, None)]
    topic = f"{name}.catalogue"
    produce(broker, [Outgoing(topic, each, key({"sku": n}, MessageField.KEY)) for n, each in items])
    where = flags(brokers=brokers, name=name, out=out, schema_registry=registry.url, model="fm")
    assert run_cli("replay", *where).status == 0
    catalogue = load(out).catalogue
    assert (list(catalogue.ids), json.loads(catalogue.packed(0))) == ([0], {"n": 5})
