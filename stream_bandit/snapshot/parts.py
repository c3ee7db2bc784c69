"""The named parts of a snapshot, as a section writes and reads them."""

from typing import Any

import msgspec

from stream_bandit.errors import InputError, quote
from stream_bandit.snapshot import records
from stream_bandit.snapshot.records import Index


class PartsOut:
    """Collects the parts of one version."""

    def __init__(self, published: dict[bytes, str]) -> None:
        self.digests: dict[str, list[str]] = {}
        self.pieces: dict[bytes, bytes] = {}
        self._published = published

    def add(self, name: str, content: bytes) -> list[str]:
        """Return the digests of its pieces. Only those that changed will be written."""
        sealed = records.seal_pieces(records.part_key(name), content)
        self.pieces |= sealed
        self.digests[name] = [records.digest_of(value) for value in sealed.values()]
        return self.digests[name]

    def keep(self, name: str, digests: list[str]) -> bool:
        """Name a part without making its content. False if it is not published: then `add` it."""
        listed = records.listed(records.part_key(name), digests)
        if published := listed.items() <= self._published.items():
            self.digests[name] = digests
        return published


class PartsIn:
    """The documents and parts of one whole version."""

    def __init__(self, index: Index, values: dict[bytes, bytes]) -> None:
        self.digests, self._sections, self._values = index.parts, index.sections, values

    def document[T](self, section: str, kind: type[T]) -> T:
        document: Any = self._sections.get(section)
        try:
            return msgspec.convert(document, kind)
        except (ValueError, OverflowError, msgspec.MsgspecError) as error:
            raise InputError(f"its {section} section is corrupt: {error}") from None

    def content(self, name: str) -> bytes:
        records.require(name in self.digests, f"it lacks the part {quote(name)}")
        keys = records.listed(records.part_key(name), self.digests[name])
        return b"".join(records.payload_of(self._values[key]) for key in keys)
