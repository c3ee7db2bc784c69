"""The model depends on the rows alone: not on batches, arrival, questions or crashes."""

import json
import random

import numpy as np
import pytest

from stream_bandit import Bandit
from stream_bandit.errors import InputError
from stream_bandit.pipeline.topics.snapshots import SnapshotFollower
from stream_bandit.snapshot.parts import PartsIn
from stream_bandit.snapshot.reader import SnapshotReader
from stream_bandit.snapshot.writer import SnapshotWriter
from tests.support.bandits import estimates
from tests.support.histories import PROBE, T0
from tests.support.shop import Shop
from tests.support.simulation import Simulation
from tests.support.timelines import offline_join


def published(writer, bandit):
    return writer.records(bandit, sequence=0, published_at=0, extra=b"")


@pytest.mark.parametrize("rate", [2, 100_000])
def test_disorder_batches_and_refits_leave_no_trace(rate):
    contexts, actions, rewards = (shop := Shop()).log(6_000)
    times = T0 + np.round(np.arange(6_000) / rate, 3 if rate > 1_000 else 0)
    propensities, found = shop.rng.uniform(0.01, 1, 6_000), []
    for cuts in (0, 5, 40):
        bandit = Bandit(model="fm")
        arrival = np.argsort(times + shop.rng.uniform(0, cuts * min(0.7, 50 / rate), 6_000))
        for rows in np.split(arrival, np.sort(shop.rng.choice(6_000, cuts, replace=False))):
            columns = ([each[row] for row in rows] for each in (contexts, actions, rewards))
            bandit.learn_many(*columns, times=times[rows], propensities=propensities[rows])
            bandit.refit()
        found.append(estimates(bandit, PROBE).tolist())
    assert found[0] == found[1] == found[2]


def test_a_loop_without_times_equals_one_batch():
    log, looped, batched = Shop(items=3).log(600), Bandit(model="fm"), Bandit(model="fm")
    for example in zip(*log, strict=True):
        looped.learn(*example)
        looped.choose(PROBE)
    batched.learn_many(*log)
    assert looped.estimate(PROBE) == batched.estimate(PROBE)


def test_runs_with_crashes_equal_learning_the_offline_join():
    faults = 0
    for seed in range(4):
        run = Simulation(seed, impressions=420, model="fm", ridge=None).run()
        stamps = {id(event.body): event.stamp / 1000 for event in run.events}
        direct = Bandit(model="fm")
        for body, reward in offline_join(run.events, run.rules):
            direct.learn(body["context"], body["action"], reward, time=stamps[id(body)])
        learned = SnapshotFollower(run.broker, "sim.snapshots").catch_up().bandit()
        assert learned.totals() == direct.totals()
        assert learned.estimate(PROBE) == direct.estimate(PROBE)
        faults += run.faults.total()
    assert faults > 20


def test_a_snapshot_holds_only_what_changed_and_a_bounded_queue():
    bandit, writer = Bandit(model="fm"), SnapshotWriter()
    bandit.learn_many(np.ones((20_000, 1)), np.arange(20_000), np.zeros(20_000))
    whole = sum(len(value) for _, value in published(writer, bandit))
    bandit.learn_many(np.ones((30_000, 1)), [5] * 30_000, np.ones(30_000), times=[T0] * 30_000)
    assert sum(len(value) for _, value in published(writer, bandit)) < 600_000 < whole / 20


def test_any_altered_part_is_used_or_refused_cleanly(monkeypatch):
    bandit, reader, rng, refused = Bandit(model="fm"), SnapshotReader(), random.Random(0), 0
    bandit.learn_many(*Shop(items=3).log(300), positions=[1] * 300)
    for record in published(SnapshotWriter(), bandit):
        reader.add(*record)
    snapshot, content = reader.latest(), PartsIn.content

    def altered(parts, name):
        data = bytearray(content(parts, name))
        if data and rng.random() < 0.25:
            at = rng.randrange(len(data))
            data[at : at + rng.choice([1, 8, 8, 8])] = rng.randbytes(8)
        return bytes(data)

    monkeypatch.setattr(PartsIn, "content", altered)
    for _ in range(200):
        try:
            restored = snapshot.bandit()
        except InputError:
            refused += 1
            continue
        restored.learn_many(*Shop(items=4).log(5))
        json.dumps(restored.probabilities(PROBE), allow_nan=False)
    assert 20 < refused < 180
