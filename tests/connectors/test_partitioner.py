"""A key goes where every other Kafka client puts it."""

import random
from types import SimpleNamespace

from kafka.partitioner import DefaultPartitioner

from stream_bandit_connectors.kafka.partitioner import KeyPartitioner


def cluster_of(count, available):
    return SimpleNamespace(
        topics=lambda: {"t"},
        partitions_for_topic=lambda _: set(range(count)),
        available_partitions_for_topic=lambda _: available,
    )


def test_a_key_gets_the_default_partitioners_partition():
    rng, ours, theirs = random.Random(0), KeyPartitioner(), DefaultPartitioner()
    for size in [*range(70)] * 10:
        key, cluster = rng.randbytes(size), cluster_of(rng.randint(1, 500), {0})
        asked = "t", key, key, b"", b"", cluster
        assert ours.partition(*asked) == theirs.partition(*asked)


def test_a_record_without_a_key_gets_a_partition_that_has_a_leader():
    assert KeyPartitioner().partition("t", None, None, b"", b"", cluster_of(100, {7})) == 7
