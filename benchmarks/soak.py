"""Ten million impressions through `run` on a real broker: memory, speed and the time to take over.

Run it with scripts/soak. It needs Linux, for /proc.
"""

import argparse
import re
import time
from contextlib import closing

from benchmarks.traffic import DAY, Traffic, megabytes, processor_seconds
from stream_bandit.pipeline.topics.snapshots import SnapshotFollower
from stream_bandit.pipeline.training.checkpoint import counts_of
from tests.support.broker import LocalBroker
from tests.support.kafka import Worker, connect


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
    settings |= {"log_every": "1m"}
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
        traffic = Traffic(kafka.address, seed=0)
        traffic.write(count, start * 1000)
        topics = dict(zip(("impressions_topic", "rewards_topic"), traffic.topics, strict=True))
        measure(kafka.address, "window-10m", count, traffic.clicks, **topics)
        # Half of the impressions are due, and the other half wait.
        delay = time.time() - start - count / 2000
        measure(kafka.address, "delay-8d", count // 2, None, delay=f"{delay:.0f}s", **topics)
        # Every impression is inside one window, so all ids and rewards are held at once.
        measure(kafka.address, "window-7d", count, traffic.clicks, window="7d", **topics)


if __name__ == "__main__":
    main()
