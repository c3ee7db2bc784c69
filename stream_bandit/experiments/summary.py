"""Grouping and averaging the rows of a study."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, stdev
from typing import Any

from scipy.special import stdtrit

from stream_bandit.experiments.study import Row


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple[Any, ...], list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return dict(groups)


def where(rows: Iterable[Row], **values: Any) -> list[Row]:
    return [row for row in rows if all(row.get(key) == value for key, value in values.items())]


def mean_of(rows: Iterable[Row], key: str) -> float:
    return fmean(row[key] for row in rows)


def gain(reward: float, baseline: float) -> float:
    """In percent."""
    return 100 * (reward / baseline - 1)


def margin_of(values: Sequence[float]) -> float:
    """Half of the 95% interval of the mean, by Student's t; 0 for a single value.

    >>> round(margin_of([1, 2, 3]), 2)
    2.48
    """
    if len(values) < 2:
        return 0.0
    return float(stdtrit(len(values) - 1, 0.975) * stdev(values) / len(values) ** 0.5)
