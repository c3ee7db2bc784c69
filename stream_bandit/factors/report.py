"""What a factorization machine has learned about each action, in a form for people."""

import numpy as np

from stream_bandit.factors.layout import (
    ABSENT,
    CONTEXT_NUMBER,
    KIND_BITS,
    MEAN,
    Floats,
    Table,
    Terms,
)
from stream_bandit.factors.predict import resolve


def strongest(
    table: Table, items: Terms, labels: dict[int, str], top: int
) -> list[list[tuple[str, float]]]:
    """For each item, the context features that move its score most, numbers by a standard
    deviation, with how far.
    """
    keys = np.array(list(labels), np.int64)
    places, xs = resolve(table, Terms(np.arange(len(keys) + 1), keys, np.ones(len(keys))))
    used = (places != ABSENT) & ((xs != 0) | (keys & KIND_BITS == CONTEXT_NUMBER))
    names, features = (
        [labels[key] for key in keys[used].tolist()],
        table.beliefs[places[used], MEAN],
    )
    places, xs = resolve(table, items)
    weighted: Floats = table.beliefs[places, MEAN] * (xs * (places != ABSENT))[:, None]
    sums = np.add.reduceat(weighted, items.starts[:-1])
    sums[:, 0] = 1  # so that a feature's own weight counts
    ranked = ((row, np.argsort(-abs(row), kind="stable")[:top]) for row in map(features.dot, sums))
    return [[(names[at], float(row[at])) for at in best if row[at]] for row, best in ranked]
