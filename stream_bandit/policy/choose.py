"""Kernels that choose with the ridge model, which computes only the widths that matter."""

import math
from typing import Any

import numpy as np

from stream_bandit.compiled import kernel
from stream_bandit.features.encoder import UNREAD, append_ones, read
from stream_bandit.features.objects import MISSING
from stream_bandit.model.bundle import Bundle
from stream_bandit.model.categories import split_ceilings
from stream_bandit.model.layout import (
    CHECK_AT_WEAR,
    COUNT,
    NOISE,
    THETA,
    WEAR,
    Floats,
    Ints,
    gather,
)
from stream_bandit.model.predict import (
    lower_ceilings,
    means_and_ceilings,
    pair_up,
    unseen_variance,
    width,
)
from stream_bandit.policy.distribution import (
    CEILING,
    CHANCE,
    EXAMPLES,
    MEAN,
    SPREAD,
    WIDTH,
    WORTH,
    distribute,
    draw,
)
from stream_bandit.policy.offer import read_offer

WORN, INVALID = -1, -2
#: For a context's columns in order, their values, and those of them whose value is 1.
Room = tuple[Ints, Floats, Ints]


def room_for_context(stats: Floats) -> Room:
    columns = stats.shape[1]
    return np.empty(columns, np.int32), np.empty(columns), np.empty(columns, np.int32)


@kernel
def choose_among(
    inverse: Floats,
    table: Floats,
    ledger: Floats,
    stats: Floats,
    meter: Floats,
    rule: Floats,
    actions: Ints,
    worth: Floats,
    scratch: Floats,
    room: Room,
    columns: Ints,
    values: Floats,
    start: int,
    stop: int,
    position: int,
) -> tuple[int, float, float]:
    """Return the chosen place among `actions` (or WORN or INVALID), its propensity and its score.

    `worth` is empty or has a value for each candidate. The distribution is left in `scratch`.
    """
    count, everyone = len(actions), True
    for k in range(count):
        if not ledger[actions[k], WEAR] < CHECK_AT_WEAR:
            return WORN, 0.0, 0.0
        everyone &= actions[k] == k
        scratch[WORTH, k] = worth[k] if len(worth) else 1.0
        scratch[EXAMPLES, k] = ledger[actions[k], COUNT]
    unseen = unseen_variance(stats, meter, columns, values, start, stop)
    if math.isnan(unseen):
        return INVALID, 0.0, 0.0
    index, z, ones = room
    entries = gather(columns, values, start, stop, 0.0, index, z)
    means_and_ceilings(table, actions, everyone, index, z, entries, scratch[MEAN], scratch[CEILING])
    positions, factors = pair_up(index, z, entries)
    ceiling, chance = scratch[CEILING], scratch[CHANCE]
    spread = rule[SPREAD] * meter[NOISE]
    scoring = scratch[MEAN], scratch[WORTH], spread
    split_ceilings(inverse, table, actions, index, z, entries, scoring, ones, ceiling)
    lower_ceilings(table, stats, actions, index, z, entries, ceiling)
    for k in range(count):
        ceiling[k] = math.sqrt(ceiling[k] + unseen)
    distribute(rule, meter[NOISE], scratch, count, (inverse, actions, positions, factors, unseen))
    k = draw(chance, count, position)
    if math.isnan(scratch[WIDTH, k]):
        scratch[WIDTH, k] = width(inverse[actions[k]], positions, factors, unseen, 0.0)
    mean = 0.0
    for i in range(1, entries):
        mean += z[i] * table[THETA, index[i], actions[k]]
    bound = mean + spread * scratch[WIDTH, k]
    return k, chance[k], scratch[WORTH, k] * bound


@kernel
def choose_one(
    bundle: Bundle, context: int, candidates: int, position: int
) -> tuple[int, float, float]:
    """As `choose_among`, from two objects' addresses. It returns a slot, and may give UNREAD."""
    model, reader, top_slot, offer, rule, scratch, room = bundle.arrays
    inverse, table, ledger, stats, meter = model
    length, (kinds, _, _, columns, values) = read(reader, context), reader
    actions, worth = read_offer(kinds, offer, candidates)
    if length == MISSING or not len(actions):
        return UNREAD, 0.0, 0.0
    length = append_ones(top_slot, columns, values, length)
    start: Any = np.int64(0)  # a literal would compile the kernel a second time
    place, propensity, score = choose_among(
        inverse,
        table,
        ledger,
        stats,
        meter,
        rule,
        actions,
        worth,
        scratch,
        room,
        columns,
        values,
        start,
        length,
        position,
    )
    return (place if place < 0 else actions[place]), propensity, score
