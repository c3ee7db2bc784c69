"""Means over the worlds, each with half of its 95% interval. Comparisons pair by world."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from scipy.stats import kendalltau

from stream_bandit.experiments.study import Row
from stream_bandit.experiments.summary import gain, grouped, margin_of, where
from stream_bandit.model.layout import Floats

FIXED, RANDOM, BART, UNWEIGHTED = "fixed order", "random", "Bart", "Bart, unweighted"
OURS = "default fm"
_ESTIMATORS = ("slot_ncis", "pseudo_inverse", "dr")
_PAIRS = (
    (BART, FIXED),
    (BART, RANDOM),
    (BART, UNWEIGHTED),
    (OURS, BART),
    (OURS, UNWEIGHTED),
    ("default ridge", BART),
)


def tables(rows: Sequence[Row]) -> dict[str, list[Row]]:
    names = [name for (name,) in grouped(rows, "policy")]
    columns = ("run", "online", "cards_only", *_ESTIMATORS)
    clicks = [
        {"policy": name} | {key: _mean(values(rows, name, key), 3) for key in columns}
        for name in names
    ]
    return {
        "clicks": clicks,
        "gains": [_compare(rows, *pair) for pair in _PAIRS],
        "ranking": [_ranking(rows, names, estimator) for estimator in _ESTIMATORS],
    }


def values(rows: Sequence[Row], policy: str, key: str) -> Floats:
    return np.array([row[key] for row in where(rows, policy=policy)])


def _mean(numbers: Sequence[float] | Floats, digits: int) -> str:
    return f"{fmean(numbers):.{digits}f} ± {margin_of(list(numbers)):.{digits}f}"


def _compare(rows: Sequence[Row], policy: str, baseline: str) -> Row:
    run, frozen = (
        list(map(gain, values(rows, policy, key), values(rows, baseline, key), strict=True))
        for key in ("run", "online")
    )
    return {
        "policy": policy,
        "over": baseline,
        "percent_in_run": _mean(run, 1),
        "worlds_won": f"{sum(each > 0 for each in run)} of {len(run)}",
        "percent_frozen": _mean(frozen, 1),
    }


def _ranking(rows: Sequence[Row], names: list[str], estimator: str) -> Row:
    """Kendall's τ with the online tests: of the means over all worlds, and within one world."""
    offline, online, cards = (
        np.array([values(rows, name, key) for name in names])
        for key in (estimator, "online", "cards_only")
    )
    within = [kendalltau(*pair).statistic for pair in zip(offline.T, online.T, strict=True)]
    return {
        "estimator": estimator,
        "tau_of_means": round(float(kendalltau(offline.mean(1), online.mean(1)).statistic), 2),
        "tau_in_a_world": _mean(within, 2),
        "percent_off_cards_only": _mean(100 * (offline / cards - 1).mean(axis=0), 1),
    }
