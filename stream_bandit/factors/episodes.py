"""Rows wait here for their turn, so that the order of training depends only on their content."""

import heapq
from typing import NamedTuple, Self

import numpy as np

from stream_bandit.compiled import exact_kernel
from stream_bandit.factors import terms
from stream_bandit.factors.index import mix
from stream_bandit.factors.layout import EPISODE, Floats, Keys, Terms

# A row waits until one comes that is this many seconds newer, or until too much is waiting.
_PATIENCE, _MOST_ROWS, _MOST_TERMS = 60.0, 4_096, 2**17
CAP_IN_MEDIANS = 1.5
TIME, REWARD, WEIGHT, INVERSE_PROPENSITY = range(4)


class Rows(NamedTuple):
    terms: Terms
    facts: Floats  # [row, fact]. A row without a time has NaN.

    @classmethod
    def none(cls) -> Self:
        return cls(terms.of_ids([], 0), np.empty((0, 4)))

    def take(self, rows: Keys) -> Self:
        return type(self)(terms.take(self.terms, rows), self.facts.take(rows, axis=0))

    def weights(self, *, temper: bool) -> Floats:
        """Each row's own weight times its inverse propensity, normalised in its episode.

        With `temper`, an inverse propensity is first capped by those of its episode.
        """
        own, inverse = self.facts[:, WEIGHT], self.facts[:, INVERSE_PROPENSITY]
        if temper and inverse.min() < inverse.max():
            whole = len(own) - len(own) % EPISODE
            medians = np.median(inverse[:whole].reshape(-1, EPISODE), axis=1)
            if whole < len(own):
                medians = np.append(medians, np.median(inverse[whole:]))
            inverse = np.minimum(inverse, CAP_IN_MEDIANS * medians.repeat(EPISODE)[: len(own)])
        firsts = np.arange(0, len(own), EPISODE)
        scales = np.add.reduceat(own, firsts) / np.add.reduceat(own * inverse, firsts)
        weights: Floats = own * inverse * scales.repeat(EPISODE)[: len(own)]
        return weights


class Queue(NamedTuple):
    """The first `released` rows have their turn, short of an episode. The rest are sorted."""

    rows: Rows
    released: int

    def extended(self, new: Rows) -> tuple[Rows, Queue]:
        """The whole episodes that these rows complete, and what is left to wait."""
        old = self.rows
        both = Rows(terms.concat(old.terms, new.terms), np.concatenate([old.facts, new.facts]))
        order, released = _turns(*both, self.released, len(old.facts))
        closed = released - released % EPISODE
        return both.take(order[:closed]), Queue(both.take(order[closed:]), released - closed)


@exact_kernel
def _turns(rows: Terms, facts: Floats, released: int, waiting: int) -> tuple[Keys, int]:
    """The order of all rows, and how many have their turn. Those from `waiting` on are new.

    Rows are taken one at a time, so batches leave no trace. Equal times go by a hash of the row.
    """
    starts, keys, values = rows
    value_bits, fact_bits = values.view(np.int64), facts.view(np.int64)
    order, held = np.arange(len(facts)), 0
    heap = [(0.0, 0, 0) for _ in range(0)]
    for row in range(released, len(facts)):
        time = facts[row, TIME]
        if np.isnan(time):
            order[released] = row
            released += 1
            continue
        mark = 0
        for fact in range(facts.shape[1]):
            mark = mix(mark ^ fact_bits[row, fact])
        for entry in range(starts[row], starts[row + 1]):
            mark ^= mix(keys[entry] ^ value_bits[entry])
        heapq.heappush(heap, (time, mark, row))
        held += starts[row + 1] - starts[row]
        while row >= waiting and (
            len(heap) > _MOST_ROWS or held > _MOST_TERMS or heap[0][0] < time - _PATIENCE
        ):
            order[released] = oldest = heapq.heappop(heap)[2]
            released += 1
            held -= starts[oldest + 1] - starts[oldest]
    for at in range(released, len(facts)):
        order[at] = heapq.heappop(heap)[2]
    return order, released
