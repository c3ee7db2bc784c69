"""Forecasts: the expected reward of each candidate in the top slot, and its standard error."""

import math

import numpy as np

from stream_bandit.compiled import inner, long_kernel
from stream_bandit.factors.index import find, is_dropped, mix
from stream_bandit.factors.layout import (
    ABSENT,
    BIAS_KEY,
    COUNT,
    GAIN,
    ITEM,
    KIND_BITS,
    MEAN,
    POSITION,
    ROOT,
    ROW,
    TOP_POSITION,
    TOP_ROW,
    TRAINED,
    VECTORS,
    WIDTH,
    Floats,
    Keys,
    Places,
    Table,
    Terms,
)
from stream_bandit.factors.scales import reward_scale
from stream_bandit.factors.score import (
    CONTEXT_SIDE,
    ITEM_SIDE,
    NO_SIDE,
    SHELF_SIDE,
    Singles,
    add_term,
    chance,
    input_of,
    score,
)
from stream_bandit.factors.vectors import add_gram, dot, quadratic, squared_image
from stream_bandit.model.vectors import prefetch


@long_kernel
def resolve(table: Table, rows: Terms) -> tuple[Places, Floats]:
    """The place and the x of each term, in rows that each hold one side."""
    known, _, stats, index, meter = table
    starts, keys, values = rows
    places, xs = np.empty(len(keys), np.int32), np.zeros(len(keys))
    # Two short loops, whose waits for memory overlap, settle nearly all lookups.
    for entry in range(len(keys)):
        places[entry] = index[mix(keys[entry]) & (len(index) - 1)]
    for entry in range(len(keys)):
        if known[places[entry]] != keys[entry]:
            places[entry] = find(known, index, keys[entry])
    for row in range(len(starts) - 1):
        size = 0.0
        for entry in range(starts[row], starts[row + 1]):
            place = places[entry]
            if not is_dropped(known, index, stats, keys[entry]):
                kind = keys[entry] & KIND_BITS
                xs[entry], own = input_of(stats, place, kind, values[entry], meter[TRAINED])
                size += own
        for entry in range(starts[row], starts[row + 1]):
            if keys[entry] & KIND_BITS < ITEM:
                xs[entry] /= math.sqrt(max(size, 1.0))
    return places, xs


@inner
def _sum(
    sums: Singles, side: int, beliefs: Singles, places: Places, xs: Floats, first: int, end: int
) -> None:
    for j in range(WIDTH):
        sums[side, j] = 0
    for entry in range(first, end):
        if places[entry] != ABSENT:
            add_term(sums, side, beliefs, places[entry], xs[entry])


@inner
def _variance(
    beliefs: Singles, place: int, key: int, priors: Floats, gradients: Singles, side: int
) -> float:
    if place != ABSENT:
        return float(squared_image(beliefs, place * VECTORS + ROOT, gradients, side))
    length = dot(gradients, side, gradients, side) - 1  # of the factors alone
    return float(priors[key & KIND_BITS, 0] ** 2 + priors[key & KIND_BITS, 1] ** 2 * length)


@inner
def _pool(
    beliefs: Singles, places: Places, xs: Floats, first: int, end: int, pooled: Singles
) -> None:
    """Σ x²·L·Lᵀ over a context's terms, so that their number does not multiply the work."""
    pooled[:] = 0
    for entry in range(first, end):
        if xs[entry]:
            add_gram(pooled, xs[entry] ** 2, beliefs, places[entry] * VECTORS + ROOT)


@long_kernel
def predict(
    table: Table,
    priors: Floats,
    contexts: Terms,
    shelves: Terms,
    items: Terms,
    cells: Keys,
    offered: Keys,
) -> tuple[Floats, float]:
    """The rows of means, widths and counts, and the noise. Shelf s offers the items
    `offered[cells[s]:cells[s + 1]]` to context s, or to the only one. An item begins with its id.
    """
    known, beliefs, stats, index, meter = table
    context_places, context_xs = resolve(table, contexts)
    shelf_places, shelf_xs = resolve(table, shelves)
    places, xs = resolve(table, items)
    context_starts, shelf_starts, shelf_keys = contexts[0], shelves[0], shelves[1]
    item_starts, item_keys, _ = items
    as_doubles = beliefs.reshape(beliefs.size).view(np.float64)
    rated = np.zeros((3, len(offered)))
    means, widths, counts = rated[0], rated[1], rated[2]
    sums = np.zeros((NO_SIDE + 1, WIDTH), np.float32)
    gradients = np.zeros_like(sums)
    pooled = np.empty((WIDTH, WIDTH), np.float32)
    offset, unit, noise = reward_scale(stats, meter)
    shared = 0.0
    for key in np.array(
        [BIAS_KEY, 16 * int(meter[TOP_POSITION]) + POSITION, 16 * int(meter[TOP_ROW]) + ROW]
    ):
        place = find(known, index, key)
        if place != ABSENT:
            sums[NO_SIDE, 0] += beliefs[place, MEAN, 0]
            shared += beliefs[place, ROOT, 0] ** 2
    for shelf in range(len(cells) - 1):
        if shelf < len(context_starts) - 1:
            first, end = context_starts[shelf], context_starts[shelf + 1]
            _sum(sums, CONTEXT_SIDE, beliefs, context_places, context_xs, first, end)
            _pool(beliefs, context_places, context_xs, first, end, pooled)
        title, titles_end = shelf_starts[shelf], shelf_starts[shelf + 1]
        _sum(sums, SHELF_SIDE, beliefs, shelf_places, shelf_xs, title, titles_end)
        shelf_place = shelf_places[title] if title < titles_end else ABSENT
        shelf_key = shelf_keys[title] if title < titles_end else 0
        for cell in range(cells[shelf], cells[shelf + 1]):
            coming = offered[min(cell + 2, len(offered) - 1)]
            for at in range(item_starts[coming], item_starts[coming + 1]):
                for vector in range(VECTORS):
                    prefetch(as_doubles, (max(places[at], 0) * VECTORS + vector) * (WIDTH // 2))
            first, end = item_starts[offered[cell]], item_starts[offered[cell] + 1]
            _sum(sums, ITEM_SIDE, beliefs, places, xs, first, end)
            f = score(sums, gradients)
            of_context = quadratic(pooled, gradients, CONTEXT_SIDE)
            variance = shared + max(float(of_context), 0.0)
            if title < titles_end:
                variance += _variance(
                    beliefs, shelf_place, shelf_key, priors, gradients, SHELF_SIDE
                )
            for at in range(first, end):
                own = _variance(beliefs, places[at], item_keys[at], priors, gradients, ITEM_SIDE)
                variance += xs[at] ** 2 * own
            if meter[GAIN] == 0:
                p = chance(offset + f, variance)
                means[cell], error = unit * p, unit * p * (1 - p) * math.sqrt(variance)
            else:
                means[cell], error = offset + unit * f, unit * math.sqrt(variance)
            widths[cell] = error / noise
    for cell, item in enumerate(offered):
        if places[item_starts[item]] != ABSENT:
            counts[cell] = stats[places[item_starts[item]], COUNT]
    return rated, noise
