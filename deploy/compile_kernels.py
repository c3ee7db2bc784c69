"""Compile what `run` and `serve` use, so that a container does not have to when it starts."""

import numpy as np
from kafka import TopicPartition
from kafka.record.memory_records import MemoryRecords, MemoryRecordsBuilder

from stream_bandit_connectors.kafka.partitioner import KeyPartitioner
from stream_bandit_connectors.kafka.unpacking import BatchedRecords
from stream_bandit_connectors.memory import MemoryStreams

ITEMS = ["boots", "coat", "hat"]


def learn_and_serve(model: str, *, dense: bool) -> None:
    streams = MemoryStreams(model=model, window="1s", grace=0, seed=0)
    client, numbers = streams.client, np.random.default_rng(0)
    if not dense:
        streams.stock({item: {"price": len(item)} for item in ITEMS})
    # A backlog and a trickle are learned by different kernels.
    for visitors in (1, 3_000, 1, 1):
        contexts = [
            numbers.random(8).tolist() if dense else {"device": f"d{n % 30}", "visits": n % 5}
            for n in range(visitors)
        ]
        for choice in client.choose_many(contexts, ITEMS)[::4]:
            client.reward(choice.id)
        streams.advance("1m")
        client.choose(contexts[0], ITEMS)
        streams.advance("1m")
    client.choose(contexts[0], {item: {"price": 1} for item in ITEMS})
    client.rank(contexts[0], 2, ITEMS)
    client.grid(contexts[0], {"new": ITEMS, "popular": ITEMS}, 2, 2)
    streams.advance("1m")


def write_and_read_a_record() -> None:
    KeyPartitioner()
    batch = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=1_000)
    batch.append(0, b"key", b"value")
    batch.close()
    BatchedRecords(0, TopicPartition("topic", 0), MemoryRecords(batch.buffer())).take(1)


if __name__ == "__main__":
    for each in ("ridge", "fm"):
        learn_and_serve(each, dense=True)
        learn_and_serve(each, dense=False)
    write_and_read_a_record()
