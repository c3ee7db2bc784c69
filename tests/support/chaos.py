"""Three workers on six partitions of a real broker, through seeded faults. See scripts/faults."""

import argparse
import random
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

from stream_bandit.pipeline.broker import BrokerError, Outgoing, Partition
from stream_bandit.pipeline.decoding.dead_letters import read_dead_letters
from stream_bandit.pipeline.topics.layout import Layout
from stream_bandit.pipeline.topics.reading import read_until
from stream_bandit.pipeline.topics.snapshots import SnapshotFollower, newest_snapshot
from stream_bandit.pipeline.training.checkpoint import counts_of
from stream_bandit.settings.pipeline import PipelineSettings
from tests.support.broker import LocalBroker
from tests.support.kafka import CLIENTS, Worker, await_counts, connect, eventually
from tests.support.timelines import Rules, assert_matches_offline, offline_attribution, timeline

NAME, WORKERS, SESSION_SECONDS = "chaos", 3, 3
RULES = Rules(combine="sum")
ATTRIBUTION_RULES = Rules(window=500, grace=100, combine="sum", credit="last")
_LEAD_SECONDS = 10
FAULTS = {"kill": 35, "pause": 25, "add": 17, "remove": 17, "restart broker": 6}
_IMPRESSIONS_IN_A_ROUND, _FEWEST_ROUNDS = 100, 16


class Chaos:
    def __init__(self, seed, stack, client, rules):
        self.client, self.rules = client, rules
        self.rng, self.stack = random.Random(seed), stack
        data = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.kafka = stack.enter_context(LocalBroker(data))
        self.broker = stack.enter_context(connect(self.kafka.address, client))
        self.settings = PipelineSettings.of(name=NAME, **rules.settings())
        Layout(self.settings).prepare(self.broker)
        self._compact_eagerly()
        self.events, self.rounds, self.versions_seen, self.faults = [], 0, 0, Counter()
        self.workers = [self._start_worker() for _ in range(WORKERS)]
        self._broker_up, self._done = threading.Lock(), threading.Event()
        self._seed = seed

    def run(self, faults):
        with ThreadPoolExecutor() as threads:
            reader = threads.submit(self._follow)
            traffic = threads.submit(self._produce, stop_traffic := threading.Event())
            try:
                self._await_progress()
                for fault in faults:
                    self._inject(fault)
                    self.faults[fault] += 1
                    print(f"fault {self.faults.total()}: {fault}", file=sys.stderr)
                    time.sleep(self.rng.uniform(0, 1.5))
                    # Most faults should strike work in progress, and not a worker's start.
                    if self.rng.random() < 0.5:
                        self._await_progress()
                eventually(lambda: self.rounds >= _FEWEST_ROUNDS or traffic.done(), 120)
                stop_traffic.set()
                traffic.result()
                self._check()
            finally:
                stop_traffic.set()
                self._done.set()
            reader.result()
        return self

    def _start_worker(self):
        settings = self.rules.settings() | {"kafka": f"session.timeout.ms={SESSION_SECONDS * 1000}"}
        worker = Worker(self.kafka.address, NAME, log_every="1m", client=self.client, **settings)
        return self.stack.enter_context(worker)

    def _inject(self, fault):
        rng, workers = self.rng, self.workers
        worker = rng.choice(workers)
        worker.assert_alive()
        if fault == "kill":
            worker.process.kill()
            workers[workers.index(worker)] = self._start_worker()
        elif fault == "pause":
            worker.process.send_signal(signal.SIGSTOP)
            time.sleep(SESSION_SECONDS + rng.uniform(0.5, 3))
            worker.process.send_signal(signal.SIGCONT)
        elif fault == "restart broker":
            with self._broker_up:
                # A worker that has never reached the broker gives up, as it should.
                for each in workers:
                    each.await_log("joined")
                self.kafka.restart()
        elif len(workers) < WORKERS or (fault == "add" and len(workers) == WORKERS):
            workers.append(self._start_worker())
        else:
            worker.await_log("joined")
            assert worker.stop() == 0, worker.log
            if "is stuck" in worker.log:
                print(worker.log.splitlines()[-1], file=sys.stderr)
            workers.remove(worker)

    def _produce(self, stop):
        """Rounds of history, in which the rewards are unkeyed and acknowledged first."""
        rng, start = random.Random(self._seed), 1_700_000_000_000
        topics = {kind: f"{NAME}.{kind}s" for kind in ("reward", "impression")}
        while not stop.wait(0.6):
            with self._broker_up, closing(self.broker.producer(topics.values())) as producer:
                if self.rules.credit:  # live, so that none is due before its rivals are written
                    start = max(start, round((time.time() + _LEAD_SECONDS) * 1000))
                spacing = self.rules.window // 50
                events = timeline(rng, self.rules, _IMPRESSIONS_IN_A_ROUND, start, spacing)
                for kind, topic in topics.items():
                    for event in (event for event in events if event.kind == kind):
                        # History is due at once, so only a key keeps an id's copies in order.
                        keyed = kind == "impression" and isinstance(event.body, dict)
                        keyed = keyed and not self.rules.credit
                        key = str(event.body["id"]).encode() if keyed else None
                        producer.send(Outgoing(topic, event.value, key, timestamp=event.stamp))
                    producer.flush()
                self.events += events
                self.rounds += 1
                start = events[-1].stamp + 3 * self.rules.window  # so that ids may be used again
            if self.rules.credit:
                stop.wait(start / 1000 - time.time() - 2 * _LEAD_SECONDS)

    def _follow(self):
        """Every version is whole and none goes back, also for a reader that starts afresh."""
        sequence = examples = 0
        while not self._done.is_set():
            try:
                with closing(SnapshotFollower(self.broker, f"{NAME}.snapshots")) as follower:
                    snapshot, until = follower.catch_up(), time.monotonic() + 15
                    while time.monotonic() < until and not self._done.is_set():
                        if snapshot and snapshot.sequence != sequence:
                            learned = snapshot.bandit().summary().examples
                            assert learned == counts_of(snapshot)["examples"]
                            assert snapshot.sequence > sequence
                            assert learned >= examples
                            sequence, examples = snapshot.sequence, learned
                            self.versions_seen += 1
                        snapshot = follower.poll(0.1)
            except BrokerError:
                time.sleep(1)

    def _await_progress(self):
        seen = self.versions_seen

        def progressed():
            for worker in self.workers:
                worker.assert_alive()
            return self.versions_seen > seen

        eventually(progressed, 120)

    def _check(self):
        valid = [event for event in self.events if isinstance(event.body, dict)]
        impressions = sum(event.kind == "impression" for event in valid)
        rejected = len(self.events) - len(valid)
        await_counts(self.broker, NAME, 180, impressions=impressions, pending=0, rejected=rejected)
        if self.rules.credit:
            await_counts(self.broker, NAME, 60, **offline_attribution(self.events, self.rules)[1])
        for worker in self.workers:
            worker.await_log("joined")
            assert worker.stop() == 0, worker.log
        snapshot = newest_snapshot(self.broker, f"{NAME}.snapshots")
        self.counts = counts = counts_of(snapshot)
        assert_matches_offline(snapshot.bandit(), counts, self.events, self.rules)
        letters = list(read_dead_letters(self.broker, self.settings.topics))
        origins = {(letter.topic, letter.partition, letter.offset) for letter in letters}
        refused = counts["rejected"] + counts["late_rewards"] + counts["orphan_rewards"]
        assert len(letters) == len(origins) == refused
        partition = Partition(f"{NAME}.snapshots", 0)
        with closing(self.broker.consumer({partition: 0})) as consumer:
            records = read_until(consumer, partition, self.broker.ends(partition.topic)[0])
            manifests = sum(record.key == b"manifest" for record in records)
        assert manifests < snapshot.sequence, "compaction never ran"

    def _compact_eagerly(self):
        eager = {"segment.ms": "2000", "min.cleanable.dirty.ratio": "0.01"}
        with KafkaAdminClient(bootstrap_servers=self.kafka.address) as admin:
            admin.alter_configs([ConfigResource("TOPIC", f"{NAME}.snapshots", eager)])


def survive(seed, faults, client, rules=RULES):
    with ExitStack() as stack:
        return Chaos(seed, stack, client, rules).run(faults)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--client", choices=CLIENTS, default=CLIENTS[0])
    parser.add_argument("--attribute", action="store_true")
    given, started = parser.parse_args(), time.monotonic()
    plan = random.Random(given.seed).choices(list(FAULTS), list(FAULTS.values()), k=given.faults)
    chaos = survive(given.seed, plan, given.client, ATTRIBUTION_RULES if given.attribute else RULES)
    print(f"faults: {dict(chaos.faults)}\ncounts: {chaos.counts}")
    print(f"{chaos.versions_seen} whole snapshots read, in {time.monotonic() - started:.0f}s")
    print("counts exact, and estimates within 1e-8 of the offline join")
