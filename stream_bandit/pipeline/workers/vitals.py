"""The learner's telemetry, joined to its join and its topics."""

import math

from stream_bandit.bandit import Bandit
from stream_bandit.events.batches import FOREVER, MICROSECONDS, microseconds
from stream_bandit.events.records import IMPRESSION
from stream_bandit.join.joiner import Joiner
from stream_bandit.pipeline.broker import Broker, Clock
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.telemetry.record import Lag, Pulse, Telemetry
from stream_bandit.telemetry.recorder import Recorder

# Asking the broker where the due impressions end is worth it only once a lane trails this much.
_SLACK_SECONDS = 2.0


class Vitals(Recorder):
    def __init__(
        self,
        broker: Broker,
        settings: PipelineSettings,
        joiner: Joiner,
        stored: Telemetry | None,
        clock: Clock,
    ) -> None:
        super().__init__(stored, settings.join.window, clock)
        self._broker, self._settings, self._joiner = broker, settings, joiner
        self._clock = clock
        self._started = self._spoke_at = clock()
        joiner.ledger.note_delays = self.note_delays

    def telemetry(self, bandit: Bandit) -> Telemetry:
        return self.read(bandit, self._joiner.ledger.counts, self.pulse(bandit))

    def pulse(self, bandit: Bandit) -> Pulse:
        now, settings, joiner = self._clock(), self._settings, self._joiner
        interval, self._spoke_at = max(now - self._spoke_at, settings.run.publish_every), now
        return Pulse(
            at=now,
            interval=min(interval, max(settings.run.publish_every, 300)),
            lag=self._lag(now),
            holding_back=joiner.mismatched or joiner.never_matched(),
            frozen=settings.frozen,
            optimism=bandit.optimism,
            window=settings.join.window,
            delay=settings.due_age,
        )

    def _lag(self, now: float) -> Lag:
        """Impressions that merely wait out the delay are no lag."""
        due = microseconds(now - self._settings.due_age - _SLACK_SECONDS)
        events, oldest, ends = 0, FOREVER, None
        for number, lane in self._joiner.impression_lanes.items():
            events += lane.open_through(due)
            oldest = min(oldest, lane.earliest)
            if not lane.unread or lane.watermark > due or due < 0:
                continue
            if ends is None:
                topic = self._settings.topics.source(IMPRESSION)
                ends = self._broker.offsets_at(topic, math.floor(due / 1000) + 1)
            if (unread := ends[number] - lane.next) > 0:
                events += unread
                # The unread ones follow the watermark, and came after the lane was last read out.
                read_out = lane.reached.time if lane.reached else -FOREVER
                since = max(lane.watermark, read_out)
                oldest = min(oldest, since if since > -FOREVER else microseconds(self._started))
        if not events:
            return Lag()
        return Lag(events, max(due - oldest, 0) / MICROSECONDS + _SLACK_SECONDS)
