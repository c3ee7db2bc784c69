"""A bandit as records: the parts that changed, then the manifest."""

import dataclasses
import math

import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.bandits.ridge import RidgeBandit
from stream_bandit.model.layout import ANCHOR, EPOCH, PENALTY, PULL, packed_size
from stream_bandit.model.provenance import Provenance
from stream_bandit.model.state import State
from stream_bandit.snapshot import provenance, records
from stream_bandit.snapshot.reader import Snapshot
from stream_bandit.snapshot.records import ActionEntry, Index, Manifest, Record


class SnapshotWriter:
    """Assumes that all it returned was published. After a failure, resume a new one.

    >>> writer, bandit = SnapshotWriter(), Bandit(actions=["boots"])
    >>> bandit.learn({}, "coat", 1)
    >>> [key for key, _ in writer.records(bandit, sequence=0, published_at=0, extra=b"")]
    [b'action/coat/0', b'index/0', b'manifest']
    >>> [key for key, _ in writer.records(bandit, sequence=1, published_at=9, extra=b"")]
    [b'manifest']
    """

    def __init__(self, resume: Snapshot | None = None) -> None:
        self.version = resume.version if resume else 0
        self._index = resume.manifest.index if resume else []
        self._published = resume.published() if resume else {}

    def records(
        self, bandit: Bandit, *, sequence: int, published_at: float, extra: bytes
    ) -> list[Record]:
        pieces: dict[bytes, bytes] = {}
        assert isinstance(bandit, RidgeBandit)
        with bandit.locked_state() as state:
            index = _index(state, self._actions(state, pieces), pieces, bandit.provenance)
        index_pieces = records.seal_pieces(records.INDEX, records.encode(index))
        index_digests = [records.digest_of(value) for value in index_pieces.values()]
        wanted = records.listed(records.INDEX, index_digests)
        for part, digests in index.parts().items():
            wanted |= records.listed(part, digests)
        changed: list[Record] = [
            (key, value)
            for key, value in (pieces | index_pieces).items()
            if self._published.get(key) != wanted[key]
        ]
        changed += [(key, None) for key in self._published if key not in wanted]
        self.version += index_digests != self._index
        self._published, self._index = wanted, index_digests
        manifest = Manifest(int(sequence), self.version, float(published_at), index_digests, extra)
        key = records.MANIFEST_KEY
        return [*changed, (key, records.seal(key, records.encode(manifest)))]

    def _actions(self, state: State, pieces: dict[bytes, bytes]) -> list[ActionEntry]:
        """List every action, and add to `pieces` the sums of those that may have changed."""
        model, entries = state.model, []
        ledger = model.arrays.ledger[: len(state.actions)].tolist()
        for slot, (count, reward_sum, epoch, _) in enumerate(ledger):
            part = records.action_part(state.actions[slot])
            written_at, digests = state.digests.get(slot, (None, []))
            if written_at != count or not (
                records.listed(part, digests).items() <= self._published.items()
            ):
                # Without trailing zeros, the record stays the same when a feature is added.
                sums = np.trim_zeros(model.arrays.sums[slot, : packed_size(model.size)], "b")
                sealed = records.seal_pieces(part, sums.astype("<f8").tobytes())
                digests = [records.digest_of(value) for value in sealed.values()]
                state.digests[slot] = count, digests
                pieces |= sealed
            entries.append(ActionEntry(state.actions[slot], int(count), reward_sum, epoch, digests))
        return entries


def _index(
    state: State, actions: list[ActionEntry], pieces: dict[bytes, bytes], learned: Provenance
) -> Index:
    """The index. The pulls, which it names, are added to `pieces`."""
    model = state.model
    pulls = model.arrays.table[PULL].T
    # Without trailing zeros, they stay the same from one refit to the next.
    rows, columns = (len(np.trim_zeros(pulls.any(axis=axis), "b")) for axis in (1, 0))
    sealed = records.seal_pieces(records.PULLS, pulls[:rows, :columns].astype("<f8").tobytes())
    pieces |= sealed
    stats = model.arrays.stats[:, : model.size].tolist()
    support, energy, peak, _, prior_mean, prior_variance, centre = stats
    settings = {
        field.name: "inf" if (value := getattr(model.settings, field.name)) == math.inf else value
        for field in dataclasses.fields(model.settings)
    }
    return Index(
        settings=settings,
        features=state.vocabulary.names,
        dropped_fields=list(state.vocabulary.dropped),
        actions=actions,
        support=support,
        energy=energy,
        peak=peak,
        prior_mean=prior_mean,
        prior_variance=prior_variance,
        centre=centre,
        anchor=float(model.arrays.meter[ANCHOR]),
        pulls_shape=(rows, columns),
        pulls=[records.digest_of(value) for value in sealed.values()],
        penalty=float(model.arrays.meter[PENALTY]),
        noise=model.noise,
        epoch=float(model.arrays.meter[EPOCH]),
        fitted_at=model.fitted_at,
        provenance=provenance.store(learned),
    )
