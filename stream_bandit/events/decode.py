"""A run of records from one partition to a batch of events, and the refusals among them."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from stream_bandit.errors import InputError
from stream_bandit.events.batches import (
    ANY_TIME,
    IMPRESSION_ROW,
    NO_TIME,
    REWARD_ROW,
    Batch,
    ImpressionBatch,
    RewardBatch,
    Rows,
    Span,
)
from stream_bandit.events.columnar import Events, Run, is_columnar
from stream_bandit.events.columns import RecordColumns
from stream_bandit.events.hashing import hashes
from stream_bandit.events.lines import Lines
from stream_bandit.events.parse import ImpressionParser, is_believable
from stream_bandit.events.records import IMPRESSION, KINDS, Record, Refusal, Source
from stream_bandit.events.rewards import reward_parser
from stream_bandit.events.sorting import Sorter
from stream_bandit.features.batch import ContextBatch
from stream_bandit.ids import IdColumn
from stream_bandit.settings.fields import FieldSettings

_HASHED = ("key", "check", "link", "link_check")
_NO_SPAN = Span(0, 0)
# Fewer records are decoded sooner one by one.
SHORTEST_RUN = 100


class Decoded(NamedTuple):
    batch: Batch
    ids: Sequence[bytes]  # one for each row of the batch
    refusals: list[Refusal]


class Decoder:
    """Never raises for a record's content: one that is no valid event becomes a refusal."""

    def __init__(
        self,
        fields: FieldSettings,
        *,
        shared_topic: bool = False,
        all_details: bool = False,
        candidates: bool = False,
    ) -> None:
        """`candidates` asks for their ids, without the rest of `all_details`."""
        self._impressions = ImpressionParser(fields, all_details=all_details, candidates=candidates)
        self._rewards = reward_parser(fields)
        self._sorter, self._shared_topic = Sorter(fields), shared_topic
        self._is_linked = bool(fields.join_on)
        self._fields = fields
        self._is_columnar = {kind: is_columnar(kind, fields) for kind in KINDS}

    def is_impression(self, value: bytes) -> bool:
        return self._impressions.recognises(value)

    def decode(self, source: Source, records: Sequence[Record], span: Span, now: float) -> Decoded:
        is_impression = source.kind == IMPRESSION
        tombstones = _tombstones(records)
        if tombstones:
            records = [record for record in records if record.value is not None]
        if self._shared_topic and not is_impression:
            tombstones = []
        records, skipped = self._sorter.select(source.kind, records, shared=self._shared_topic)
        reasons: dict[int, str] = {}
        ids: Sequence[bytes]
        batch: Batch
        is_run = len(records) >= SHORTEST_RUN and self._is_columnar[source.kind]
        run = Run(records, source.kind, self._fields, now) if is_run else None
        if is_impression:
            ids, batch = self._impressions_of(run, records, source.partition, now, reasons)
        elif run and len((events := run.rewards()).places) == len(records):
            ids, batch = events.ids, RewardBatch(_NO_SPAN, rows_of(events, REWARD_ROW))
        else:
            ids, batch = self._decode_rewards(records, now, reasons, skipped)
        span = replace(
            span, rejected=sorted(reasons), tombstones=tombstones, skipped=sorted(skipped)
        )
        return Decoded(
            dataclasses.replace(batch, span=span),
            ids,
            [Refusal(source, offset, "rejected", reasons[offset]) for offset in span.rejected],
        )

    def reject(self, source: Source, record: Record, span: Span, reason: str) -> Decoded:
        """The batch for a span whose one record is refused although it is valid."""
        empty = self.decode(source, [], span, 0).batch
        batch = dataclasses.replace(empty, span=replace(span, rejected=[record.offset]))
        return Decoded(batch, [], [Refusal(source, record.offset, "rejected", reason)])

    def _impressions_of(
        self,
        run: Run | None,
        records: Sequence[Record],
        partition: int,
        now: float,
        reasons: dict[int, str],
    ) -> tuple[Sequence[bytes], ImpressionBatch]:
        if run is None:
            return self._decode_impressions(records, partition, now, reasons)
        events, actions, contexts, details = run.impressions(self._impressions)
        rows = rows_of(events, IMPRESSION_ROW)
        batch = ImpressionBatch(_NO_SPAN, rows, actions, contexts, details)
        if len(rows) == len(records):
            return events.ids, batch
        left = [records[row] for row in np.delete(np.arange(len(records)), events.places).tolist()]
        ids, others = self._decode_impressions(left, partition, now, reasons)
        batch = ImpressionBatch.concat(_NO_SPAN, [batch, others])
        order = np.argsort(batch.rows["offset"], kind="stable")
        return events.ids.extended(ids).take(order), batch.take(order)

    def _decode_impressions(
        self, records: Sequence[Record], partition: int, now: float, reasons: dict[int, str]
    ) -> tuple[list[bytes], ImpressionBatch]:
        parser, is_linked = self._impressions, self._is_linked
        ids, places, actions, contexts, events, links = [], [], [], [], [], []
        for record in records:
            try:
                event = parser.read(record.value or b"")
                if is_linked:
                    event_id = parser.optional_id(event, record, partition)
                else:
                    event_id = parser.id(event, record.key)
                stamp, time = parser.times(event, record.timestamp, now)
                action, context = parser.choice(event)
                if is_linked:
                    links.append(parser.link(event))
            except InputError as error:
                reasons[record.offset] = str(error)
                continue
            ids.append(event_id)
            places.append((stamp, time, record.offset))
            actions.append(action)
            contexts.append(context)
            events.append(event)
        rows, column = _rows(ids, places, IMPRESSION_ROW), IdColumn.of(actions)
        if is_linked:
            rows["link"], rows["link_check"] = hashes(links)
        features, invalid = ContextBatch.build(contexts)
        batch = ImpressionBatch(_NO_SPAN, rows, column, features, parser.details(events, invalid))
        if not invalid:
            return ids, batch
        reasons |= {int(rows["offset"][row]): reason for row, reason in invalid.items()}
        valid = np.delete(np.arange(len(rows)), list(invalid))
        return [ids[row] for row in valid], batch.take(valid)

    def _decode_rewards(
        self, records: Sequence[Record], now: float, reasons: dict[int, str], skipped: list[int]
    ) -> tuple[list[bytes], RewardBatch]:
        """A rejected reward keeps a row, which stops its impression from counting as a zero."""
        parser = self._rewards
        ids, places, stamp = [], [], 0
        for record in records:
            event = time = None
            try:
                event = parser.read(record.value or b"")
                stamp, time = parser.times(event, record.timestamp, now)
                rewards = parser.rewards(event, record, time)
                if not rewards:
                    skipped.append(record.offset)
            except InputError as error:
                reasons[record.offset] = str(error)
                rewards = [(each, math.nan, 0) for each in parser.doubtful(event, record)]
                if time is None and is_believable(record.timestamp, now):
                    stamp, time = record.timestamp * 1000, NO_TIME
                elif time is None:
                    time = ANY_TIME  # it takes its neighbour's stamp
            for key, value, identity in rewards:
                ids.append(key)
                places.append((stamp, time, record.offset, value, identity))
        return ids, RewardBatch(_NO_SPAN, _rows(ids, places, REWARD_ROW))


def _tombstones(records: Sequence[Record]) -> list[int]:
    if isinstance(records, Lines) or (isinstance(records, RecordColumns) and all(records.values)):
        return []
    return [record.offset for record in records if record.value is None]


def rows_of(events: Events, dtype: np.dtype[np.void]) -> Rows:
    rows = np.zeros(len(events.ids), dtype)
    for name, column in events.columns.items():
        rows[name] = column
    rows["key"], rows["check"] = hashes(events.ids)
    return rows


def _rows(ids: list[bytes], places: Sequence[tuple[Any, ...]], dtype: np.dtype[np.void]) -> Rows:
    rows = np.zeros(len(ids), dtype)
    unhashed = rows[[name for name in dtype.names or () if name not in _HASHED]]
    unhashed[:] = np.array(places, unhashed.dtype)
    rows["key"], rows["check"] = hashes(ids)
    return rows
