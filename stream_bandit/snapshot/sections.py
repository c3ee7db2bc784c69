"""Which sections a snapshot has. Each is a module that writes and reads its own parts."""

from importlib import import_module
from typing import Protocol, cast

import msgspec

from stream_bandit.bandit import Bandit
from stream_bandit.snapshot.parts import PartsIn, PartsOut

# Read in this order, then the model's own section, and then the idleness of its actions.
_SHARED: tuple[str, ...] = ("catalogue", "retired")


class Section(Protocol):
    def write(self, bandit: Bandit, parts: PartsOut) -> msgspec.Struct | None:
        """Add the parts, and return the document for the index. The bandit is locked."""

    def read(self, bandit: Bandit, parts: PartsIn, previous: Bandit | None) -> None:
        """Fill a new bandit, checking every number. `previous` may spare work; leave it as is."""


def sections_of(bandit: Bandit) -> dict[str, Section]:
    names = *_SHARED, bandit.settings.model, "idleness"
    return {name: cast(Section, import_module(f"{__package__}.{name}")) for name in names}
