import pytest

from stream_bandit.experiments.defaults import trials
from stream_bandit.experiments.defaults.study import tables

SERIES = {"items": 25, "epsilon": 0.01, "run": 0, "sizes": [50_000, 100_000]}


def test_the_default_is_indifferent_to_units():
    plain, unscaled = (trials.default(variant, **SERIES) for variant in ("plain", "unscaled"))
    assert unscaled[-1] == pytest.approx(plain[-1], abs=1e-3)


def test_the_default_acts_on_values_when_purchases_are_rare():
    ours = trials.default("purchases", **SERIES)[-1]
    skyline = trials.textbook("purchases", **SERIES)[-1]
    assert 0.6 * skyline["reward"] < ours["reward"] < skyline["reward"]


def test_the_worst_setting_is_a_mean_over_its_runs():
    ours = {(25, 0): 1.0, (25, 1): 2.8, (50, 0): 2.5, (50, 1): 2.5}
    rows = [
        {"variant": "plain", "items": items, "epsilon": 0, "rows": 1, "run": run, "policy": policy}
        | {"reward": value, "disappointment": reward - 2}
        for (items, run), reward in ours.items()
        for policy, value in {"default": reward, "LCB": 2.0, "skyline": 3.0}.items()
    ]
    (summary,) = tables(rows)["summary"]
    expected = {"gain": 10, "worst_setting": -5, "worst_test": -50, "worst_disappointment": 0.5}
    assert {key: summary[key] for key in expected} == pytest.approx(expected)
