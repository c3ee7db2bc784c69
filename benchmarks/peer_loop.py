"""What one would write without stream-bandit: kafka-python, `json`, a dictionary and River.

It commits nothing and publishes nothing, which is in its favour.
"""

import json
import time
from collections import deque
from contextlib import closing

from kafka import KafkaConsumer, TopicPartition
from river.bandit import LinUCBDisjoint

from benchmarks.traffic import PARTITIONS, Traffic

NAME = "kafka-python + json + River"
WINDOW_MS = 600_000


def run_loop(address: str, traffic: Traffic) -> tuple[float, bool]:
    """Impressions a second from the first record on, and whether it learned each of them."""
    consumer = KafkaConsumer(
        bootstrap_servers=address, auto_offset_reset="earliest", max_poll_records=10_000
    )
    consumer.assign([TopicPartition(t, n) for t in traffic.topics for n in range(PARTITIONS)])
    policy, waiting, rewards = LinUCBDisjoint(seed=0), deque(), {}
    unread, learned, earned = traffic.impressions + traffic.clicks, 0, 0

    def close(until: float) -> None:
        nonlocal learned, earned
        while waiting and waiting[0][0] < until:
            event = waiting.popleft()[1]
            policy.update(event["action"], event["context"], reward := rewards.pop(event["id"], 0))
            learned, earned = learned + 1, earned + reward

    with closing(consumer):
        for partition in consumer.assignment():
            consumer.position(partition)  # it connects before the clock starts
        started = time.perf_counter()
        while unread:
            for partition, records in consumer.poll(1_000).items():
                unread -= len(records)
                if partition.topic == traffic.topics[0]:
                    waiting += [(each.timestamp, json.loads(each.value)) for each in records]
                    close(records[-1].timestamp - WINDOW_MS)
                else:
                    rewards |= {json.loads(each.value)["id"]: 1 for each in records}
        close(float("inf"))
        seconds = time.perf_counter() - started
    return learned / seconds, (learned, earned) == (traffic.impressions, traffic.clicks)
