"""Records back into snapshots. Only a whole version is ever handed out."""

from dataclasses import dataclass, field, replace

from stream_bandit.bandit import Bandit, random_position
from stream_bandit.snapshot import records
from stream_bandit.snapshot.records import Index, Manifest
from stream_bandit.snapshot.restore import restore


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A manifest with every record that it names."""

    manifest: Manifest
    index: Index = field(repr=False)
    values: dict[bytes, bytes] = field(repr=False)
    # Keys that held something else, or nothing, in the records read when this was handed out.
    strays: frozenset[bytes] = frozenset()

    @property
    def version(self) -> int:
        return self.manifest.version

    @property
    def sequence(self) -> int:
        return self.manifest.sequence

    @property
    def published_at(self) -> float:
        return self.manifest.published_at

    @property
    def extra(self) -> bytes:
        return self.manifest.extra

    def bandit(self, previous: Bandit | None = None, *, seed: int | None = None) -> Bandit:
        """A fresh bandit, with a random stream of its own unless `seed` is given.

        With the bandit of an earlier version as `previous`, which is left as it is, only the
        changed actions are solved, and that happens now and not in the first `choose`.
        """
        bandit = restore(self.index, self.values, previous)
        bandit.position = random_position(seed)
        return bandit

    def published(self) -> dict[bytes, str]:
        """The digest under each key of the topic; an empty one where it is not this version's."""
        digests = {key: records.digest_of(value) for key, value in self.values.items()}
        return digests | dict.fromkeys(self.strays, "")


class SnapshotReader:
    """Holds the newest value of each key, and the newest whole version."""

    def __init__(self) -> None:
        self.newest_sequence: int | None = None
        self._values: dict[bytes, bytes] = {}
        self._whole: Snapshot | None = None
        self._touched: set[bytes] = set()

    def add(self, key: bytes | None, value: bytes | None) -> None:
        """Take the next record. A corrupt one raises `InputError` and changes nothing."""
        key = key or b""
        if value is not None:
            records.verify(key, value)
        if key == records.MANIFEST_KEY:
            if value is not None:
                self._add_manifest(records.decode(records.payload_of(value), Manifest))
            return
        self._touched.add(key)
        if value is not None:
            self._values[key] = value
            return
        self._values.pop(key, None)
        if self._whole is None or key not in self._whole.values:
            self._touched.remove(key)

    def latest(self) -> Snapshot | None:
        if self._whole is None or not self._touched:
            return self._whole
        return replace(self._whole, strays=frozenset(self._touched))

    def _add_manifest(self, manifest: Manifest) -> None:
        whole = self._whole
        if whole is None or manifest.sequence >= whole.sequence:
            if whole and not self._touched and manifest.index == whole.manifest.index:
                self._whole = replace(whole, manifest=manifest)
            elif snapshot := self._assemble(manifest):
                self._whole = snapshot
                self._touched = self._values.keys() - snapshot.values.keys()
        if self.newest_sequence is None or manifest.sequence > self.newest_sequence:
            self.newest_sequence = manifest.sequence

    def _assemble(self, manifest: Manifest) -> Snapshot | None:
        values: dict[bytes, bytes] = {}
        if not self._collect(records.INDEX, manifest.index, values):
            return None
        index = records.decode(b"".join(map(records.payload_of, values.values())), Index)
        for part, digests in index.parts.items():
            if not self._collect(records.part_key(part), digests, values):
                return None
        return Snapshot(manifest, index, values)

    def _collect(self, part: bytes, digests: list[str], values: dict[bytes, bytes]) -> bool:
        for key, digest in records.listed(part, digests).items():
            value = self._values.get(key)
            if value is None or records.digest_of(value) != digest:
                return False
            values[key] = value
        return True
