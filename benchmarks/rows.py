"""One line of the table, and the ways of timing that every suite shares."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Plan:
    rounds: int
    seed: int


@dataclass(frozen=True)
class Limit:
    """What the row's figure would be if it did only the part that no exact method can skip."""

    work: str
    figure: float


@dataclass(frozen=True)
class Row:
    """With `peers`, the target is a ratio to the best of them; without, it is in `unit`."""

    work: str
    size: str
    ours: float
    valid: bool  # the answers passed their checks in this run
    peers: Mapping[str, float] = field(default_factory=dict)
    target: float = 2.0
    unit: str = "/s"
    less_is_better: bool = False
    peak_megabytes: float | None = None
    limit: Limit | None = None

    @property
    def best_peer(self) -> str | None:
        best = min if self.less_is_better else max
        return best(self.peers, key=self.peers.__getitem__, default=None)

    @property
    def ratio(self) -> float | None:
        if self.best_peer is None:
            return None
        theirs = self.peers[self.best_peer]
        return theirs / self.ours if self.less_is_better else self.ours / theirs

    @property
    def share_of_limit(self) -> float | None:
        if self.limit is None:
            return None
        figure = self.limit.figure
        return figure / self.ours if self.less_is_better else self.ours / figure

    @property
    def verdict(self) -> str:
        if not self.valid:
            return "WRONG"
        if self.ratio is not None:
            return "" if self.ratio >= self.target else "LOST" if self.ratio < 1 else "missed"
        met = self.ours <= self.target if self.less_is_better else self.ours >= self.target
        return "" if met else "missed"


def rates(rounds: int, contestants: Mapping[str, Callable[[], int]]) -> dict[str, float]:
    """Median events a second over interleaved rounds. Each call returns how many it handled."""
    measured: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, work in contestants.items():
            start = time.perf_counter()
            count = work()
            measured[name].append(count / (time.perf_counter() - start))
    return {name: statistics.median(each) for name, each in measured.items()}
