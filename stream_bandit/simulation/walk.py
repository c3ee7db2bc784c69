"""The laws of the shop, compiled: users browse, are shown items, click and leave."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import compiler

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int32]

DIMENSIONS = 5
DRIFT = 0.1
BROWSING_TO_SHOWN = 0.25
SHOWN_TO_BROWSING = 0.05
LEAVING = 0.01
_BLOCK = 16  # weights are summed in this many lanes, so that a draw passes over few of them


class Trail(NamedTuple):
    """What users leave behind. A visit is a run of impressions between two views."""

    # One entry for each impression.
    visit: Ints
    action: Ints
    click: NDArray[np.uint8]
    propensity: Floats
    # One entry for each visit. A user's last one has the final views, and no impressions.
    user: Ints
    taste: Floats
    start: Ints
    # The visits' contexts, as a CSR matrix with `start`.
    item: Ints
    share: Floats


_compiled = compiler(nogil=True, fastmath=True, error_model="numpy")


def click_law(affinity: Any) -> Any:
    """σ(5·σ(2·σ(0.3·affinity) − 2) − 6), where the affinity is β·ω + m."""
    inner = 1 / (1 + np.exp(-0.3 * affinity))
    middle = 1 / (1 + np.exp(2 - 2 * inner))
    return 1 / (1 + np.exp(6 - 5 * middle))


_click_law = _compiled(click_law)
_HIGHEST_RATE = float(click_law(np.inf))


def view_table(factors: Floats, bias: Floats) -> Singles:
    """Γᵀ above μ, padded to whole blocks with items that are never viewed."""
    table = np.zeros((DIMENSIONS + 1, -(-len(bias) // _BLOCK) * _BLOCK), np.float32)
    table[DIMENSIONS] = -1e3
    table[:, : len(bias)] = np.vstack([factors.T, bias])
    return table


@_compiled
def _exp(x: np.float32) -> np.float32:
    """eˣ within 0.01% for |x| ≤ 40, as (e^(x/64))⁶⁴. Unlike libm's, this one vectorises."""
    y = min(max(x, np.float32(-80)), np.float32(80)) * np.float32(1 / 64)
    power = np.float32(1)
    for term in (1 / 8, 1 / 7, 1 / 6, 1 / 5, 1 / 4, 1 / 3, 1 / 2, 1.0):
        power = np.float32(1) + y * np.float32(term) * power
    for _ in range(6):
        power *= power
    return power


@_compiled
def draw_view(table: Singles, taste: Floats, weights: Singles, sums: Singles, draw: float) -> int:
    """The item at the quantile `draw` of softmax(Γω + μ), in an order of the items' own."""
    blocks = len(weights) // _BLOCK
    w0, w1, w2 = np.float32(taste[0]), np.float32(taste[1]), np.float32(taste[2])
    w3, w4 = np.float32(taste[3]), np.float32(taste[4])
    for i in range(len(weights)):
        first = table[0, i] * w0 + table[1, i] * w1 + table[2, i] * w2
        weights[i] = _exp(first + table[3, i] * w3 + table[4, i] * w4 + table[5, i])
    sums[:] = 0
    for block in range(blocks):
        for lane in range(_BLOCK):
            sums[lane] += weights[np.uint64(block * _BLOCK + lane)]
    left, lane = draw * sums.sum(), 0
    while lane < _BLOCK - 1 and left >= sums[lane]:
        left -= sums[lane]
        lane += 1
    item = lane
    while item + _BLOCK < len(weights) and left >= weights[item]:
        left -= weights[item]
        item += _BLOCK
    return item


@_compiled
def walk(
    rng: np.random.Generator,
    users: int,
    table: Singles,
    click_factors: Floats,
    click_bias: Floats,
    epsilon: float,
    by_share: bool,
    trail: Trail,
) -> tuple[int, int]:
    """Fill `trail`, and return the counts of impressions and visits: −1 if they do not fit."""
    visit_of, actions, clicks, propensities, user_of, tastes, starts, items, shares = trail
    size = len(click_bias)
    weights, sums = np.empty(table.shape[1], np.float32), np.empty(_BLOCK, np.float32)
    taste, counts, viewed = np.empty(DIMENSIONS), np.zeros(size), np.empty(size, np.int32)
    shown = visit = starts[0] = 0
    for user in range(users):
        counts[:] = 0
        views = distinct = 0
        spread, staying = 1.0, True
        taste[:] = 0
        while True:
            while staying:
                for d in range(DIMENSIONS):
                    taste[d] += spread * rng.standard_normal()
                spread = DRIFT
                # Rounding can carry a draw into the padding.
                item = min(draw_view(table, taste, weights, sums, rng.random()), size - 1)
                if counts[item] == 0:
                    place = distinct
                    while place and viewed[place - 1] > item:
                        viewed[place] = viewed[place - 1]
                        place -= 1
                    viewed[place] = item
                    distinct += 1
                counts[item] += 1
                views += 1
                step = rng.random()
                staying = step >= LEAVING
                if step < LEAVING + BROWSING_TO_SHOWN:
                    break

            start = starts[visit]
            if visit == len(user_of) or start + distinct > len(items):
                return -1, -1
            for k in range(distinct):
                items[start + k], shares[start + k] = viewed[k], counts[viewed[k]] / views
            for d in range(DIMENSIONS):
                tastes[visit, d] = taste[d]
            user_of[visit], starts[visit + 1] = user, start + distinct
            visit += 1
            if not staying:
                break

            even = (
                epsilon if by_share else epsilon * size / (epsilon * (size - distinct) + distinct)
            )
            while True:
                draw = rng.random()
                if draw < even:
                    action = min(int(draw / even * size), size - 1)
                elif by_share:
                    left, place = (draw - even) / (1 - even), 0
                    for k in range(distinct - 1):
                        left -= shares[start + k]
                        place += left >= 0
                    action = viewed[place]
                else:
                    action = viewed[min(int((draw - even) / (1 - even) * distinct), distinct - 1)]
                liking = counts[action] / views if by_share else (counts[action] > 0) / distinct
                draw, clicked = rng.random(), False
                if draw < _HIGHEST_RATE:
                    affinity = click_bias[action]
                    for d in range(DIMENSIONS):
                        affinity += click_factors[action, d] * taste[d]
                    clicked = draw < _click_law(affinity)
                if shown == len(actions):
                    return -1, -1
                visit_of[shown], actions[shown], clicks[shown] = visit - 1, action, clicked
                propensities[shown] = (1 - even) * liking + even / size
                shown += 1
                step = 1.0 if clicked else rng.random()
                staying = step >= LEAVING
                if clicked or step < LEAVING + SHOWN_TO_BROWSING:
                    break
    return shown, visit
