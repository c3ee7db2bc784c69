"""When the learner publishes, on a clock that the test moves."""

from contextlib import closing

import pytest

from stream_bandit.bandit import Bandit
from stream_bandit.pipeline.broker import Outgoing
from stream_bandit.pipeline.topics.layout import Layout
from stream_bandit.pipeline.topics.snapshots import newest_snapshot
from stream_bandit.pipeline.training.checkpoint import counts_of
from stream_bandit.pipeline.workers.learner import LearnerSession
from stream_bandit.pipeline.workers.stage import decoder_stage, learner_stage
from stream_bandit.pipeline.workers.store import LearnerStore
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.memory import MemoryBroker

TICK = 1 / 64


class Pipeline:
    def __init__(self):
        self.now, self.sent = 1e6, 0
        self.broker = MemoryBroker(lambda: self.now)
        settings = PipelineSettings.of(
            name="shop", partitions=1, window="1s", grace="1s", delay="2s"
        )
        Layout(settings).prepare(self.broker)
        self.stages = [
            make(self.broker, settings, self.broker.clock)
            for make in (decoder_stage, learner_stage)
        ]

    def send(self, age=0):
        value, self.sent = b'{"id":"e%d","action":"a","context":{}}' % self.sent, self.sent + 1
        self.broker.append(
            Outgoing("shop.impressions", value, timestamp=int(self.now - age) * 1000)
        )

    def step(self):
        self.now += TICK
        for stage in self.stages:
            stage.step(0)
        return newest_snapshot(self.broker, "shop.snapshots")

    def seconds_to_publish_a_backlog(self):
        for _ in range(round(3 / TICK)):
            self.step()
        self.send(age=100)
        started = self.now
        while counts_of(self.step())["examples"] < self.sent:
            assert self.now < started + 10
        return self.now - started

    def close(self):
        for stage in self.stages:
            stage.close()


@pytest.fixture
def pipeline():
    with closing(Pipeline()) as opened:
        yield opened


def slow_down(monkeypatch, pipeline, owner, name, seconds):
    quick = getattr(owner, name)

    def slow(*arguments):
        pipeline.now += seconds
        return quick(*arguments)

    monkeypatch.setattr(owner, name, slow)


@pytest.mark.parametrize(("refit", "waits"), [(0.01, False), (0.25, True)])
def test_only_a_costly_refit_waits_to_see_if_a_backlog_goes_on(pipeline, monkeypatch, refit, waits):
    slow_down(monkeypatch, pipeline, Bandit, "refit", refit)
    assert pipeline.seconds_to_publish_a_backlog() >= 1  # the cost is not yet known
    assert (pipeline.seconds_to_publish_a_backlog() >= 1) == waits


@pytest.mark.parametrize(("save", "period"), [(0, 0.5), (0.125, 0.5), (1, 1.25)])
def test_a_save_is_part_of_the_period_unless_it_is_slow(pipeline, monkeypatch, save, period):
    slow_down(monkeypatch, pipeline, LearnerStore, "save", save)
    times = set()
    while len(times) < 4:
        pipeline.send()
        times.add(pipeline.step().manifest.published_at)
    assert max(times) - min(times) == 3 * period


@pytest.mark.parametrize(("age", "often"), [(5, True), (100, False)], ids=["live", "backlog"])
def test_a_backlog_that_waits_for_its_decoder_is_seldom_probed(pipeline, monkeypatch, age, often):
    decoder, learner = pipeline.stages
    pipeline.send(age)
    decoder.step(0)
    pipeline.broker.append(Outgoing("shop.rewards", b'{"id":"other"}'))
    probes, probe = [], LearnerSession._probe
    monkeypatch.setattr(LearnerSession, "_probe", lambda self: probes.append(0) or probe(self))
    for _ in range(round(3 / TICK)):
        pipeline.now += TICK
        learner.step(0)
    assert (len(probes) > 4) == often
    assert any(counts_of(pipeline.step())["examples"] for _ in range(round(2 / TICK)))
