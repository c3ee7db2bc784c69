import json
import tracemalloc
from dataclasses import astuple, replace

import numpy as np
import pytest
from scipy.stats import binomtest

from stream_bandit import as_log, evaluate
from stream_bandit.errors import InputError
from stream_bandit.evaluation.tally import Tally
from tests.support.scored import BEST, LOGGER, RATES, WORST, evaluated, scored


def take(rows, kept):
    columns = {name: each[kept] for name, each in vars(rows).items() if type(each) is np.ndarray}
    return replace(rows, actions=rows.actions.take(kept), **columns)


def width(estimate):
    return estimate.high - estimate.low


@pytest.mark.parametrize("thinned", [False, True])
def test_values_follow_their_formulas(thinned):
    rows = scored(BEST)
    k = np.random.default_rng(1).choice([1.0, 4.0], 20_000) if thinned else np.ones(20_000)
    found = evaluated(replace(rows, weights=k if thinned else None))
    w, r, residual = rows.chances / rows.propensities, rows.rewards, rows.rewards - rows.predicted
    shrunk = w / (1 + w * w / (found.shrinkage or np.inf))
    assert {name: each.value for name, each in found.estimates.items()} == pytest.approx(
        {
            "ips": np.average(w * r, weights=k),
            "snips": np.average(r, weights=k * w),
            "capped_ips": np.average(np.minimum(w, 30) * r, weights=k),
            "ncis": np.average(r, weights=k * np.minimum(w, 30)),
            "dm": np.average(rows.expected, weights=k),
            "dr_unshrunk": np.average(rows.expected + w * residual, weights=k),
            "dr": np.average(rows.expected + shrunk * residual, weights=k),
        }
    )
    assert found.effective_sample_size == pytest.approx((k @ w) ** 2 / ((k * w) @ (k * w)))
    assert found.disappointment.value == pytest.approx(0.3 - found.headline.value)


def test_stretches_of_any_size_and_order_give_one_result():
    rows = scored(BEST)
    parts = np.split(np.random.default_rng(0).permutation(20_000), [0, 1, 7, 9000])
    whole, pieces = evaluated(rows), evaluated(*(take(rows, part) for part in parts))
    for name, estimate in whole.estimates.items():
        assert astuple(pieces.estimates[name]) == pytest.approx(astuple(estimate))
    assert [(period.start, period.logged) for period in pieces.details.periods] == [
        (period.start, period.logged) for period in whole.details.periods
    ]


def test_memory_does_not_grow_with_the_rows():
    tally, rows = Tally(), scored(BEST, 2000)
    tracemalloc.start()
    for week in range(100):
        tally.add(replace(rows, times=rows.times + week * 604_800))
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 100_000  # one byte for each row would be twice that


@pytest.mark.parametrize("clicks", [0, 1, 5, 500, 999, 1000])
def test_equal_weights_give_the_exact_binomial_interval(clicks):
    rows = replace(scored(LOGGER, 1000), rewards=1.0 * (np.arange(1000) < clicks))
    exact, snips = binomtest(clicks, 1000).proportion_ci(), evaluated(rows).estimates["snips"]
    assert (snips.low, snips.high) == pytest.approx(exact, abs=1e-4)


def test_a_self_normalised_interval_accounts_for_its_random_denominator():
    # Rewards near 1,000 make the numerator swing with the weights, and the denominator undoes it.
    rows = scored(BEST)
    plain, raised = evaluated(rows), evaluated(replace(rows, rewards=rows.rewards + 1000))
    expected = np.add(astuple(plain.estimates["snips"]), 1000)
    assert astuple(raised.estimates["snips"]) == pytest.approx(expected, abs=1e-4)
    found = [evaluated(scored(BEST, 10_000, seed=seed)).estimates["snips"] for seed in range(200)]
    scatter = np.std([each.value for each in found])
    assert np.mean([width(each) for each in found]) == pytest.approx(3.92 * scatter, rel=0.2)


def test_a_row_that_stands_for_many_is_still_one_observation():
    rows = scored(BEST)
    plain, heavy = evaluated(rows), evaluated(replace(rows, weights=np.full(20_000, 10.0)))
    for name, estimate in plain.estimates.items():
        assert astuple(heavy.estimates[name]) == pytest.approx(astuple(estimate))


def test_negative_rewards_mirror_the_intervals():
    rows = scored(BEST)
    costs = {name: -7 * getattr(rows, name) for name in ("rewards", "predicted", "expected")}
    mirrored = evaluated(replace(rows, **costs))
    for name, (value, low, high) in ((n, astuple(e)) for n, e in evaluated(rows).estimates.items()):
        assert astuple(mirrored.estimates[name]) == pytest.approx((-7 * value, -7 * high, -7 * low))


def test_biased_estimates_allow_for_their_bias():
    found, truth = evaluated(scored(BEST, 500_000)), BEST @ RATES
    for name in ("capped_ips", "ncis", "dm"):
        estimate = found.estimates[name]
        assert estimate.value < 0.93 * truth
        assert estimate.low < truth < estimate.high


def test_clear_differences_get_a_verdict():
    assert evaluated(scored(BEST)).verdict == "better"
    assert evaluated(scored(WORST)).verdict == "worse"


def test_policies_within_noise_cannot_be_told_apart_until_there_are_more_rows():
    near = 0.9 * LOGGER + 0.1 * np.array([0, 0.5, 0.5, 0])
    found = evaluated(rows := scored(near, 3000))
    assert found.verdict == "cannot tell"
    assert f"About {found.more_rows:,} more rows" in found.summary
    assert width(found.difference) < width(found.logged) / 2  # the comparison is paired
    assert evaluated(*[rows] * (1 + found.more_rows // 3000)).verdict != "cannot tell"


def test_a_policy_that_learned_from_the_rows_is_never_better():
    found = evaluated(scored(BEST), in_sample=True)
    assert found.verdict == "cannot tell"
    assert "these very rows" in found.summary


def test_estimated_propensities_are_named():
    assert "are estimated" in evaluated(scored(BEST), estimated_propensities=True).caveats[0]


@pytest.mark.parametrize("policy", [BEST, np.array([0, 0, 0, 1.0])])
def test_missing_weight_betrays_a_lack_of_support(policy):
    found = evaluated(scored(policy, logger=np.array([0.4, 0.3, 0.3, 0])))
    assert found.unsupported == pytest.approx(policy[3], abs=0.02)
    assert (found.verdict, found.more_rows) == ("cannot tell", None)
    assert "lacks support" in found.summary
    for estimate in found.estimates.values():
        assert estimate.low < policy @ RATES < estimate.high
        assert width(estimate) > 0.45


def test_propensities_that_are_too_small_give_no_verdict():
    rows = scored(BEST)
    found = evaluated(replace(rows, propensities=rows.propensities / 3))
    assert (found.verdict, len(found.caveats)) == ("cannot tell", 1)
    assert "mean weight" in found.caveats[0]


@pytest.mark.parametrize("rows", [1, 2, 50])
@pytest.mark.parametrize("reward", [0.0, 1.0, -3.0, 1e30])
@pytest.mark.parametrize("propensity", [1e-30, 0.5])
def test_degenerate_logs_give_finite_ordered_figures(rows, reward, propensity):
    columns = {"rewards": np.full(rows, reward), "propensities": np.full(rows, propensity)}
    found = evaluated(replace(scored(WORST, rows), **columns))
    json.dumps(found.as_dict(), allow_nan=False)
    assert all(each.low <= each.value <= each.high for each in found.estimates.values())
    assert found.verdict == "cannot tell"


def test_numbers_past_the_limit_and_empty_logs_are_refused():
    with pytest.raises(InputError, match=r"a reward is of size 1e\+200"):
        evaluated(replace(scored(BEST, 2), rewards=np.array([0, -1e200])))
    with pytest.raises(InputError, match="no rows"):
        evaluated(scored(BEST, 0))


def test_an_action_is_one_whether_a_number_or_text():
    found = evaluated(scored(BEST, names=[7, 8, 9, 10]), scored(BEST, names=["7", "8", "9", "10"]))
    shares = {share.action: share for share in found.details.shares}
    assert [shares[name].logged for name in (7, 8, 9, 10)] == pytest.approx(LOGGER, abs=0.01)
    assert [shares[name].policy for name in (7, 8, 9, 10)] == pytest.approx(BEST)


def test_the_rows_asked_for_under_heavy_weights_are_not_far_too_many():
    rows = scored(np.array([0.9, 0, 0, 0.1]), 2000, rates=np.full(4, 0.01), seed=2)
    times = 1 + evaluated(rows).more_rows // 2000
    assert 8 < times < 2000
    assert evaluated(*[rows] * times).verdict != "cannot tell"
    assert evaluated(*[rows] * (times // 8)).verdict == "cannot tell"


def test_a_thinned_row_counts_in_full_towards_the_shares():
    menus = [["a", "b"], ["a", "c"]]
    log = as_log([{}, {}], ["b", "c"], [0, 1], [0.5, 0.5], candidates=menus, weights=[3, 1])
    shares = {each.action: astuple(each)[1:] for each in evaluate(log, "uniform").details.shares}
    assert shares == {"a": (0, 0.5), "b": (0.75, 0.375), "c": (0.25, 0.125)}
