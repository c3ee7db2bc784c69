"""The jobs of the study: one growing log, as it is, in odd units, or with rare purchases."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, diags_array

from stream_bandit.experiments.policies import (
    PUBLISHED_ALPHAS,
    PUBLISHED_RIDGE,
    Tally,
    best_of,
    default_bandit,
    sweep_alphas,
    teach_default,
    textbook_bandit,
)
from stream_bandit.experiments.study import Row
from stream_bandit.experiments.truth import Truth
from stream_bandit.simulation.shop import Log, Shop

PLAIN, UNSCALED, PURCHASES = "plain", "unscaled", "purchases"
#: The published grid, widened at both ends so that it never holds the rival back.
ALPHAS = (*PUBLISHED_ALPHAS, 0.0125, 0.025, 0.075, 0.6, 0.8, 1.2, 2.0)
PURCHASE_RATE = 0.001
VALUE_DECADES = 3
UNIT_DECADES = 12
_SEED = 20_240_607
_FEWEST_ROWS_A_USER = 60


def textbook(variant: str, items: int, epsilon: float, run: int, sizes: list[int]) -> list[Row]:
    log, truth = _draw(variant, items, epsilon, run, sizes[-1])
    bandit, skyline, rows = textbook_bandit(items), truth.score_skyline(), []
    for size, addition in _additions(log, sizes):
        Tally.of(addition).teach(bandit)
        best = best_of(sweep_alphas(bandit, PUBLISHED_RIDGE, ALPHAS, truth))
        rows += [{"rows": size, "policy": "LCB", **best}]
        rows += [{"rows": size, "policy": "skyline", **skyline}]
    return rows


def default(variant: str, items: int, epsilon: float, run: int, sizes: list[int]) -> list[Row]:
    log, truth = _draw(PLAIN if variant == UNSCALED else variant, items, epsilon, run, sizes[-1])
    bandit, unit, rows = default_bandit(items), 1.0, []
    if variant == UNSCALED:
        rng = np.random.default_rng((_SEED, items, run, 4))
        unit, *units = 10 ** (UNIT_DECADES * rng.uniform(-0.5, 0.5, 1 + items))
        scaling = diags_array(units)
        visits = replace(log.visits, contexts=csr_array(log.visits.contexts @ scaling))
        log = replace(log, visits=visits)
        truth = replace(truth, contexts=csr_array(truth.contexts @ scaling))
    for size, addition in _additions(log, sizes):
        teach_default(bandit, addition, unit)
        rows.append({"rows": size, "policy": "default", **truth.score(bandit, unit)})
    return rows


@lru_cache(maxsize=1)
def _draw(variant: str, items: int, epsilon: float, run: int, rows: int) -> tuple[Log, Truth]:
    shop = Shop.draw(items, (_SEED, items, run, 1))
    log = shop.log(rows // _FEWEST_ROWS_A_USER + 100, (_SEED, items, run, 2), epsilon)[:rows]
    truth = Truth.of(shop, (_SEED, items, run, 3))
    if variant != PURCHASES:
        return log, truth
    rng = np.random.default_rng((_SEED, items, run, 5))
    values = rng.permutation(np.logspace(0, VALUE_DECADES, items))
    buying = PURCHASE_RATE / log.clicks.mean()
    log = replace(log, clicks=log.clicks * (rng.random(len(log)) < buying))
    return log, Truth(truth.contexts, buying * truth.rates, values)


def _additions(log: Log, sizes: list[int]) -> Iterator[tuple[int, Log]]:
    return ((end, log[start:end]) for start, end in pairwise([0, *sizes]))
