"""Kafka's default choice of a partition. kafka-python's own hashes the key in Python."""

from typing import Any

from kafka.partitioner import DefaultPartitioner

from stream_bandit.compiled import kernel

_SEED, _MIX, _WORD = 0x9747B28C, 0x5BD1E995, 0xFFFFFFFF


class KeyPartitioner(DefaultPartitioner):  # type: ignore[misc]
    def __init__(self) -> None:
        murmur2(b"")  # so that the first record does not wait for the compiler

    def partition(self, topic: str, key: bytes | None, *others: Any) -> Any:
        if key is None:
            return super().partition(topic, key, *others)
        return partition_of(key, len(others[-1].partitions_for_topic(topic)))


def partition_of(key: bytes, partitions: int) -> int:
    return (murmur2(key) & 0x7FFFFFFF) % partitions


@kernel
def murmur2(key: bytes) -> int:
    mixed, whole = _SEED ^ len(key), len(key) & ~3
    for at in range(0, whole, 4):
        word = key[at] | key[at + 1] << 8 | key[at + 2] << 16 | key[at + 3] << 24
        word = word * _MIX & _WORD
        mixed = (mixed * _MIX ^ (word ^ word >> 24) * _MIX) & _WORD
    if whole < len(key):
        for at in range(whole, len(key)):
            mixed ^= key[at] << 8 * (at - whole)
        mixed = mixed * _MIX & _WORD
    mixed = (mixed ^ mixed >> 13) * _MIX & _WORD
    return mixed ^ mixed >> 15
