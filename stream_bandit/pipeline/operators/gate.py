"""The gate: a version reaches readers only after a trial on examples that came after it."""

import logging
from collections.abc import Iterator

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError
from stream_bandit.features.joined import Joined
from stream_bandit.pipeline.broker import Broker, Outgoing
from stream_bandit.pipeline.operators.control import Actions
from stream_bandit.pipeline.topics.snapshots import newest_snapshot
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.snapshot.records import GateNote
from stream_bandit.snapshot.writer import SnapshotWriter

# A trial whose estimate is still vague goes on, for up to this many times `gate_examples`.
_LONGEST_TRIAL = 32
_MOST_ROWS = 200_000
# An interval this many times as wide as that of the approved version is vague.
_VAGUE = 2.0
# A version whose estimate is lower by this share does not pass, however wide the interval.
_UNSAFE_LOSS = 0.25
log = logging.getLogger(__name__)


class Gate:
    """`note` is that of the snapshot that the learner goes on from, if it has one."""

    def __init__(self, broker: Broker, settings: PipelineSettings, note: GateNote | None) -> None:
        self._topic, self._fewest = settings.topics.approved, settings.run.gate_examples
        self._most = min(_LONGEST_TRIAL * self._fewest, _MOST_ROWS)
        stored = newest_snapshot(broker, self._topic)
        self._writer, self._sequence = SnapshotWriter(stored), stored.sequence if stored else 0
        #: The version that readers serve, and the one on trial.
        self.approved = (stored.bandit(), stored.version) if stored and note else None
        self._candidate: tuple[Bandit, int] | None = None
        self._held, self._shortfall = (note.held, note.shortfall) if note else (None, 0.0)
        self._rows: list[Joined] = []
        self._count, self._needed, self._unpublished = 0, self._fewest, False

    def observe(self, joined: Joined) -> None:
        if self._candidate and self._count < self._most:
            self._rows.append(joined)
            self._count += len(joined)

    def review(self, bandit: Bandit, version: int, actions: Actions) -> GateNote:
        """End the trial if it can be judged, and begin one of this version if none is on."""
        if self.approved is None:
            self.approved, self._unpublished = (bandit.copy(), version), True
        if self._count >= self._needed:
            self._judge(actions)
        if self._candidate is None and version not in (self.approved[1], self._held):
            self._candidate = bandit.copy(), version
        return GateNote(self.approved[1], self._held, self._shortfall)

    def records(self, now: float) -> Iterator[Outgoing]:
        """The approved version, if it is new. Assumes that it is published."""
        if self.approved and self._unpublished:
            (bandit, version), self._unpublished = self.approved, False
            self._sequence += 1
            for key, value in self._writer.records(
                bandit, sequence=self._sequence, published_at=now, extra=b"", version=version
            ):
                yield Outgoing(self._topic, value, key, 0)

    def _judge(self, actions: Actions) -> None:
        from stream_bandit.evaluation.contest import contest  # SciPy is slow to import

        assert self._candidate
        assert self.approved
        version, served = self._candidate[1], self.approved[1]
        pair = self._candidate[0].copy(), self.approved[0].copy()
        for each in pair:
            actions.apply(each)
        try:
            found = contest(self._rows, *pair)
        except InputError as error:
            log.warning("the gate cannot judge version %d, so it does not pass: %s", version, error)
            self._held = version
            self._end_trial()
            return
        new, old, gain = found.challenger, found.holder, found.difference
        unsafe = gain.value < -_UNSAFE_LOSS * abs(old.value)
        vague = new.high - new.low > _VAGUE * (old.high - old.low)
        if gain.low <= 0 <= gain.high and (vague or unsafe) and self._count < self._most:
            self._needed = min(2 * self._count, self._most)
            return
        # Tried again and again, a bad model would pass by chance. So it must show a recovery.
        if gain.high < 0 or unsafe or (self._shortfall and gain.value < -self._shortfall / 2):
            self._held, self._shortfall = version, self._shortfall or -gain.value
            log.warning(
                "the gate holds back version %d: on %d new examples it earns %.3g, against %.3g "
                "for version %d, which readers keep",
                *(version, found.rows, new.value, old.value, served),
            )
        else:
            if self._held is not None:
                log.info("the gate lets version %d through, after holding back others", version)
            self.approved, self._unpublished = self._candidate, True
            self._held, self._shortfall = None, 0.0
        self._end_trial()

    def _end_trial(self) -> None:
        self._candidate, self._rows, self._count, self._needed = None, [], 0, self._fewest
