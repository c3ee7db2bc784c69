"""Ninety days of 2,000 new actions a day through `run` on a real broker, with `action_ttl`.

Run it with `scripts/soak --turnover`. It needs Linux, for /proc.
"""

import argparse
import re
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.traffic import megabytes
from tests.support.broker import LocalBroker
from tests.support.headlines import size_of, through_kafka


def microseconds_to_choose(bandit, candidates) -> float:
    """The best of many rounds, in processor time."""
    rounds = []
    for _ in range(20):
        started = time.thread_time()
        for _ in range(10):
            bandit.choose({"device": "ios", "visits": 2}, candidates)
        rounds.append((time.thread_time() - started) * 1e5)
    return min(rounds)


def measure(brokers: str, days: int, **settings: str) -> None:
    print(*(f"{name}={value}" for name, value in settings.items()))
    print("day  actions  snapshot MB  learner MB  reader MB  µs among 20  µs among all")
    bandit, load = None, {"days": days, "every": 10, "new": 2_000, "shown": 10_000}
    for day, worker, snapshot in through_kafka(brokers, **load, **settings):
        bandit = snapshot.bandit(bandit)
        actions = list(bandit.totals())
        few, everyone = (microseconds_to_choose(bandit, each) for each in (actions[-20:], None))
        own = int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1]) // 1024
        print(
            f"{day:3}  {len(actions):7}  {size_of(snapshot) / 1e6:11.2f}  {megabytes(worker):10}"
            f"  {own:9}  {few:11.0f}  {everyone:12.0f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--model", default="ridge")
    parser.add_argument("--action-ttl", default="3d")
    parser.add_argument("--brokers", help="a broker to use, in place of starting one")
    settings = vars(parser.parse_args())
    with ExitStack() as stack:
        measure(settings.pop("brokers") or stack.enter_context(LocalBroker()).address, **settings)


if __name__ == "__main__":
    main()
