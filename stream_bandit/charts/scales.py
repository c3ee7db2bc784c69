"""Axes: where a number lies along a chart, and how its ticks read."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from math import ceil, floor, log10

_TICKS = 5
_DAY = 86_400
_TIME_STEPS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)


def number(value: float | None, sign: str = "") -> str:
    """
    >>> number(0.0046123), number(12345.6), number(-0.5), number(2, "+")
    ('0.00461', '12,346', '−0.5', '+2')
    """
    if value is None:
        return "–"
    return format(value, sign + (",.0f" if 999 < abs(value) < 1e12 else ".3g")).replace("-", "−")


def percent(share: float) -> str:
    """
    >>> percent(0.25), percent(0.00042)
    ('25%', '0.042%')
    """
    return f"{100 * share:.3g}%"


def _exact(value: float) -> str:
    return f"{value:,.12g}".replace("-", "−")


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def __call__(self, value: float, start: float = 0.0, end: float = 100.0) -> float:
        """The place between `start` and `end`. What lies outside the scale is drawn at its edge."""
        share = min(max((value - self.low) / (self.high - self.low), 0.0), 1.0)
        return round(start + share * (end - start), 2)


def linear(values: Iterable[float], label: Callable[[float], str] = _exact) -> Scale:
    """
    >>> [label for _, label in linear([0.01, 0.37]).ticks]
    ['0', '0.1', '0.2', '0.3', '0.4']
    """
    low, high = _extent(values)
    step = _round_step((high - low) / _TICKS)
    ticks = [i * step for i in range(floor(low / step), ceil(high / step) + 1)]
    return Scale(ticks[0], ticks[-1], [(tick, label(tick)) for tick in ticks])


def timeline(times: Iterable[float]) -> Scale:
    """Unix seconds, labelled in UTC."""
    low, high = _extent(times)
    least = (high - low) / _TICKS
    step = next((step for step in _TIME_STEPS if step >= least), ceil(least / _DAY) * _DAY)
    form = "%Y-%m-%d" if step >= _DAY else "%b %d %H:%M" if step >= 60 else "%H:%M:%S"
    ticks = [i * step for i in range(ceil(low / step), floor(high / step) + 1)]
    return Scale(low, high, [(t, datetime.fromtimestamp(t, UTC).strftime(form)) for t in ticks])


def _extent(values: Iterable[float]) -> tuple[float, float]:
    ordered = sorted(values) or [0.0]
    low, high = ordered[0], ordered[-1]
    return (low, high) if high - low > 1e-11 * abs(low) else (low, low + max(1, abs(low) * 1e-9))


def _round_step(least: float) -> float:
    unit = 10.0 ** floor(log10(least))
    return next(size * unit for size in (1, 2, 5, 10, 20) if size * unit >= least)
