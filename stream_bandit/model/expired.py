"""What the prior keeps of the actions that have expired. Its size does not grow with them."""

from typing import NamedTuple, Self

import numpy as np

from stream_bandit.model.layout import EPOCHS_PER_HALF_LIFE, Floats, Offsets


class Expired(NamedTuple):
    """The sums of all of them together, and those of the best known one by one, best first.

    The prior is fitted to the best-known actions alone, so it is as if none had expired.
    The sums are packed, and may lack the columns that came later.
    """

    examples: int
    reward_sum: float
    pooled: Floats
    epoch: float  # of `pooled`
    labels: list[str]
    counts: Floats
    epochs: Floats
    sums: Floats  # [action, packed]

    @classmethod
    def none(cls) -> Self:
        return cls(0, 0.0, np.zeros(0), 0.0, [], np.zeros(0), np.zeros(0), np.zeros((0, 0)))

    def at(self, epoch: float, used: int) -> tuple[Floats, Floats, Floats]:
        """`pooled`, `counts` and `sums` as faded by `epoch`, with `used` packed entries."""
        pooled, sums = widened(self.pooled, used), widened(self.sums, used)
        kept = _kept(epoch - self.epochs)
        return pooled * _kept(epoch - self.epoch), self.counts * kept, sums * kept[:, None]

    def plus(self, other: Self, most: int) -> tuple[Self, Offsets]:
        """With those that expire now, and which of both, in a row, are the `most` best known."""
        used, labels = len(other.pooled), self.labels + other.labels
        counts, epochs = np.append(self.counts, other.counts), np.append(self.epochs, other.epochs)
        best = best_known(counts * _kept(other.epoch - epochs), labels)[:most]
        own, sums = best < len(self.labels), np.empty((len(best), used))
        sums[own] = widened(self.sums[best[own]], used)
        sums[~own] = other.sums[best[~own] - len(self.labels)]
        return type(self)(
            self.examples + other.examples,
            self.reward_sum + other.reward_sum,
            widened(self.pooled, used) * _kept(other.epoch - self.epoch) + other.pooled,
            other.epoch,
            [labels[at] for at in best.tolist()],
            counts[best],
            epochs[best],
            sums,
        ), best

    def first(self, most: int) -> Self:
        counts, epochs, sums = self.counts[:most], self.epochs[:most], self.sums[:most]
        return self._replace(labels=self.labels[:most], counts=counts, epochs=epochs, sums=sums)

    def taken(self, positions: Offsets, used: int) -> Self:
        """With only these of the `used` packed entries."""
        pooled, sums = widened(self.pooled, used), widened(self.sums, used)
        return self._replace(pooled=pooled[positions], sums=sums[:, positions])

    def wiped(self, positions: Offsets | slice, used: int) -> Self:
        pooled, sums = widened(self.pooled, used), widened(self.sums, used)
        pooled[positions] = sums[:, positions] = 0
        return self._replace(pooled=pooled, sums=sums)

    def with_first_epoch(self, epoch: float) -> Self:
        """Examples that had no time count as current when the first time comes."""
        return self._replace(epoch=epoch, epochs=np.full_like(self.epochs, epoch))


def best_known(counts: Floats, labels: list[str]) -> Offsets:
    """The places of the counts above 0, largest first. `labels` rank those that are equal."""
    ranked = sorted((-count, labels[at], at) for at, count in enumerate(counts.tolist()) if count)
    return np.array([at for _, _, at in ranked], np.int64)


def widened(sums: Floats, used: int) -> Floats:
    wide = np.zeros((*sums.shape[:-1], used))
    wide[..., : sums.shape[-1]] = sums
    return wide


def _kept(epochs: Floats | float) -> Floats:
    kept: Floats = 0.5 ** (np.maximum(epochs, 0) / EPOCHS_PER_HALF_LIFE)
    return kept
