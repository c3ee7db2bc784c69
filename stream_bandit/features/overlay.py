"""Features given with a request take the place of the catalogue's, field by field."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import kernel
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.context import text_hash

Fields = NDArray[np.uint64]
_Offsets = NDArray[np.int64]


def fields_of(batch: ContextBatch) -> Fields:
    """A hash of each name's field."""
    hashes = [text_hash(name if isinstance(name, str) else name[0]) for name in batch.names]
    return np.array(hashes, np.uint64)


class Overlay:
    """Row by row, the entries `firsts[row]:ends[row]` in the fields that `over` lacks, and then
    those of `over`. `fields` has the field of each entry that lies under.
    """

    def __init__(self, firsts: _Offsets, ends: _Offsets, fields: Fields, over: ContextBatch):
        named = fields_of(over)
        given = np.sort(named)
        places = given.searchsorted(named).take(over.codes)
        # Copies are contiguous and writable, so that the kernel is compiled only once.
        self.starts, self._kept, self._sources = _merge(
            firsts.copy(), ends.copy(), fields, over.starts.copy(), places, given
        )

    def column(self, under: NDArray[Any], over: NDArray[Any]) -> NDArray[Any]:
        """The merged entries, from a column for each side."""
        return np.concatenate([over, under.take(self._kept)]).take(self._sources)


@kernel
def _merge(
    firsts: _Offsets,
    ends: _Offsets,
    fields: Fields,
    over_starts: _Offsets,
    places: _Offsets,
    given: Fields,
) -> tuple[_Offsets, _Offsets, _Offsets]:
    """The merged rows' starts, the entries kept from under, and the place of each merged entry
    among over's followed by those. `places` are those of over's fields in the sorted `given`.
    """
    most = 0
    for row in range(len(firsts)):
        most += ends[row] - firsts[row]
    starts, kept = np.zeros(len(firsts) + 1, np.int64), np.empty(most, np.int64)
    sources, given_by = np.empty(most + len(places), np.int64), np.full(len(given), -1)
    count = at = 0
    for row in range(len(firsts)):
        for entry in range(over_starts[row], over_starts[row + 1]):
            given_by[places[entry]] = row
        for entry in range(firsts[row], ends[row]):
            place = np.searchsorted(given, fields[entry])
            if place == len(given) or given[place] != fields[entry] or given_by[place] != row:
                kept[count], sources[at] = entry, len(places) + count
                count, at = count + 1, at + 1
        for entry in range(over_starts[row], over_starts[row + 1]):
            sources[at] = entry
            at += 1
        starts[row + 1] = at
    return starts, kept[:count], sources[:at]
