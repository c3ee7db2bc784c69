"""Kernels that choose with the ridge model, which computes only the widths that matter."""

import math
from typing import Any

import numpy as np

from stream_bandit.compiled import inner, kernel
from stream_bandit.features.encoder import UNREAD, append_ones, read
from stream_bandit.features.objects import MISSING, address_of
from stream_bandit.model.bundle import Bundle
from stream_bandit.model.categories import split_ceilings
from stream_bandit.model.held import Held
from stream_bandit.model.layout import (
    CHECK_AT_WEAR,
    COUNT,
    NOISE,
    THETA,
    WEAR,
    Floats,
    Ints,
    Offsets,
    gather,
    is_mostly_set,
    most_pairs,
)
from stream_bandit.model.predict import (
    candidate_width,
    lower_ceilings,
    means_and_ceilings,
    pair_up,
    unseen_variance,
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
#: For a context's columns in order, their values, those of them whose value is 1, and `pair_up`.
Room = tuple[Ints, Floats, Ints, Offsets, Floats]


def room_for_context(stats: Floats) -> Room:
    columns, pairs = stats.shape[1], most_pairs(stats.shape[1])
    entries = np.empty(columns, np.int32), np.empty(columns), np.empty(columns, np.int32)
    return *entries, np.empty(pairs, np.int64), np.empty(pairs)


@inner
def choose_among(
    inverse: Floats,
    table: Floats,
    ledger: Floats,
    stats: Floats,
    meter: Floats,
    updates: Held,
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
        action = np.uint32(actions[k])
        if not ledger[action, WEAR] < CHECK_AT_WEAR:
            return WORN, 0.0, 0.0
        everyone &= actions[k] == k
        scratch[WORTH, k] = worth[k] if len(worth) else 1.0
        scratch[EXAMPLES, k] = ledger[action, COUNT]
    unseen = unseen_variance(stats, meter, columns, values, start, stop)
    if math.isnan(unseen):
        return INVALID, 0.0, 0.0
    index, z, ones, positions, factors = room
    entries = gather(columns, values, start, stop, 0.0, index, z)
    means_and_ceilings(table, actions, everyone, index, z, entries, scratch[MEAN], scratch[CEILING])
    ceiling, chance = scratch[CEILING], scratch[CHANCE]
    spread = rule[SPREAD] * meter[NOISE]
    scoring = scratch[MEAN], scratch[WORTH], spread
    split_ceilings(inverse, table, actions, index, z, entries, scoring, ones, positions, ceiling)
    lower_ceilings(table, stats, actions, index, z, entries, ceiling)
    for k in range(count):
        ceiling[k] = math.sqrt(ceiling[k] + unseen)
    positions, factors = pair_up(index, z, entries, positions, factors)
    own, x = (
        (index[:0], factors) if is_mostly_set(index, entries) else (index[:entries], z[:entries])
    )
    query = inverse, actions, positions, factors, unseen, updates, own, x
    distribute(rule, meter[NOISE], scratch, count, query)
    k = draw(chance, count, position)
    if math.isnan(scratch[WIDTH, k]):
        scratch[WIDTH, k] = candidate_width(query, k, 0.0)
    mean = scratch[MEAN, k]
    if math.isnan(mean):  # a newcomer's, which was set aside
        mean = 0.0
        for i in range(1, entries):
            mean += z[i] * table[THETA, index[i], actions[k]]
    bound = mean + spread * scratch[WIDTH, k]
    return k, chance[k], scratch[WORTH, k] * bound


@kernel
def choose_one(
    bundle: Bundle, context: Any, candidates: Any, position: int
) -> tuple[int, float, float]:
    """As `choose_among`, from two objects. It returns a slot, and may give UNREAD."""
    model, updates, reader, top_slot, offer, rule, scratch, room = bundle.arrays
    inverse, table, ledger, stats, meter = model
    length, (kinds, _, _, columns, values) = read(reader, address_of(context)), reader
    actions, worth = read_offer(kinds, offer, address_of(candidates))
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
        updates,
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
