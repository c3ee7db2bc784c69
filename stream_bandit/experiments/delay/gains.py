"""From rows of rewards to comparisons with intervals."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from stream_bandit.experiments.study import Row
from stream_bandit.experiments.summary import grouped, margin_of
from stream_bandit.model.layout import Floats


class Interval(NamedTuple):
    """A mean, and half the width of its 95% interval."""

    mean: float
    margin: float

    @classmethod
    def of(cls, samples: Sequence[float] | Floats) -> Self:
        return cls(float(np.mean(samples)), margin_of(np.asarray(samples, float).tolist()))

    def __str__(self) -> str:
        return f"{self.mean:+.1f} ± {self.margin:.1f}"


def gains(rows: Iterable[Row], policy: Any, baseline: Any) -> Interval:
    """How much more `policy` earns than `baseline`, in percent, with each world counting alike.

    Both met the same visitors, so the interval is that of the differences between them, by seed.
    """
    by_world = []
    for group in grouped(rows, "world").values():
        ours, theirs = (_by_seed(group, each) for each in (policy, baseline))
        by_world.append(100 * (ours - theirs) / theirs.mean())
    return Interval.of(np.mean(by_world, axis=0))


def _by_seed(rows: Iterable[Row], policy: Any) -> Floats:
    seeds = grouped((row for row in rows if row["policy"] == policy), "seed")
    return np.array([sum(row["reward"] for row in seeds[seed]) for seed in sorted(seeds)])
