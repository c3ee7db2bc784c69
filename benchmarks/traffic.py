"""Impressions and clicks on a real broker, and `run` workers that learn them. It needs /proc."""

import json
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from confluent_kafka import Producer

from stream_bandit.pipeline.topics.snapshots import SnapshotFollower
from stream_bandit.pipeline.training.checkpoint import counts_of
from tests.support.broker import LocalBroker
from tests.support.kafka import Program, Worker, connect, fresh_name

ACTIONS, FEATURES, PARTITIONS, CLICK_RATE = 100, 32, 6, 0.1
SIZE = f"{ACTIONS} × {FEATURES}"
DAY = 86_400
_CONTEXTS, _AT_A_TIME = 5_000, 50_000
_BATCHING = {"compression.type": "lz4", "linger.ms": 100, "batch.size": 500_000}


@contextmanager
def real_broker() -> Iterator[str]:
    """The address of the tests' broker if there is one, or else of a new one."""
    with ExitStack() as stack:
        given = os.environ.get("STREAM_BANDIT_TEST_BROKERS")
        yield given or stack.enter_context(LocalBroker()).address


def megabytes(program: Program, measure: str = "VmRSS") -> int:
    status = Path(f"/proc/{program.process.pid}/status").read_text()
    return int(re.search(rf"{measure}:\s*(\d+)", status)[1]) // 1024


def processor_seconds(program: Program) -> float:
    fields = Path(f"/proc/{program.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class Traffic:
    """Writes to NAME.impressions and NAME.rewards, with ids that never repeat."""

    def __init__(self, address: str, seed: int, partitions: int = PARTITIONS) -> None:
        self.name, self.impressions, self.clicks = fresh_name(), 0, 0
        self.topics = f"{self.name}.impressions", f"{self.name}.rewards"
        with connect(address) as broker:
            for topic in self.topics:
                broker.create(topic, partitions, {"retention.ms": "-1"})
        self._random = np.random.default_rng(seed)
        rows = self._random.normal(size=(_CONTEXTS, FEATURES)).round(3).tolist()
        self._contexts = [
            json.dumps({f"f{n}": x for n, x in enumerate(row)}).encode() for row in rows
        ]
        # It is quiet, or it would complain once the broker has stopped.
        self._options = {"bootstrap.servers": address, "log_level": 0, **_BATCHING}
        self._producer = Producer(self._options)

    def write(self, count: int, start: int, apart: int = 1, click_after: int = 500) -> None:
        """Times are in milliseconds."""
        self._write(self._producer, count, start, apart, click_after)

    def stage(self, count: int, start: int, apart: int) -> Callable[[], None]:
        """Write in a transaction. Readers see nothing until the returned commit is called."""
        producer = Producer(self._options | {"transactional.id": self.name})
        producer.init_transactions()
        producer.begin_transaction()
        self._write(producer, count, start, apart, 500)

        def commit() -> None:
            with closing(producer):
                producer.commit_transaction()

        return commit

    def _write(self, producer: Producer, count: int, start: int, apart: int, after: int) -> None:
        produce, (shown, clicked) = producer.produce, self.topics
        for first in range(0, count, _AT_A_TIME):
            size = min(count - first, _AT_A_TIME)
            actions = self._random.integers(ACTIONS, size=size).tolist()
            clicks = (self._random.random(size) < CLICK_RATE).tolist()
            for n, (action, click) in enumerate(zip(actions, clicks, strict=True), first):
                key, stamp = b"impression-%025d" % (self.impressions + n), start + n * apart
                context = self._contexts[n % _CONTEXTS]
                value = b'{"id":"%b","action":%d,"context":%b}' % (key, action, context)
                produce(shown, value, key, timestamp=stamp)
                if click:
                    produce(clicked, b'{"id":"%b"}' % key, key, timestamp=stamp + after)
            self.clicks += sum(clicks)
            producer.flush()
        self.impressions += count


class Cost(NamedTuple):
    per_second: float
    microseconds: float  # of the workers' processor time, for an impression


class Fleet:
    """Workers that stay up, and are given one backlog after another."""

    def __init__(self, address: str, seed: int, partitions: int = PARTITIONS, **settings) -> None:
        self.workers: list[Worker] = []
        self.valid = True  # every impression was learned once, and every click matched
        self.traffic = Traffic(address, seed, partitions)
        self._address, self._settings, self._stack = address, settings, ExitStack()
        self._day = round(time.time()) - 100 * DAY
        self.grow(1)
        self._broker = self._stack.enter_context(connect(address))
        follower = SnapshotFollower(self._broker, f"{self.traffic.name}.snapshots")
        self._follower = self._stack.enter_context(closing(follower))

    def grow(self, size: int) -> None:
        name, first = self.traffic.name, len(self.workers)
        for _ in range(first, size):
            worker = Worker(self._address, name, log_every="1m", **self._settings)
            self.workers.append(self._stack.enter_context(worker))
        for worker in self.workers[first:]:
            worker.await_log("decoding")

    def learn(self, count: int, apart: int = 1) -> Cost:
        """From the moment that a backlog appears until a snapshot has all of it."""
        traffic, self._day = self.traffic, self._day + DAY
        commit = traffic.stage(count, self._day * 1000, apart)
        started, worked = time.perf_counter(), sum(map(processor_seconds, self.workers))
        commit()
        counts = {"examples": 0}
        while counts["examples"] < traffic.impressions:
            assert time.perf_counter() < started + 120, self.workers[0].log
            for worker in self.workers:
                worker.assert_alive()
            counts = counts_of(snapshot) if (snapshot := self._follower.poll(0.1)) else counts
        seconds, work = time.perf_counter() - started, sum(map(processor_seconds, self.workers))
        found = counts["examples"], counts["matched_rewards"]
        if found != (written := (traffic.impressions, traffic.clicks)):
            self.valid = False
            print(f"{written} impressions and clicks gave {counts}", file=sys.stderr)
        self.last = Cost(count / seconds, (work - worked) / count * 1e6)
        return self.last

    def warm_up(self) -> None:
        """Load the kernels, and then what only a trained model needs."""
        for _ in range(2):
            self.learn(_AT_A_TIME)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure) -> None:
        self._stack.__exit__(*failure)
