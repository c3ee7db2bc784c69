"""How a release's fixtures are stored, and what is asked of them."""

import gzip
from pathlib import Path

import msgspec

from stream_bandit.events.records import PlainRecord
from stream_bandit.pipeline.broker import Partition
from stream_bandit_connectors.memory.broker import MemoryBroker

FOLDER = Path(__file__).parent
MODELS = ("ridge", "fm")


class StoredPartition(msgspec.Struct):
    start: int
    end: int
    # Offset, timestamp, key, value and headers.
    records: list[tuple[int, int, bytes | None, bytes | None, list[tuple[str, bytes]]]]


class Dump(msgspec.Struct):
    """All that a broker holds. It shares no type with the product, whose types may change."""

    configs: dict[str, dict[str, str]]
    topics: dict[str, list[StoredPartition]]
    offsets: dict[str, list[tuple[str, int, int]]]  # of each group


def dump_topics(broker, path):
    dump = Dump(
        {topic: dict(broker.config(topic)) for topic in broker.logs},
        {
            topic: [StoredPartition(log.start, log.end, log.records) for log in logs]
            for topic, logs in broker.logs.items()
        },
        {
            name: [(*partition, offset) for partition, offset in sorted(group.offsets.items())]
            for name, group in broker.groups.items()
        },
    )
    path.write_bytes(gzip.compress(msgspec.json.encode(dump), mtime=0))


def load_topics(path, clock):
    dump = msgspec.json.decode(gzip.decompress(path.read_bytes()), type=Dump)
    broker = MemoryBroker(clock)
    for topic, partitions in dump.topics.items():
        broker.create(topic, len(partitions), dump.configs[topic])
        for log, stored in zip(broker.logs[topic], partitions, strict=True):
            log.start, log.end = stored.start, stored.end
            log.records = [PlainRecord(*record) for record in stored.records]
    for name, offsets in dump.offsets.items():
        broker.groups[name].offsets = {Partition(*where): offset for *where, offset in offsets}
    return broker


def answers_of(bandit, contexts):
    """For each context, each action's low, mean and high reward, and its probability."""
    answers = []
    for context in contexts:
        chances = bandit.probabilities(context)
        for action, bounds in bandit.bounds(context).items():
            answers.append({"action": action, "figures": [*bounds, chances[action]]})
    return answers


def arms_of(client, units):
    return [client.choose({}, unit=unit, shown=False).arm for unit in range(units)]
