"""The processor time of a replay under attribution, with many users and with one bot."""

import json
import logging
import random
import sys
import time

from stream_bandit.pipeline.broker import Outgoing
from stream_bandit.pipeline.training.replay import replay
from stream_bandit.pipeline.training.topic_history import TopicHistory
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.memory import MemoryBroker

START, NOW = 1_700_000_000_000, 2e9
# How many users there are, and the settings.
CASES = {
    "by id": (10**5, {}),
    "by user": (10**5, {"join_on": "user"}),
    "by user, all from one bot": (1, {"join_on": "user"}),
}


def microseconds_each(count: int, users: int, settings: PipelineSettings) -> float:
    """An impression comes each millisecond, and one in ten is followed by an order."""
    rng, broker = random.Random(0), MemoryBroker(lambda: NOW)
    for topic in ("bench.impressions", "bench.rewards"):
        broker.create(topic, 3, {})
    for n in range(count):
        event = {"id": n, "user": rng.randrange(users), "time": START + n}
        shown = event | {"action": rng.randrange(20), "context": {"x": rng.random()}}
        for topic, body in [("impressions", shown), ("rewards", event)][: 1 + (n % 10 == 0)]:
            value = json.dumps(body).encode()
            broker.append(Outgoing(f"bench.{topic}", value, None, n % 3, START + n))
    started = time.process_time()
    counts = replay(TopicHistory(broker, settings, NOW), settings).counts
    assert (counts.examples, counts.matched_rewards) == (count, count // 10)
    return (time.process_time() - started) / count * 1e6


if __name__ == "__main__":
    logging.disable()
    sizes = [int(size) for size in sys.argv[1:]] or [250_000, 1_000_000]
    for name, (users, given) in CASES.items():
        settings = PipelineSettings.of(name="bench", **given)
        microseconds_each(1_000, users, settings)  # loads the kernels
        times = (f"{microseconds_each(n, users, settings):.1f} µs of {n:,}" for n in sizes)
        print(f"{name}: {', '.join(times)}", flush=True)
