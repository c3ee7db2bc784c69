"""A registry is given by its URL, wherever framed records are read."""

from contextlib import closing

from stream_bandit.pipeline.broker import Outgoing
from stream_bandit_connectors.memory import MemoryStreams
from tests.support.cli import run_cli
from tests.support.kafka import connect, flags, fresh_name
from tests.support.registry import record_of


def test_send_compares_a_catalogue_with_framed_items(brokers, registry, tmp_path):
    name, write = fresh_name(), registry.avro(record_of("Item", colour="string"))
    with connect(brokers) as broker:
        broker.create(topic := f"{name}.catalogue", 1, {"cleanup.policy": "compact"})
        with closing(broker.producer([topic])) as producer:
            for item in (b"boots", b"coat", b"hat"):
                producer.send(Outgoing(topic, write({"colour": "red"}), item))
            producer.flush()
    (items := tmp_path / "items.csv").write_text("id,colour\nboots,red\ncoat,grey\n")
    given = flags(brokers=brokers, name=name, catalogue=items, schema_registry=registry.url)
    sent = run_cli("send", *given, "--prune", "--json").json()
    assert sent == {"items": 2, "items_written": 1, "items_removed": 1}


def test_memory_streams_take_a_registry_by_its_url(registry):
    write = registry.avro(record_of("Reward", id="string", reward="double"))
    streams = MemoryStreams(schema_registry=registry.url)
    streams.send({"id": "a", "action": "boots", "context": {}})
    streams.send(write({"id": "a", "reward": 2.5}), kind="reward")
    streams.advance("11m")
    assert streams.policy.summary().reward_sum == 2.5
