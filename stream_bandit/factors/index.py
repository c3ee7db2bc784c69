"""Finding terms by their keys, and admitting new ones."""

import numpy as np

from stream_bandit.compiled import inner, kernel, long_kernel
from stream_bandit.factors.layout import (
    ABSENT,
    COUNT,
    FEATURES,
    FIELD,
    FIELD_BITS,
    ITEM,
    KIND_BITS,
    MAX_CATEGORIES,
    MAX_FEATURES,
    SIZE,
    Floats,
    Keys,
    Places,
    Table,
)


@inner
def mix(key: int) -> int:
    """SplitMix64's finaliser."""
    bits = np.uint64(key)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@inner
def _cell(keys: Keys, index: Places, key: int) -> int:
    mask = len(index) - 1
    cell = mix(key) & mask
    while index[cell] != ABSENT and keys[index[cell]] != key:
        cell = (cell + 1) & mask
    return cell


@kernel
def find(keys: Keys, index: Places, key: int) -> int:
    return int(index[_cell(keys, index, key)])


@inner
def field_of(key: int) -> int:
    return (key & FIELD_BITS) | FIELD


@inner
def is_dropped(keys: Keys, index: Places, stats: Floats, key: int) -> bool:
    if key & KIND_BITS >= ITEM:
        return False
    field = find(keys, index, field_of(key))
    return field != ABSENT and stats[field, COUNT] > MAX_CATEGORIES


@kernel
def link(keys: Keys, index: Places, size: int) -> None:
    for place in range(size):
        index[_cell(keys, index, keys[place])] = place


@kernel
def unlink(keys: Keys, index: Places, stats: Floats, size: int, kept: int) -> None:
    """Undo the admission of the terms from `kept` on. Newest first, which leaves no gaps."""
    for place in range(size - 1, kept - 1, -1):
        if keys[place] & KIND_BITS < ITEM:
            stats[find(keys, index, field_of(keys[place])), COUNT] -= 1
        index[_cell(keys, index, keys[place])] = ABSENT
        stats[place] = 0


@inner
def _append(keys: Keys, index: Places, meter: Floats, key: int) -> int:
    place = int(meter[SIZE])
    index[_cell(keys, index, key)] = place
    keys[place] = key
    meter[SIZE] += 1
    return place


@long_kernel
def admit(table: Table, wanted: Keys, places: Places, first: int) -> int:
    """Give each wanted term its place, if it may have one. Return where the table got full."""
    keys, _, stats, index, meter = table
    for entry in range(first, len(wanted)):
        key = wanted[entry]
        place = ABSENT
        if not is_dropped(keys, index, stats, key):
            place = find(keys, index, key)
            if place == ABSENT and meter[SIZE] + 2 > len(keys):
                return entry
            if place == ABSENT and key & KIND_BITS >= ITEM:
                place = _append(keys, index, meter, key)
            elif place == ABSENT and meter[FEATURES] < MAX_FEATURES:
                field = find(keys, index, field_of(key))
                if field == ABSENT:
                    field = _append(keys, index, meter, field_of(key))
                stats[field, COUNT] += 1
                meter[FEATURES] += 1
                place = _append(keys, index, meter, key)
        places[entry] = place
    return len(wanted)


@kernel
def fields_of(keys: Keys, index: Places, first: int, end: int) -> Places:
    """The places of the fields of those terms in a range that are features."""
    fields = np.full(end - first, ABSENT, np.int32)
    for place in range(first, end):
        if keys[place] & KIND_BITS < ITEM:
            fields[place - first] = find(keys, index, field_of(keys[place]))
    return fields
