"""Columns of plain decimals, such as -12.5, which need none of the care of Arrow's parser."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.compiled import compiler
from stream_bandit.features.arrow import from_doubles, is_present

_MINUS, _POINT, _ZERO = b"-.0"
# So many digits and their power of ten are exact as doubles, and so the quotient is rounded once.
_MOST_DIGITS = 15
_POWERS = np.array([float(10**power) for power in range(_MOST_DIGITS + 1)])


def read_decimals(texts: Any) -> Any:
    """An Arrow array of strings as one of doubles, or None if any is spelled in another way."""
    if not len(texts):
        return None
    _, bounds, data = (memoryview(each or b"").toreadonly() for each in texts.buffers())
    present, numbers = is_present(texts), np.zeros(len(texts))
    cells = np.frombuffer(data, np.uint8), np.frombuffer(bounds, np.int32)[texts.offset :]
    return from_doubles(numbers, ~present) if _parse(*cells, present, numbers) else None


@compiler(nogil=True, _nrt=False, error_model="numpy")
def _parse(
    data: NDArray[np.uint8],
    bounds: NDArray[np.int32],
    present: NDArray[np.bool_],
    numbers: NDArray[np.float64],
) -> bool:
    for row in range(len(numbers)):
        if not present[row]:
            continue
        start, end = int(bounds[row]), int(bounds[row + 1])
        if start == end:
            return False
        negative = int(data[np.uint64(start)] == _MINUS)
        digits, point = 0, end
        for at in range(start + negative, end):
            digit = int(data[np.uint64(at)]) - _ZERO
            if 0 <= digit <= 9:
                digits = 10 * digits + digit
            elif digit == _POINT - _ZERO and point == end:
                point = at
            else:
                return False
        if not 0 < end - start - negative - (point < end) <= _MOST_DIGITS:
            return False
        numbers[row] = (1 - 2 * negative) * (digits / _POWERS[np.uint64(max(end - point - 1, 0))])
    return True
