"""Ten million impressions through `run` on a real broker: memory, speed and the time to take over.

Run it with scripts/soak. It needs Linux, for /proc.
"""

import argparse
import json
import re
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from confluent_kafka import Producer

from stream_bandit.pipeline.checkpoint import counts_of
from stream_bandit.pipeline.snapshots import SnapshotFollower
from tests.support.broker import LocalBroker
from tests.support.kafka import Worker, connect

ACTIONS, FEATURES, PARTITIONS, CLICK_RATE = 100, 32, 6, 0.1
DAY = 86_400


def write_events(address: str, count: int, start: int) -> int:
    """One impression a millisecond from `start` on. Returns the number of clicks."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5_000, FEATURES)).round(3).tolist()
    contexts = [json.dumps({f"f{n}": x for n, x in enumerate(row)}).encode() for row in rows]
    options = {"compression.type": "lz4", "linger.ms": 100, "batch.size": 500_000}
    producer, clicks = Producer({"bootstrap.servers": address, **options}), 0
    for first in range(0, count, 50_000):
        actions, clicked = rng.integers(ACTIONS, size=50_000), rng.random(50_000) < CLICK_RATE
        for n, action, click in zip(
            range(first, count), actions.tolist(), clicked.tolist(), strict=False
        ):
            key, stamp = b"impression-%025d" % n, start * 1000 + n
            value = b'{"id":"%b","action":%d,"context":%b}' % (key, action, contexts[n % 5_000])
            producer.produce("impressions", value, key, timestamp=stamp)
            if click:
                producer.produce("rewards", b'{"id":"%b"}' % key, key, timestamp=stamp + 5_000)
                clicks += 1
        producer.flush()
    return clicks


def megabytes(worker: Worker, measure: str = "VmRSS") -> int:
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return int(re.search(rf"{measure}:\s*(\d+)", status)[1]) // 1024


def processor_seconds(worker: Worker) -> float:
    fields = Path(f"/proc/{worker.process.pid}/stat").read_text().split()
    return (int(fields[13]) + int(fields[14])) / 100


def follow(broker, name: str, worker: Worker, examples: int) -> tuple[dict, list[int]]:
    """Wait for this many examples. Returns the counts, and the memory at each quarter."""
    worker.await_log("joined")
    memory = []
    with closing(SnapshotFollower(broker, f"{name}.snapshots")) as follower:
        while len(memory) < 4:
            worker.assert_alive()
            counts = counts_of(snapshot) if (snapshot := follower.poll(1)) else {"examples": 0}
            if counts["examples"] >= examples * (len(memory) + 1) / 4:
                memory.append(megabytes(worker))
    return counts, memory


def measure(address: str, name: str, examples: int, clicks: int | None, **settings: str) -> None:
    settings |= {"impressions_topic": "impressions", "rewards_topic": "rewards", "log_every": "1m"}
    started = time.monotonic()
    with connect(address) as broker, Worker(address, name, **settings) as worker:
        counts, memory = follow(broker, name, worker, examples)
        seconds, peak = time.monotonic() - started, megabytes(worker, "VmHWM")
        work = processor_seconds(worker)
        assert clicks is None or (counts["examples"], counts["matched_rewards"]) == (
            examples,
            clicks,
        )
        worker.process.kill()
        killed = time.monotonic()
        with Worker(address, name, **settings) as successor:
            successor.await_log("restored in", 300)
            takeover, restore = (
                time.monotonic() - killed,
                re.search(r"restored in (\S+)", successor.log)[1],
            )
            successor_peak = megabytes(successor, "VmHWM")
    print(
        f"{name}: {counts['examples']:,} examples in {seconds:.0f}s ({work:.0f}s of processor); "
        f"MB at each quarter {memory}, peak {peak}; "
        f"takeover after SIGKILL {takeover:.1f}s, of which restore {restore}, "
        f"peak {successor_peak} MB",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--impressions", type=int, default=10_000_000)
    count = parser.parse_args().impressions
    start = round(time.time()) - 8 * DAY
    with LocalBroker() as kafka:
        with connect(kafka.address) as broker:
            for topic in ("impressions", "rewards"):
                broker.create(topic, PARTITIONS, {"retention.ms": "-1"})
        clicks = write_events(kafka.address, count, start)
        measure(kafka.address, "window-10m", count, clicks)
        # Half of the impressions are due, and the other half wait.
        delay = time.time() - start - count / 2000
        measure(kafka.address, "delay-8d", count // 2, None, delay=f"{delay:.0f}s")
        # Every impression is inside one window, so all ids and rewards are held at once.
        measure(kafka.address, "window-7d", count, clicks, window="7d")


if __name__ == "__main__":
    main()
