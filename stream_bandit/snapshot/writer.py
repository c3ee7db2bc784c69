"""A bandit as records: the parts that changed, then the manifest."""

import dataclasses
import math
from collections.abc import Callable

from stream_bandit.bandit import Bandit
from stream_bandit.snapshot import provenance, records
from stream_bandit.snapshot.parts import PartsOut
from stream_bandit.snapshot.reader import Snapshot
from stream_bandit.snapshot.records import GateNote, Index, Manifest, Record
from stream_bandit.snapshot.sections import sections_of


class SnapshotWriter:
    """Assumes that all it returned was published. After a failure, resume a new one.

    >>> writer, bandit = SnapshotWriter(), Bandit(actions=["boots"])
    >>> bandit.learn({}, "coat", 1)
    >>> [key for key, _ in writer.records(bandit, sequence=0, published_at=0, extra=b"")]
    [b'action/coat/0', b'idleness/0/0', b'index/0', b'manifest']
    >>> [key for key, _ in writer.records(bandit, sequence=1, published_at=9, extra=b"")]
    [b'manifest']
    """

    def __init__(self, resume: Snapshot | None = None, *, after: int = 0) -> None:
        self.version = resume.version if resume else after
        self._index = resume.manifest.index if resume else []
        self._published = resume.published() if resume else {}

    def records(
        self,
        bandit: Bandit,
        *,
        sequence: int,
        published_at: float,
        extra: bytes,
        version: int | None = None,
        gate: Callable[[int], GateNote | None] | None = None,
    ) -> list[Record]:
        """A copy of a policy is given its `version`. `gate` is told the version, for its note."""
        parts = PartsOut(self._published)
        index = _index(bandit, parts)
        index_pieces = records.seal_pieces(records.INDEX, records.encode(index))
        index_digests = [records.digest_of(value) for value in index_pieces.values()]
        wanted = records.listed(records.INDEX, index_digests)
        for part, digests in index.parts.items():
            wanted |= records.listed(records.part_key(part), digests)
        changed: list[Record] = [
            (key, value)
            for key, value in (parts.pieces | index_pieces).items()
            if self._published.get(key) != wanted[key]
        ]
        changed += [(key, None) for key in self._published if key not in wanted]
        self.version = version or self.version + (index_digests != self._index)
        self._published, self._index = wanted, index_digests
        head = int(sequence), self.version, float(published_at)
        manifest = Manifest(*head, index_digests, extra, gate(self.version) if gate else None)
        key = records.MANIFEST_KEY
        return [*changed, (key, records.seal(key, records.encode(manifest)))]


def _index(bandit: Bandit, parts: PartsOut) -> Index:
    with bandit._lock:
        sections = {name: each.write(bandit, parts) for name, each in sections_of(bandit).items()}
        settings = {
            field.name: "inf"
            if (value := getattr(bandit.settings, field.name)) == math.inf
            else value
            for field in dataclasses.fields(bandit.settings)
        }
        return Index(settings, provenance.store(bandit.provenance), sections, parts.digests)
