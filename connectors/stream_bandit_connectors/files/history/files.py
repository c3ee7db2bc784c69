"""Two event files as a `History`."""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError
from stream_bandit.events.batches import MICROSECONDS, Batch, Span
from stream_bandit.events.decode import Decoded, Decoder
from stream_bandit.events.records import IMPRESSION, REWARD, EventKind, Refusal, Source
from stream_bandit.pipeline.learning import Delivery
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.fields import FieldSettings
from stream_bandit_connectors.files import Inputs, Rejects
from stream_bandit_connectors.files.history.spool import Spool
from stream_bandit_connectors.files.inputs import Where

_RECORDS_IN_A_BATCH = 5_000


def event_inputs(
    impressions: Where, rewards: Where, columns: ColumnSettings
) -> dict[EventKind, Inputs]:
    if str(impressions) == str(rewards) == "-":
        raise InputError("standard input can give only one kind of event")
    shown, rewarded = (Inputs.of(where, columns.format) for where in (impressions, rewards))
    return {IMPRESSION: shown, REWARD: rewarded}


def _are_shared(shown: Inputs, rewarded: Inputs, fields: FieldSettings) -> bool:
    """Whether the same files hold both kinds, as their types may tell them apart."""
    one, other = ({path.resolve() for path in each.paths} for each in (shown, rewarded))
    if one & other and not (one == other and fields.shown_types):
        raise InputError(
            f"{rewarded} is given for both kinds of event: split it, use fit, "
            "or name the impressions' type in --event-types"
        )
    return bool(one & other)


def valid_offsets(batch: Batch) -> NDArray[np.int64]:
    return np.setdiff1d(batch.rows["offset"], np.array(batch.span.rejected, np.int64))


class FileHistory:
    def __init__(
        self,
        impressions: Where,
        rewards: Where,
        columns: ColumnSettings,
        fields: FieldSettings,
        now: float,
        *,
        candidates: bool = False,
    ) -> None:
        inputs = event_inputs(impressions, rewards, columns)
        shared = _are_shared(inputs[IMPRESSION], inputs[REWARD], fields)
        self.spools = {
            kind: Spool.of_files(each, kind, columns, fields, now) for kind, each in inputs.items()
        }
        self.ends = {Source(kind, 0): len(spool) for kind, spool in self.spools.items()}
        self._decoder, self._now = Decoder(fields, shared_topic=shared, candidates=candidates), now
        self.clock = max(map(self._last_valid_stamp, inputs)) / MICROSECONDS
        self._rejects = {kind: Rejects(each) for kind, each in inputs.items()}
        self._invalid = dict.fromkeys(inputs, 0)
        self._valid = dict.fromkeys(inputs, 0)
        self._batches = {source: self.decode(source.kind) for source in self.ends}

    def name(self, kind: EventKind) -> str:
        return str(self.spools[kind].inputs)

    def decode(self, kind: EventKind) -> Iterator[Decoded]:
        """The file's events in time order. Invalid ones are reported on the way."""
        spool, rejects = self.spools[kind], self._rejects[kind]
        for first in range(0, len(spool), _RECORDS_IN_A_BATCH):
            records = spool.records(first, first + _RECORDS_IN_A_BATCH)
            span = Span(first, first + len(records))
            decoded = self._decoder.decode(Source(kind, 0), records, span, self._now)
            self.report(decoded.refusals)
            self._invalid[kind] += len(decoded.refusals)
            self._valid[kind] += len(valid_offsets(decoded.batch))
            if span.next == len(spool) and self._invalid[kind] > self._valid[kind]:
                rejects.finish(self._valid[kind] + self._invalid[kind] - rejects.count)
            yield decoded

    def poll(self, sources: Collection[Source], timeout: float) -> Iterator[Delivery]:
        for source in sources:
            if decoded := next(self._batches[source], None):
                yield Delivery(source, decoded.batch, 0)

    def report(self, refusals: Sequence[Refusal]) -> None:
        for (kind, _), offset, verdict, reason in refusals:
            if verdict == "rejected":
                self._rejects[kind].add([self.spools[kind].explain(offset, reason)])

    def _last_valid_stamp(self, kind: EventKind) -> int:
        spool = self.spools[kind]
        for end in range(len(spool), 0, -_RECORDS_IN_A_BATCH):
            records = spool.records(max(end - _RECORDS_IN_A_BATCH, 0), end)
            batch = self._decoder.decode(Source(kind, 0), records, Span(0, 0), self._now).batch
            if len(valid := batch.rows[np.isin(batch.rows["offset"], valid_offsets(batch))]):
                return int(valid["stamp"].max())
        return 0

    def close(self) -> None:
        for spool in self.spools.values():
            spool.close()
