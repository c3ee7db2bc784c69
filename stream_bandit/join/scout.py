"""A second reading of the impressions, a window ahead of their closing, that keeps only links.

An impression may close only when it is known which others vie for its rewards. The scout holds
no closed impression, so it needs no journal: a successor's reads on from the join's cursors.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from stream_bandit.events.batches import FOREVER, MICROSECONDS, ImpressionBatch
from stream_bandit.events.records import Source
from stream_bandit.join.attribution import BY_ID_ROW, BY_LINK_ROW, NOBODY, Phase, Scouted, claim
from stream_bandit.join.examples import Piece
from stream_bandit.join.lanes import Cursor, Lane, Probe, Waiting
from stream_bandit.join.ledger import Ledger
from stream_bandit.join.table import Table

# A history that is still being written has shorter pauses than this.
_QUIET = 3 * MICROSECONDS
_SMALLEST_REBUILD = 10_000


class Scout:
    def __init__(self, cursors: Mapping[Source, Cursor], ledger: Ledger, *, last: bool) -> None:
        self.lanes = {source: Lane(cursor) for source, cursor in cursors.items()}
        self.open = 0  # impressions
        self.work = 0  # the events that the last attribution had to look at
        self._ledger, self._last = ledger, last
        self._by_link, self._by_id = Table(BY_LINK_ROW), Table(BY_ID_ROW)
        self._serials: dict[tuple[Source, int], range] = {}  # of open batches, by position
        self._in_use = 0  # the rows of those
        self._round = 0
        self._newest = -FOREVER
        self._probe = Probe(-FOREVER, {})
        self._grew_at: dict[Source, int] = {}

    def observe(self, probe: Probe) -> None:
        watched = 0 < probe.time - self._probe.time < _QUIET
        for source, lane in self.lanes.items():
            lane.observe(probe, probe.ends[source])
            recent = probe.time - self._grew_at.get(source, -FOREVER) < 2 * _QUIET
            if (watched or recent) and probe.ends[source] > self._probe.ends[source]:
                self._grew_at[source] = probe.time
        self._probe = probe

    def add(self, source: Source, batch: ImpressionBatch, position: int) -> None:
        """Note the lane's next batch, unless that has been done."""
        lane = self.lanes[source]
        if position >= lane.position:
            self.keep(source, Waiting(batch, position, batch.rows["offset"] >= lane.next))
            lane.advance(batch, position)

    def keep(self, source: Source, waiting: Waiting) -> None:
        if not waiting.open.any():
            return
        rows, first = waiting.batch.rows, self._by_link.end
        by_link, by_id = np.zeros(len(rows), BY_LINK_ROW), np.zeros(len(rows), BY_ID_ROW)
        by_link["key"], by_link["check"] = rows["link"], rows["link_check"]
        by_link["stamp"], by_link["time"] = rows["stamp"], rows["time"]
        by_link["phase"] = np.where(waiting.open, Phase.OPEN, Phase.CLOSED)
        by_id["key"], by_id["check"] = rows["key"], rows["check"]
        by_id["partition"] = source.partition
        self._serials[source, waiting.position] = range(first, first + len(rows))
        self._in_use += len(rows)
        self._by_link.append(by_link)
        self._by_id.append(by_id)
        self.open += int(waiting.open.sum())
        self._newest = max(self._newest, int(rows["stamp"].max()))

    def written_through(self) -> int:
        """While a history is being written, its impressions are due before their successors come.

        Then this is the stamp that the writing has passed.
        """
        now = self._probe.time
        if self._newest >= now - self._ledger.window.wait:
            return FOREVER
        growing = (source for source, at in self._grew_at.items() if now - at < _QUIET)
        return min((self.lanes[source].watermark for source in growing), default=FOREVER)

    def attribute(self, pieces: Sequence[Piece]) -> None:
        """Address to these impressions, which are about to close, the rewards that are theirs."""
        ledger, by_link, by_id = self._ledger, self._by_link.view, self._by_id.view
        places = np.concatenate([self._serials_of(piece) for piece in pieces]) - by_link.base
        by_link.rows["phase"][places] = Phase.CLOSING
        self._round += 1
        claims, self.work = claim(
            by_link.rows[places],
            Scouted(by_link, by_id, self._round),
            ledger.seen.view,
            ledger.held.view,
            ledger.window,
            self._last,
        )
        rewards, owners = claims[:, 0], claims[:, 1]
        owned = owners != NOBODY
        ledger.pass_on(rewards[owned], by_id.rows[owners[owned] - by_id.base], rewards[~owned])
        by_link.rows["phase"][places] = Phase.CLOSED
        self.open -= len(places)
        for source, waiting, _ in pieces:
            if not waiting.open.any():
                self._in_use -= len(self._serials.pop((source, waiting.position)))
        self._forget()

    def _serials_of(self, piece: Piece) -> NDArray[np.int64]:
        return self._serials[piece.source, piece.waiting.position].start + piece.taken

    def _forget(self) -> None:
        oldest = next(iter(self._serials.values()), None)
        self._by_link.first = self._by_id.first = oldest.start if oldest else self._by_link.end
        if len(self._by_link) <= 2 * self._in_use + _SMALLEST_REBUILD:
            return
        # A quiet partition's batch may be read long before it is due, and hold all later ones.
        by_link, by_id = Table(BY_LINK_ROW), Table(BY_ID_ROW)
        for batch, old in self._serials.items():
            self._serials[batch] = range(by_link.end, by_link.end + len(old))
            by_link.append(self._by_link.between(old.start, old.stop))
            by_id.append(self._by_id.between(old.start, old.stop))
        self._by_link, self._by_id = by_link, by_id
