"""Two event files as a `History`."""

from array import array
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError
from stream_bandit.events.batches import MICROSECONDS, Batch, Span
from stream_bandit.events.decode import Decoder
from stream_bandit.events.lines import Lines
from stream_bandit.events.records import (
    IMPRESSION,
    NO_TIMESTAMP,
    REWARD,
    EventKind,
    PlainRecord,
    Record,
    Refusal,
    Source,
)
from stream_bandit.pipeline.training.learning import Delivery
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.fields import FieldSettings
from stream_bandit_connectors.files import Inputs, InvalidRow, Rejects
from stream_bandit_connectors.files.events import as_json, event_blocks
from stream_bandit_connectors.files.history.ordering import Ordering, merged
from stream_bandit_connectors.files.history.spool import Spool
from stream_bandit_connectors.files.history.tabular import TableDecoder
from stream_bandit_connectors.files.inputs import Where
from stream_bandit_connectors.files.lines import filled_lines
from stream_bandit_connectors.files.records import Records
from stream_bandit_connectors.files.threads import ahead, results

# With the offsets and the reasons of the records that were rejected.
_Decoded = tuple[Batch, list[tuple[int, str]]]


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


class EventFiles:
    """The events of one kind, decoded once. Invalid ones are reported on the way."""

    def __init__(
        self,
        inputs: Inputs,
        kind: EventKind,
        fields: FieldSettings,
        now: float,
        *,
        shared: bool,
        candidates: bool,
    ) -> None:
        self.inputs, self.ordering, self.rejects = inputs, Ordering(), Rejects(inputs)
        self._kind, self._fields, self._now = kind, fields, now
        self._decoder = Decoder(fields, shared_topic=shared, candidates=candidates)
        self._tables = TableDecoder(kind, fields, now, candidates)
        self._places = array("q")

    def read(self, columns: ColumnSettings, spool: Spool | None) -> None:
        """The `spool` gets each event's JSON."""
        with closing(results(self._tasks(columns, spool))) as decoded:
            for batch, rejected in decoded:
                self.rejects.add((self._places[offset], reason) for offset, reason in rejected)
                self.ordering.add(batch)
        if self.rejects.count > self.ordering.valid:
            self.rejects.finish(self.ordering.valid)
        if spool is not None:
            spool.arrange(self.ordering.stamps, self.ordering.order)

    def place_of(self, offset: int) -> int:
        return self._places[int(self.ordering.order[offset])]

    def _tasks(
        self, columns: ColumnSettings, spool: Spool | None
    ) -> Iterator[Callable[[], _Decoded]]:
        """The offsets count the records in the order of the files."""
        for start, block in event_blocks(self.inputs, self._kind, columns, self._fields):
            if isinstance(block, Records):
                unreadable = np.array([line for line, _ in block.block.unreadable], np.int64)
                lines = block.block.lines
                if len(unreadable):
                    lines = np.sort(np.append(lines, unreadable), kind="stable")
                span = self._note(start + lines)
                yield partial(self._decode_table, block, lines, unreadable, span)
            else:
                lines, records = filled_lines(block)
                span = self._note(start + lines)
                records.offsets = np.arange(span.first, span.next)
                yield partial(self._decode, records, span)
            if spool is not None:
                for _, value in as_json(block, self._kind, self._fields):
                    spool.keep(value)

    def _note(self, places: NDArray[np.int64]) -> Span:
        self._places.frombytes(places.tobytes())
        return Span(len(self._places) - len(places), len(self._places))

    def _decode_table(
        self, records: Records, lines: NDArray[np.int64], unreadable: NDArray[np.int64], span: Span
    ) -> _Decoded:
        offsets = np.arange(span.first, span.next)
        if len(unreadable):
            offsets = np.delete(offsets, np.searchsorted(lines, unreadable))
        direct = self._tables.decode(records, offsets, span)
        if direct is not None:
            if len(direct.rows) == len(lines):
                return direct, []
            records = records.take(np.flatnonzero(~np.isin(offsets, direct.rows["offset"])))
        events = dict(as_json(records, self._kind, self._fields))
        pairs = zip(np.searchsorted(lines, list(events)).tolist(), events.values(), strict=True)
        left = [PlainRecord(span.first + row, NO_TIMESTAMP, None, value) for row, value in pairs]
        others, rejected = self._decode(left, span)
        return others if direct is None else merged(others.span, [direct, others]), rejected

    def _decode(self, records: Sequence[Record], span: Span) -> _Decoded:
        batch, _, refusals = self._decoder.decode(Source(self._kind, 0), records, span, self._now)
        # A table's row has its reason in the file's own terms.
        rows = () if isinstance(records, Lines) or not refusals else records
        own = {r.offset: r.value.reason for r in rows if isinstance(r.value, InvalidRow)}
        return batch, [(at, own.get(at, reason)) for _, at, _, reason in refusals]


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
        keep_json: bool = False,
    ) -> None:
        inputs = event_inputs(impressions, rewards, columns)
        shared = _are_shared(inputs[IMPRESSION], inputs[REWARD], fields)
        self._files = {
            kind: EventFiles(each, kind, fields, now, shared=shared, candidates=candidates)
            for kind, each in inputs.items()
        }
        self.spools = {kind: Spool(inputs[kind], kind, fields, now) for kind in inputs if keep_json}
        self._batches = {Source(kind, 0): ahead(self.batches(kind)) for kind in inputs}
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            for kind, files in self._files.items():
                files.read(columns, self.spools.get(kind))
            on_failure.pop_all()
        orderings = {Source(kind, 0): files.ordering for kind, files in self._files.items()}
        self.ends = {source: each.count for source, each in orderings.items()}
        self.clock = max(each.last_valid_stamp for each in orderings.values()) / MICROSECONDS

    def name(self, kind: EventKind) -> str:
        return str(self._files[kind].inputs)

    def batches(self, kind: EventKind) -> Iterator[Batch]:
        """The file's events in time order."""
        yield from self._files[kind].ordering

    def poll(self, sources: Collection[Source], timeout: float) -> Iterator[Delivery]:
        for source in sources:
            if batch := next(self._batches[source], None):
                yield Delivery(source, batch, 0)

    def report(self, refusals: Sequence[Refusal]) -> None:
        for (kind, _), offset, verdict, reason in refusals:
            if verdict == "rejected":
                files = self._files[kind]
                files.rejects.add([(files.place_of(offset), reason)])

    def close(self) -> None:
        for batches in self._batches.values():
            batches.close()
        for files in self._files.values():
            files.ordering.close()
        for spool in self.spools.values():
            spool.close()
