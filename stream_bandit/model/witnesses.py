"""A random sample of the rows of `learn_many`, which has no time to hash them all."""

import hashlib
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from stream_bandit.features.joined import Joined
from stream_bandit.model.fingerprints import Hashes, field_bits, fingerprints_of

WITNESSES = 512


@dataclass(frozen=True, eq=False)
class Witnesses:
    rows: int = 0  # that they were drawn from, with replacement
    fields: int = 0
    prints: Hashes = field(default_factory=lambda: np.zeros(WITNESSES, np.uint64))

    def extended(self, learned: Joined) -> Self:
        if not len(learned):
            return self
        rows = self.rows + len(learned)
        # Seeding a generator would take longer than learning a small batch.
        bits = hashlib.shake_128(rows.to_bytes(8, "little")).digest(8 * WITNESSES)
        drawn = np.frombuffer(bits, "<u8") % np.uint64(rows)
        if not len(replaced := (drawn < len(learned)).nonzero()[0]):
            return type(self)(rows, self.fields, self.prints)
        chosen, prints = learned.take(drawn[replaced].astype(np.int64)), self.prints.copy()
        prints[replaced] = _prints(chosen, None)
        return type(self)(rows, self.fields | field_bits(chosen.contexts.compact()), prints)

    def cleared(self, log: Iterable[Joined]) -> int:
        """How many of the rows are all but surely not in the log.

        A row that only looks like one of the log counts as in it.
        """
        found, fields = np.zeros(WITNESSES, bool), 0
        for joined in log if self.rows else ():
            found |= np.isin(self.prints, _prints(joined, self.fields))
            fields |= field_bits(joined.contexts)
        if self.fields & ~fields:  # a missing field would hide every row
            return 0
        most = (math.sqrt(found.sum() + 1) + 1) ** 2  # about the 98% bound of a Poisson count
        return int(self.rows * max(1 - most / WITNESSES, 0))


def _prints(rows: Joined, fields: int | None) -> Hashes:
    """Without the rewards, so that a row is known on any scale."""
    return fingerprints_of(Joined(rows.contexts, rows.actions, np.zeros(len(rows))), fields)
