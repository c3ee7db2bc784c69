"""`run` and `serve` as processes on the real broker, driven over HTTP."""

import json
import random
import time
from contextlib import closing

from stream_bandit.pipeline.broker import Partition
from stream_bandit.pipeline.operators.controller import Controller
from stream_bandit.pipeline.topics.reading import read_until
from stream_bandit.settings.topics import TopicSettings
from tests.support.kafka import Worker, await_counts, connect, eventually, flags, fresh_name
from tests.support.serving import Caller, Served

BEST = {"ios": "boots", "web": "coat", "tv": "hat"}
CANDIDATES = [*BEST.values(), "tent"]
LEARNER = {"window": "2s", "grace": "1s", "horizon": "1m", "history_every": "1s", "partitions": 1}


class Shop:
    def __init__(self, caller):
        self._caller, self._random = caller, random.Random(0)
        self.decisions, self.rewards = [], []

    def visit(self, count):
        """Return the mean reward."""
        before = len(self.rewards)
        for device in self._random.choices(list(BEST), k=count):
            chosen = self._caller.post("choose", context={"device": device}, candidates=CANDIDATES)
            self.decisions.append(chosen)
            if self._random.random() < (0.9 if chosen["action"] == BEST[device] else 0.05):
                assert self._caller.post("reward", id=chosen["id"])["stored"]
                self.rewards.append(chosen["id"])
        return (len(self.rewards) - before) / count


def events_in(broker, topic):
    with closing(broker.consumer({(partition := Partition(topic, 0)): 0})) as consumer:
        records = read_until(consumer, partition, broker.ends(topic)[0])
        return [json.loads(record.value) for record in records]


def test_it_learns_ages_rolls_back_and_accounts_for_all(brokers):
    name = fresh_name()
    with (
        connect(brokers) as broker,
        Served(*flags(brokers=brokers, name=name, partitions=1)) as server,
    ):
        shop = Shop(caller := Caller(server.url))
        at_first = shop.visit(300)
        with Worker(brokers, name, **LEARNER):
            learned = await_counts(broker, name, examples=300).version
            eventually(lambda: (caller.health()["policy"] or 0) >= learned)
            assert shop.visit(150) > at_first + 0.3
            old = caller.health()["policy"]
            fresh = caller.health()["optimism"]
        # Leaving the block killed the learner.
        eventually(lambda: caller.health()["age"] > 9 and caller.health()["optimism"] < fresh - 0.1)
        shop.visit(50)
        stale = caller.health()["optimism"]
        with Worker(brokers, name, **LEARNER):
            newest = await_counts(broker, name, examples=500).version
            eventually(lambda: caller.health()["policy"] >= newest > old)
            eventually(lambda: caller.health()["optimism"] > stale + 0.05)

            pinned = Controller(broker, TopicSettings(name=name), time.time).rollback()
            eventually(lambda: caller.health()["pinned"])
            shop.visit(50)
            assert {each["policy"] for each in shop.decisions[-50:]} == {pinned}
            assert pinned < newest
            assert "boots" in caller.ask("/").body
            assert f'stream_bandit_examples_total{{bandit="{name}"}}' in caller.ask("/metrics").body

            last = caller.post("choose-many", contexts=[{}] * 200, candidates=CANDIDATES)
            assert server.stop() == 0
            decisions = shop.decisions + last["choices"]
            await_counts(broker, name, examples=750, rewards=len(shop.rewards), rejected=0)
        keys = "id", "action", "propensity", "policy"
        assert [list(map(each.get, keys)) for each in events_in(broker, f"{name}.impressions")] == [
            list(map(each.get, keys)) for each in decisions
        ]
        assert [event["id"] for event in events_in(broker, f"{name}.rewards")] == shop.rewards
