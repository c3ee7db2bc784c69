"""A join that a test feeds and probes by hand. The window is 10s and the grace 2s."""

from stream_bandit.events.batches import microseconds
from stream_bandit.events.records import IMPRESSION, REWARD, Source
from stream_bandit.join.attribution import BY_ID_ROW, BY_LINK_ROW
from stream_bandit.join.joiner import Capacity, Joiner
from stream_bandit.join.lanes import Cursor, Probe
from stream_bandit.join.matching import HELD_ROW
from stream_bandit.join.table import Table
from stream_bandit.settings.join import JoinSettings
from tests.support.rows import batch, impression, reward

SHOWN, MORE_SHOWN = Source(IMPRESSION, 0), Source(IMPRESSION, 1)
CLICKS, MORE_CLICKS = Source(REWARD, 0), Source(REWARD, 1)


class Join(Joiner):
    def __init__(self, sources=(SHOWN, CLICKS), kind=JoinSettings, credit="last", **capacity):
        cursors = {source: Cursor() for source in sources}
        settings = kind(window=10, grace=2, combine="sum", credit=credit)
        super().__init__(settings, 12, cursors, Capacity(**capacity))
        if scout := self._scout:  # so that serials are not places
            self.ledger.held = Table(HELD_ROW, 50)
            scout._by_link, scout._by_id = Table(BY_LINK_ROW, 70), Table(BY_ID_ROW, 70)

    def read(self, source, *stamps):
        """A batch for each stamp, which is also its id."""
        lane, event = self.lanes[source], impression if source.kind == IMPRESSION else reward
        for stamp in stamps:
            self.add(source, batch(lane.next, event(int(stamp), stamp)), lane.position, 0)
        return self

    def probe(self, time, unread=()):
        ends = {source: lane.next + unread.count(source) for source, lane in self.lanes.items()}
        self.observe(probe := Probe(microseconds(time), ends))
        return probe

    def learned(self, now):
        times = []
        self.close(now, lambda examples: times.extend(examples.times) or {})
        return times
