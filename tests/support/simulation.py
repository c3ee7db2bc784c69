"""A deterministic simulation: workers on the in-memory broker, with a fault at any of its calls."""

import logging
import random
import sys
from collections import Counter
from dataclasses import replace
from functools import partial

from stream_bandit.join.joiner import Capacity
from stream_bandit.pipeline.broker import BrokerError, Outgoing
from stream_bandit.pipeline.decoding.dead_letters import read_dead_letters
from stream_bandit.pipeline.topics.layout import Layout
from stream_bandit.pipeline.topics.snapshots import SnapshotFollower
from stream_bandit.pipeline.training.checkpoint import counts_of
from stream_bandit.pipeline.workers.stage import decoder_stage, learner_stage
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.memory import MemoryBroker
from tests.support.timelines import COMBINE, START, Rules, assert_matches_offline, timeline


class Killed(BaseException):
    pass


class Faulty:
    """Wraps a broker, or something that it made, and calls `fault` around every call."""

    def __init__(self, inner, fault):
        self._inner, self._fault = inner, fault

    def __getattr__(self, name):
        method = getattr(self._inner, name)

        def call(*arguments, **keywords):
            if name == "commit":  # a pause falls between making the records and committing them
                arguments = (list(arguments[0]), *arguments[1:])
            self._fault(f"before {name}")
            result = method(*arguments, **keywords)
            self._fault(f"after {name}")
            return Faulty(result, self._fault) if name in ("consumer", "transactor") else result

        return method if name in ("close", "join", "position", "seek") else call


class Simulation:
    def __init__(self, seed, impressions=40, attribute=False, **settings):
        self.rng = rng = random.Random(seed)
        self.rules = Rules(combine=rng.choice(list(COMBINE)), default_reward=rng.choice([0, -1]))
        if attribute:
            self.rules = replace(self.rules, credit=rng.choice(["last", "first"]))
        self.events = timeline(rng, self.rules, impressions)
        shared = {"rewards_topic": "sim.impressions"} if rng.random() < 0.2 else {}
        settings = self.rules.settings() | shared | settings
        self.settings = PipelineSettings.of(
            name="sim", delay=rng.choice([0, 40]), partitions=1, **settings
        )
        # With no slack, the watermarks and the forgetting are what is tested.
        self.capacity = rng.choice([Capacity(), Capacity(remembered=0, lookahead=1)])
        self.now = START / 1000 - 60
        self.broker = MemoryBroker(lambda: self.now, poll_records=rng.choice([1, 3, 1000]))
        self.layout = Layout(self.settings)
        self.layout.prepare(self.broker)
        for topic in self.layout.inputs:
            self.broker.grow(topic, rng.randint(1, 3))
        self.faults, self.fault_rate = Counter(), rng.choice([0, 0.005, 0.02])
        self.commit_fault_rate = rng.choice([0, 0.1, 0.2])
        self.stages, self._paused, self._offsets_expired = {}, set(), False
        self._names = [
            (make, n) for make in ("decoder", "learner") for n in range(rng.randint(1, 2))
        ]
        self._follower, self._sequence = None, 0
        self._arrivals = sorted(
            (event.stamp + rng.randrange(self.rules.grace), index)
            for index, event in enumerate(self.events)
        )[::-1]

    def run(self):
        rng = self.rng
        while self._arrivals:
            self.pass_time(rng.choices([0.3, 3, 200], [20, 10, 1])[0])
            self.work(rng.randint(0, 5))
            self.disturb()
        self.fault_rate = self.commit_fault_rate = 0
        self.pass_time(100)
        self.drain()
        # Without a lookahead, rewards that no impression needs are rightly left unread.
        self.capacity = Capacity()
        for name in list(self.stages):
            self.stages.pop(name).close()
        self.drain()
        if self.rules.credit:  # a reward waits a while after it is read, before it is organic
            self.pass_time(15)
            self.drain()
        return self

    def pass_time(self, seconds):
        self.now += seconds
        while self._arrivals and self._arrivals[-1][0] <= self.now * 1000:
            event = self.events[self._arrivals.pop()[1]]
            topic = self.settings.topics.source(event.kind)
            partition = self.rng.randrange(self.broker.partitions(topic))
            self.broker.append(Outgoing(topic, event.value, None, partition, event.stamp))

    def work(self, steps):
        for _ in range(steps):
            if (name := self.rng.choice(self._names)) not in self._paused:
                self._step(name)

    def disturb(self):
        rng, broker = self.rng, self.broker
        if rng.random() < 0.1:
            self._compact_a_little(broker.log(self.layout.snapshots))
        if rng.random() < 0.01:
            topic = rng.choice(self.layout.inputs)
            broker.grow(topic, broker.partitions(topic) + 1)
        if rng.random() < 0.005:  # as Kafka does to a group that was empty for a week
            self._offsets_expired = True
            broker.groups[self.layout.decoders].offsets.clear()
            broker.groups[self.layout.decoders].generation += 1
        if self._follower is None or rng.random() < 0.02:
            self._follower, self._sequence = SnapshotFollower(broker, "sim.snapshots"), 0
        if snapshot := self._follower.poll(0):
            assert snapshot.sequence >= self._sequence
            self._sequence = snapshot.sequence
            if rng.random() < 0.2:
                assert snapshot.bandit().summary().examples == counts_of(snapshot)["examples"]

    def drain(self):
        for _ in range(3):
            while any([self._step(name) for name in self._names if name[0] == "decoder"]):  # noqa: C419
                pass
            for name in self._names:
                self._step(name)
        (learner,) = [
            stage.session
            for name, stage in self.stages.items()
            if name[0] == "learner" and stage.current()
        ]
        learner.flush()

    def check(self):
        snapshot = SnapshotFollower(self.broker, "sim.snapshots").catch_up()
        counts = counts_of(snapshot)
        assert_matches_offline(snapshot.bandit(), counts, self.events, self.rules)
        letters = list(read_dead_letters(self.broker, self.settings.topics))
        origins = {(letter.topic, letter.partition, letter.offset) for letter in letters}
        assert (
            len(origins) == counts["rejected"] + counts["late_rewards"] + counts["orphan_rewards"]
        )
        assert len(letters) == len(origins) or self._offsets_expired
        assert {letter.value for letter in letters} <= {event.value for event in self.events}

    def _compact_a_little(self, log):
        """Kafka cleans segment by segment, so a reader may find any superseded record gone."""
        spared = [record for record in log.records if self.rng.random() < 0.5]
        log.compact()
        log.records = sorted({*log.records, *spared})

    def _step(self, name):
        if name not in self.stages:
            broker = Faulty(self.broker, partial(self._fault, name))
            make = partial(learner_stage, capacity=self.capacity)
            make = decoder_stage if name[0] == "decoder" else make
            self.stages[name] = make(broker, self.settings, self.broker.clock)
        try:
            return self.stages[name].step(0)
        except BrokerError:
            return True
        except Killed:
            self.stages.pop(name).close()
            return True

    def _fault(self, name, point):
        rate = self.commit_fault_rate if point.endswith("commit") else self.fault_rate
        if self.rng.random() >= rate:
            return
        fault = self.rng.choice(["kill", "error", "pause"])
        self.faults[name[0], point, fault] += 1
        if fault == "kill":
            raise Killed
        if fault == "error":
            raise BrokerError("the connection was lost")
        # Past the session timeout: the group drops this worker, and the others carry on.
        self._paused.add(name)
        self.stages[name]._membership.close()
        for _ in range(3):
            self.pass_time(self.rng.choice([1, 6]))
            self.work(4)
        self._paused.remove(name)


if __name__ == "__main__":
    logging.disable()
    seeds, faults = int(sys.argv[1]), Counter()
    for seed in range(seeds):
        try:
            (simulation := Simulation(seed, attribute="--attribute" in sys.argv)).run().check()
        except Exception as error:
            raise AssertionError(f"seed {seed} fails") from error
        faults += simulation.faults
    points = {(stage, point) for stage, point, _ in faults}
    print(f"{seeds} seeds equal the offline join: {faults.total()} faults at {len(points)} points")
