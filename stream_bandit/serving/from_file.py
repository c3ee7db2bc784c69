"""A fixed policy from a file, with events appended to files that `replay` reads."""

import logging
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stream_bandit.errors import OperationError
from stream_bandit.events.encode import encode_event
from stream_bandit.events.records import KINDS, REWARD, EventKind
from stream_bandit.pipeline.broker import Clock, OnDone
from stream_bandit.pipeline.clients.chooser import Chooser
from stream_bandit.pipeline.clients.live import Policy
from stream_bandit.serving.messages import Health
from stream_bandit.serving.newcomers import Newcomers
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.snapshot.file import read_policy

_NOWHERE = OperationError("events are stored nowhere; give --events FOLDER to keep them")
log = logging.getLogger(__name__)


class FileSource:
    """Without a folder for `events`, nothing is stored and every decision counts as unlogged."""

    def __init__(
        self, policy: Path, events: Path | None, fields: FieldSettings, clock: Clock
    ) -> None:
        self._snapshot, bandit = read_policy(policy)
        self._policy = Policy(bandit, self._snapshot.version)
        self._renew()
        self._files = events and EventFiles(events, fields, clock)
        self.stores = events is not None
        send = self._files.send if self._files else _drop
        self.chooser = Chooser(fields, lambda: self._policy, send)
        self.newcomers = Newcomers(self.chooser, self._renew)
        if not self.stores:
            log.warning("%s", _NOWHERE)

    def health(self) -> Health:
        failure, chooser = self._files and self._files.failure, self.chooser
        return Health(
            status="degraded" if failure else "ok",
            problems=[str(failure)] if failure else [],
            broker="none",
            policy=chooser.version,
            optimism=chooser.policy.optimism,
            age=None,
            pinned=False,
            logged=chooser.logged,
            waiting=chooser.waiting,
            unlogged=chooser.unlogged,
        )

    def report(self) -> None:
        return None

    def close(self) -> None:
        if self._files:
            self._files.close()

    def _renew(self) -> None:
        """It leaves the file's place in the random sequence, which every server would repeat."""
        self._policy = self._policy._replace(bandit=self._snapshot.bandit(self._policy.bandit))


def _drop(kind: EventKind, _: str, __: bytes, on_done: OnDone) -> None:
    on_done(None if kind == REWARD else _NOWHERE)  # a reward's receipt says that it is not stored


class EventFiles:
    """JSON lines, each with its time. A reward counts as stored once the disk has it."""

    def __init__(self, folder: Path, fields: FieldSettings, clock: Clock) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._files = {kind: (folder / f"{kind}s.jsonl").open("a+b", 0) for kind in KINDS}
        self._time_field = {kind: fields.names(kind)["time"] for kind in KINDS}
        self._clock, self._syncing = clock, ThreadPoolExecutor(1)
        #: Of the latest write.
        self.failure: OperationError | None = None
        # A line that a crash or a full disk cut short must not spoil the next.
        self._cut = {
            kind: file.tell() > 0 and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
            for kind, file in self._files.items()
        }

    def send(self, kind: EventKind, _: str, event: bytes, on_done: OnDone) -> None:
        stamp, file = encode_event({self._time_field[kind]: self._clock()}), self._files[kind]
        line = b"\n" * self._cut[kind] + event[:-1] + b"," + stamp[1:] + b"\n"
        try:
            while line:
                line = line[file.write(line) :]
                self._cut[kind] = bool(line)
        except OSError as error:
            raise self._failed(kind, error) from None
        self.failure = None
        if kind == REWARD:
            self._syncing.submit(self._sync, on_done)
        else:
            on_done(None)

    def close(self) -> None:
        self._syncing.shutdown()
        for file in self._files.values():
            file.close()

    def _sync(self, on_done: OnDone) -> None:
        for kind, file in self._files.items():  # a reward is of no use without its impression
            try:
                os.fsync(file.fileno())
            except OSError as error:
                return on_done(self._failed(kind, error))
        return on_done(None)

    def _failed(self, kind: EventKind, error: OSError) -> OperationError:
        self.failure = OperationError(f"could not write to {kind}s.jsonl: {error.strerror}")
        return self.failure
