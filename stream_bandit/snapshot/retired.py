"""The ids of the retired actions in a snapshot: one part, if there are any."""

import json

from stream_bandit.bandit import Bandit
from stream_bandit.snapshot import records
from stream_bandit.snapshot.parts import PartsIn, PartsOut

_PART = "retired"


def write(bandit: Bandit, parts: PartsOut) -> None:
    if bandit.retired:
        parts.add(_PART, json.dumps(sorted(bandit.retired)).encode())


def read(bandit: Bandit, parts: PartsIn, previous: Bandit | None) -> None:
    if _PART in parts.digests:
        bandit.retired = frozenset(records.decode(parts.content(_PART), list[str]))
