"""When each action was last in use. It follows the model's section, whose order it has."""

from array import array

import msgspec
import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.model.idleness import NEVER
from stream_bandit.snapshot.parts import PartsIn, PartsOut
from stream_bandit.snapshot.records import Count, Size, require

_BLOCK = 1_024


class Document(msgspec.Struct, frozen=True):
    turn: Count
    clocks: tuple[Size, Size] | None  # the latest event time, and the one at the last sweep


def write(bandit: Bandit, parts: PartsOut) -> Document:
    idleness = bandit.idleness
    timed = idleness.clock != NEVER
    rows = np.column_stack([idleness.turns, idleness.times][: 1 + timed]).astype("<f8")
    for block, first in enumerate(range(0, len(rows), _BLOCK)):
        parts.add(f"idleness/{block}", rows[first : first + _BLOCK].tobytes())
    return Document(int(idleness.turn), (idleness.clock, idleness.swept_at) if timed else None)


def read(bandit: Bandit, parts: PartsIn, previous: Bandit | None) -> None:
    document, idleness = parts.document("idleness", Document), bandit.idleness
    actions, timed = len(idleness.turns), document.clocks is not None
    blocks = range(-(-actions // _BLOCK))
    content = b"".join(parts.content(f"idleness/{block}") for block in blocks)
    require(len(content) == 8 * actions * (1 + timed), "its idleness does not match its actions")
    rows = np.frombuffer(content, "<f8").reshape(actions, 1 + timed).astype(np.float64)
    idleness.turn = float(document.turn)
    idleness.clock, idleness.swept_at = document.clocks or (NEVER, NEVER)
    latest = [idleness.turn, idleness.clock][: 1 + timed]
    sound = ((rows >= 0) & (rows <= latest)).all() and idleness.swept_at <= idleness.clock < 1e18
    require(sound, "its idleness is corrupt")
    idleness.turns = array("d", rows[:, 0].tobytes())
    if timed:
        idleness.times = array("d", rows[:, 1].tobytes())
