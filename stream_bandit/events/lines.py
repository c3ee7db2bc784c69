"""A file's lines as records."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from stream_bandit.compiled import exact_kernel
from stream_bandit.events.records import NO_TIMESTAMP, PlainRecord

_LINE_FEED = ord("\n")


class Lines(Sequence[PlainRecord]):
    """No record is made until it is asked for. Each line has a line feed, at one of `ends`."""

    def __init__(self, text: bytes, first: int) -> None:
        self.text, self.ends = text, _line_feeds(np.frombuffer(text, np.uint8))
        self.first, self.offsets = first, np.arange(first, first + len(self.ends))

    def __len__(self) -> int:
        return len(self.ends)

    def __getitem__(self, row: Any) -> Any:
        value = self.text[self.ends[row - 1] + 1 if row else 0 : self.ends[row]].rstrip(b"\r")
        return PlainRecord(int(self.offsets[row]), NO_TIMESTAMP, None, value)


@exact_kernel
def _line_feeds(data: NDArray[np.uint8]) -> NDArray[np.int64]:
    masks, count = np.empty(len(data) // 64 + 1, np.uint64), 0
    for word in range(len(masks)):
        mask = np.uint64(0)
        for bit in range(min(64, len(data) - 64 * word)):
            mask |= np.uint64(data[np.uint64(64 * word + bit)] == _LINE_FEED) << np.uint64(bit)
        masks[word] = mask
        while mask:
            count, mask = count + 1, mask & (mask - np.uint64(1))
    places, count = np.empty(count, np.int64), 0
    for word in range(len(masks)):
        mask = masks[word]
        while mask:
            places[count] = 64 * word + np.int64(trailing_zeros(mask))
            count, mask = count + 1, mask & (mask - np.uint64(1))
    return places
