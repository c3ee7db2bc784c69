"""CPU time for each record through both connectors: python -m benchmarks.connectors BROKERS"""

import statistics
import sys
import time
import uuid
from collections import defaultdict
from contextlib import closing

from stream_bandit.cli.connect import open_broker
from stream_bandit.pipeline.broker import Outgoing, Partition
from stream_bandit.pipeline.reading import read_until
from stream_bandit.settings.topics import ConnectionSettings

CLIENTS, RECORDS, VALUE_BYTES, ROUNDS = ("kafka-python", "confluent"), 30_000, 400, 3


def microseconds(work):
    """Of the whole process, so that a library's own threads count."""
    started = time.process_time()
    work()
    return (time.process_time() - started) / RECORDS * 1e6


def measure(broker):
    broker.create(topic := f"bench-{uuid.uuid4().hex[:8]}", 1, {"retention.ms": "600000"})
    records = [Outgoing(topic, bytes(VALUE_BYTES), b"%32d" % n) for n in range(RECORDS)]
    partition, answers = Partition(topic, 0), []

    def send():
        for record in records:
            producer.send(record, answers.append)
        producer.flush()

    def read():
        assert sum(1 for _ in read_until(consumer, partition, RECORDS)) == RECORDS

    with closing(broker.producer([topic])) as producer:
        yield "send", microseconds(send)
    assert answers == [None] * RECORDS
    with closing(broker.consumer({partition: 0})) as consumer:
        yield "read", microseconds(read)
    with closing(broker.transactor(topic, 60)) as transactor:
        yield "commit", microseconds(lambda: transactor.commit(records))


if __name__ == "__main__":
    costs = defaultdict(list)
    for client in CLIENTS * ROUNDS:
        with open_broker(ConnectionSettings(brokers=sys.argv[1], client=client)) as broker:
            for step, cost in measure(broker):
                costs[step, client].append(cost)
    for (step, client), each in sorted(costs.items()):
        print(f"{step:8}{client:14}{statistics.median(each):6.1f} µs a record")
