"""The slots of known actions, looked up without a Python loop."""

import numpy as np

from stream_bandit.compiled import inner, kernel
from stream_bandit.features.objects import (
    INTEGER,
    KINDS,
    MISSING,
    TEXT,
    Words,
    kind_of,
    list_item,
    list_size,
    look_up,
)
from stream_bandit.ids import Id
from stream_bandit.model.layout import Offsets


def slots_of(slots: dict[Id, int], ids: list[Id]) -> Offsets | None:
    """None unless there are some, and each is a known text or integer of exactly that type."""
    found = _find(KINDS, id(slots), id(ids))
    return found if len(found) else None


@inner
def slot_of(kinds: Words, slots: int, item: int) -> int:
    """Or MISSING. True and 1.0 would pass for 1 in a dictionary."""
    is_id = kind_of(item) == kinds[TEXT] or kind_of(item) == kinds[INTEGER]
    return look_up(slots, item) if is_id else MISSING


@kernel
def _find(kinds: Words, slots: int, ids: int) -> Offsets:
    found = np.empty(list_size(ids), np.int64)
    for at in range(len(found)):
        found[at] = slot_of(kinds, slots, list_item(ids, at))
        if found[at] == MISSING:
            return found[:0]
    return found
