"""The candidates of a single choice, where its kernel reads them."""

import numpy as np

from stream_bandit.compiled import inner
from stream_bandit.features.objects import (
    LIST,
    MISSING,
    NONE,
    Words,
    kind_of,
    list_item,
    list_size,
)
from stream_bandit.model.layout import Floats, Ints
from stream_bandit.model.roster import slot_of

# Entries of the guide: the addresses of the offer and of the slots by id, and how many slots and
# values are written.
_OFFER, _SLOTS, _COUNT, _VALUED = range(4)
_ALL = -1
#: The guide, all slots, those written, their values, and each slot's last place among them.
OfferArrays = tuple[Words, Ints, Ints, Floats, Ints]


class Offer:
    """In place of candidates, it stands for those that it has written."""

    def __init__(self, slots: object, everyone: Ints) -> None:
        self._by_id = slots  # held for as long as its address is
        self._guide = np.array([id(self), id(slots), 0, 0], np.int64)
        self._everyone = everyone
        self._slots, self._worth = everyone.copy(), np.empty(len(everyone))
        self.arrays = self._guide, everyone, self._slots, self._worth, everyone.copy()

    def last_read(self) -> Ints:
        """The slots that `read_offer` last gave."""
        count = self._guide[_COUNT]
        return self._everyone if count == _ALL else self._slots[:count]

    def write(self, slots: Ints, worth: Floats) -> None:
        self._slots[: len(slots)], self._worth[: len(worth)] = slots, worth
        self._guide[_COUNT], self._guide[_VALUED] = len(slots), len(worth)


@inner
def read_offer(kinds: Words, offer: OfferArrays, candidates: int) -> tuple[Ints, Floats]:
    """The distinct slots and the values. There are none unless it is None or lists known ids."""
    guide, everyone, slots, worth, places = offer
    if candidates == guide[_OFFER]:
        return slots[: guide[_COUNT]], worth[: guide[_VALUED]]
    if kind_of(candidates) == kinds[NONE]:
        guide[_COUNT] = _ALL
        return everyone, worth[:0]
    count = 0
    for at in range(list_size(candidates) if kind_of(candidates) == kinds[LIST] else 0):
        slot = slot_of(kinds, guide[_SLOTS], list_item(candidates, at))
        if slot == MISSING:
            return slots[:0], worth[:0]
        if places[slot] >= count or slots[places[slot]] != slot:
            slots[count], places[slot] = slot, count
            count += 1
    guide[_COUNT] = count
    return slots[:count], worth[:0]
