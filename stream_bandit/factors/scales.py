"""Running moments, which free the model from the units of features and rewards."""

import math

from stream_bandit.compiled import inner, kernel
from stream_bandit.factors.layout import (
    AVERAGE,
    BIAS,
    COUNT,
    GAIN,
    RECENT_AVERAGE,
    RECENT_SQUARES,
    RECENT_WEIGHT,
    RESIDUAL,
    SINCE,
    SQUARES,
    UNIT,
    WEIGHT,
    Floats,
)

_SETTLED = 16  # values, after which a wild one can be told
_SPOILED = 1e3  # how many times the recent variance shows that a wild value got in early
_FURTHEST = 4.0  # standard deviations


@inner
def tamed(stats: Floats, place: int, value: float, deviations: float) -> float:
    """The value, moved to within so many standard deviations, and to 1.2 of all deviation yet."""
    average, squares = stats[place, AVERAGE], stats[place, SQUARES]
    if stats[place, COUNT] < _SETTLED or squares == 0:
        return value
    reach = math.sqrt(squares) * min(1.2, deviations / math.sqrt(stats[place, WEIGHT]))
    return float(min(max(value, average - reach), average + reach))


@kernel
def observe(stats: Floats, place: int, value: float, weight: float) -> None:
    """Add a value that `COUNT` already includes."""
    for at in (WEIGHT, RECENT_WEIGHT):
        stats[place, at] += weight
        gap = value - stats[place, at + 1]
        stats[place, at + 1] += gap * (weight / stats[place, at])
        stats[place, at + 2] += abs(weight * gap * (value - stats[place, at + 1]))
    count = int(stats[place, COUNT])
    if count >= _SETTLED and count & (count - 1) == 0:
        if 0 < _SPOILED * stats[place, RECENT_SQUARES] < stats[place, SQUARES]:
            for moment in range(3):
                stats[place, WEIGHT + moment] = stats[place, RECENT_WEIGHT + moment]
        stats[place, RECENT_WEIGHT] = stats[place, RECENT_AVERAGE] = 0
        stats[place, RECENT_SQUARES] = 0


@inner
def standardised(stats: Floats, place: int, value: float, trained: float) -> float:
    """A number is centred only as far as rows have it, since having it may be what tells."""
    if stats[place, WEIGHT] == 0:
        return 0.0
    average = stats[place, AVERAGE]
    presence = min(stats[place, COUNT] / max(trained - stats[place, SINCE], 1.0), 1.0)
    centre = average * presence
    variance = stats[place, SQUARES] / stats[place, WEIGHT] + (average - centre) ** 2
    if not variance > 1e-24 * average**2:
        return 0.0
    return float(min(max((value - centre) / math.sqrt(variance), -_FURTHEST), _FURTHEST))


@kernel
def reward_scale(stats: Floats, meter: Floats) -> tuple[float, float, float]:
    """(offset, unit, noise). The expected reward at a score f is unit · σ(offset + f) under
    the logistic loss, and offset + unit · f under the squared one.
    """
    weight, average, count = stats[BIAS, WEIGHT], stats[BIAS, AVERAGE], stats[BIAS, COUNT]
    if meter[GAIN] == 0:
        unit = meter[UNIT] or 1.0
        rate = (min(max(average / unit, 0.0), 1.0) * count + 0.5) / (count + 1)
        return math.log(rate / (1 - rate)), unit, unit * math.sqrt(rate * (1 - rate))
    deviation = math.sqrt(stats[BIAS, SQUARES] / weight) if weight else 0.0
    deviation = deviation or abs(average) or 1.0
    return average, deviation * meter[GAIN], deviation * math.sqrt(meter[RESIDUAL])
