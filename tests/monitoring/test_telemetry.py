import numpy as np
import pytest
from river.drift import ADWIN

from stream_bandit.monitoring import metrics_text
from stream_bandit.telemetry import timeline
from stream_bandit.telemetry.drift import BLOCK, DriftWatch
from stream_bandit.telemetry.forecasts import Sampler
from stream_bandit.telemetry.record import Drift, Timeline
from tests.support.monitoring import Traffic, samples_of

MODELS = pytest.mark.parametrize("model", ["ridge", "fm"])
FIELDS = pytest.mark.parametrize(
    "fields", [{}, {"action_features": {"price": 3}}, {"shelf": "new", "row": 1, "position": 1}]
)


@MODELS
@FIELDS
def test_the_forecast_is_made_before_learning(model, fields):
    traffic = Traffic(model=model)
    traffic.round(300, rates={"boots": 1}, **fields)
    traffic.round(300, rates={"boots": 0}, **fields)
    report = traffic.report().as_dict()
    assert (report["reward"], report["forecast"]) == (0, pytest.approx(1, abs=0.1))
    (action,) = report["by_action"]
    assert action["low"] < action["mean"] < action["high"]


@MODELS
@FIELDS
def test_watching_does_not_change_what_is_learned(model, fields, monkeypatch):
    def learned():
        traffic = Traffic(model=model)
        for actions in ("ab", "dcb", "abcd"):
            traffic.round(90, rates=dict.fromkeys(actions, 0.4), **fields)
        return traffic.streams.policy.estimate({"device": "ios"})

    watched = learned()
    monkeypatch.setattr(Sampler, "forecast", lambda *_: None)
    unwatched = learned()
    assert list(watched) == list(unwatched)
    np.testing.assert_allclose(list(watched.values()), list(unwatched.values()), atol=1e-9)


def test_delays_are_counted_once_each_with_the_late_ones():
    traffic = Traffic()
    quick, late = traffic.round(after=4), traffic.round(after=80)
    samples, name = samples_of(metrics_text(traffic.report())), "stream_bandit_reward_delay_seconds"
    buckets = [samples[f"{name}_bucket", edge] for edge in ("2.0", "5.0", "60.0", "90.0", "+Inf")]
    assert buckets == [0, quick, quick, quick + late, quick + late]
    assert samples[(f"{name}_sum",)] == pytest.approx(4 * quick + 80 * late)


def test_a_successor_goes_on_with_the_telemetry():
    traffic = Traffic()
    rewards = traffic.round()
    traffic.streams._workers[0]._learner._drop()
    rewards += traffic.round(rates={"hat": 0.5})
    telemetry = traffic.report().figures.telemetry
    assert (telemetry.rewards.examples, sum(telemetry.delays.counts)) == (400, rewards)
    shares = {each.action: each.share for each in telemetry.shares}
    assert shares == pytest.approx({"hat": 0.5, "boots": 0.25, "coat": 0.25}, abs=0.02)


def test_labels_are_few_and_stay_text_and_the_checkpoint_stays_small():
    traffic, odd = Traffic(), 'a"} 1\nfake_metric{x="\\'
    for _ in range(100):
        traffic.round(2, rates={odd: 1}, wait=1100)
    traffic.round(500, rates={f"item{n}": 0.5 for n in range(500)})
    samples = samples_of(metrics_text(traffic.report()))
    actions = [key[1] for key in samples if key[0] == "stream_bandit_action_share"]
    assert (len(actions), actions[0]) == (20, odd)
    assert all(key[0].startswith("stream_bandit_") for key in samples)
    assert len(traffic.snapshot.extra) < 8_000


@pytest.mark.parametrize("span", [10, 5_000, 80_000, 1e9])
def test_the_timeline_matches_a_direct_count_whatever_the_order(span):
    random, line = np.random.default_rng(0), Timeline()
    times, rewards = 1.7e9 + span * random.random(2000), random.random(2000)
    for part in np.split(np.arange(2000), 40):
        timeline.add_rewards(line, times[part], rewards[part])
    keys = times // line.width
    kept = np.unique(keys[keys > keys.max() - timeline.BUCKETS])
    expected = {key: rewards[keys == key].sum() for key in kept}
    assert {key: each.reward_sum for key, each in line.rewards.items()} == pytest.approx(expected)
    assert span > 1e5 or sum(each.examples for each in line.rewards.values()) == 2000


@pytest.mark.parametrize("chance", [0.3, 0.001])
def test_a_steady_stream_raises_no_drift(chance):
    random, watch = np.random.default_rng(5), DriftWatch(drift := Drift())
    for _ in range(100):
        watch.add((random.random(10_000) < chance) - chance)
        watch.judge(0)
    assert drift.detections == 0


def test_drift_is_found_across_a_restart_and_only_once():
    random, drift = np.random.default_rng(5), Drift()
    for shift in (0, 0.5, 0.5, 0):  # at last the model has caught up
        watch = DriftWatch(drift)
        watch.add(random.normal(shift, 1, 5000))
        watch.judge(7)
    assert (drift.detections, drift.rose, drift.at) == (1, True, 7)


def test_the_changes_are_those_of_rivers_public_adwin():
    random, watch = np.random.default_rng(5), DriftWatch(drift := Drift())
    adwin, changes = ADWIN(delta=1e-6, clock=4), []
    for shift in np.repeat([0, 0.3, 0.3, 0, -0.4, -0.4, 0.6], 200):
        watch.add(random.normal(shift, 1, BLOCK))
        (score,), before = np.frombuffer(watch._unread, np.int8), adwin.estimation
        watch.judge(7)
        adwin.update(score / 8)
        if adwin.drift_detected and abs(adwin.estimation) > abs(before):
            changes.append(adwin.estimation > before)
        assert drift.detections == len(changes)
        assert not changes or drift.rose == changes[-1]
    assert set(changes) == {True, False}
