"""Draws for a block of rows where one candidate leads clearly. Arrays are [candidate, row]."""

import numpy as np
from numpy.typing import NDArray

from stream_bandit.model.entries import row_kernel
from stream_bandit.model.layout import Floats, Offsets
from stream_bandit.policy.distribution import uniform

#: A lead this large, relative to the score's terms, is far beyond what counts as a tie.
CLEAR_LEAD = 1e-9
# Rows of `tops`: the best score, the next best, the lead that would be clear, and what is left of
# the row's random number.
_BEST, _SECOND, _CLEAR, _LEFT = range(4)
TOP_ROWS = 4


@row_kernel
def find_leaders(
    means: Floats,
    widths: Floats,
    worth: Floats,
    spread: float,
    plain: NDArray[np.bool_],
    leaders: Offsets,
    tops: Floats,
) -> None:
    """The lead of a candidate that is not `plain` is never clear."""
    for row in range(len(leaders)):
        leaders[row], tops[_BEST, row], tops[_SECOND, row] = 0, -np.inf, -np.inf
        tops[_CLEAR, row] = np.inf
    for k in range(len(means)):
        value, share = worth[k], CLEAR_LEAD * worth[k] if plain[k] else np.nan
        for row in range(len(leaders)):
            mean, reach = means[k, row], spread * widths[k, row]
            score, best, second = value * (mean + reach), tops[_BEST, row], tops[_SECOND, row]
            leader, clear = leaders[row], tops[_CLEAR, row]
            beaten = best if score > best else score
            tops[_BEST, row] = score if score > best else best
            tops[_SECOND, row] = beaten if beaten > second else second
            tops[_CLEAR, row] = share * (abs(mean) + abs(reach)) if score > best else clear
            leaders[row] = k if score > best else leader


@row_kernel
def draw_clear(
    leaders: Offsets,
    tops: Floats,
    count: int,
    leading: float,
    trailing: float,
    position: int,
    places: Offsets,
    propensities: Floats,
    scores: Floats,
) -> None:
    """`draw`, across the rows. Each gets its leader's score; one without a clear lead, place -1."""
    for row in range(len(places)):
        tops[_LEFT, row], places[row] = uniform(position + row), 0
    for k in range(count - 1):
        for row in range(len(places)):
            tops[_LEFT, row] -= leading if leaders[row] == k else trailing
            places[row] += tops[_LEFT, row] >= 0
    for row in range(len(places)):
        place, best = places[row], tops[_BEST, row]
        propensities[row], scores[row] = leading if place == leaders[row] else trailing, best
        places[row] = place if best - tops[_SECOND, row] > tops[_CLEAR, row] else -1
