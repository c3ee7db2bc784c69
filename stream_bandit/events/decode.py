"""A run of records from one partition to a batch of events, and the refusals among them."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_128_digest, xxh32_intdigest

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
from stream_bandit.events.parse import ImpressionParser, RewardParser, is_believable
from stream_bandit.events.records import IMPRESSION, Record, Refusal, Source
from stream_bandit.features.batch import ContextBatch
from stream_bandit.ids import IdColumn
from stream_bandit.settings.fields import FieldSettings

_DIGEST = np.dtype([("key", "<u8"), ("check", "<u4"), ("unused", "<u4")])


class Decoded(NamedTuple):
    batch: Batch
    ids: list[bytes]  # one for each row of the batch
    refusals: list[Refusal]


class Decoder:
    """Never raises for a record's content: one that is no valid event becomes a refusal."""

    def __init__(
        self, fields: FieldSettings, *, shared_topic: bool = False, all_details: bool = False
    ) -> None:
        self._impressions = ImpressionParser(fields, all_details=all_details)
        self._rewards = RewardParser(fields)
        self._shared_topic = shared_topic

    def is_impression(self, value: bytes) -> bool:
        return self._impressions.recognises(value)

    def decode(self, source: Source, records: Sequence[Record], span: Span, now: float) -> Decoded:
        is_impression = source.kind == IMPRESSION
        tombstones = [record.offset for record in records if record.value is None]
        if tombstones:
            records = [record for record in records if record.value is not None]
        if self._shared_topic:
            records = [r for r in records if self.is_impression(r.value or b"") == is_impression]
            tombstones = tombstones if is_impression else []
        reasons: dict[int, str] = {}
        decode = self._decode_impressions if is_impression else self._decode_rewards
        ids, columns = decode(records, now, reasons)
        span = replace(span, rejected=sorted(reasons), tombstones=tombstones)
        return Decoded(
            (ImpressionBatch if is_impression else RewardBatch)(span, *columns),
            ids,
            [Refusal(source, offset, "rejected", reasons[offset]) for offset in span.rejected],
        )

    def reject(self, source: Source, record: Record, span: Span, reason: str) -> Decoded:
        """The batch for a span whose one record is refused although it is valid."""
        empty = self.decode(source, [], span, 0).batch
        batch = dataclasses.replace(empty, span=replace(span, rejected=[record.offset]))
        return Decoded(batch, [], [Refusal(source, record.offset, "rejected", reason)])

    def _decode_impressions(
        self, records: Sequence[Record], now: float, reasons: dict[int, str]
    ) -> tuple[list[bytes], tuple[Any, ...]]:
        parser = self._impressions
        ids, places, actions, contexts, events = [], [], [], [], []
        for record in records:
            try:
                event = parser.read(record.value or b"")
                event_id = parser.id(event, record.key)
                stamp, time = parser.times(event, record.timestamp, now)
                action, context = parser.choice(event)
            except InputError as error:
                reasons[record.offset] = str(error)
                continue
            ids.append(event_id)
            places.append((0, 0, stamp, time, record.offset))
            actions.append(action)
            contexts.append(context)
            events.append(event)
        rows, column = _rows(ids, places, IMPRESSION_ROW), IdColumn.of(actions)
        features, invalid = ContextBatch.build(contexts)
        details = parser.details(events, invalid)
        if not invalid:
            return ids, (rows, column, features, details)
        reasons |= {int(rows["offset"][row]): reason for row, reason in invalid.items()}
        valid = np.delete(np.arange(len(rows)), list(invalid))
        columns = (each.take(valid) for each in (column, features, details))
        return [ids[row] for row in valid], (rows[valid], *columns)

    def _decode_rewards(
        self, records: Sequence[Record], now: float, reasons: dict[int, str]
    ) -> tuple[list[bytes], tuple[Any, ...]]:
        """A rejected reward keeps a row, which stops its impression from counting as a zero."""
        parser = self._rewards
        ids, places, stamp = [], [], 0
        for record in records:
            event_id, time, identity = None, None, 0
            try:
                event = parser.read(record.value or b"")
                event_id = parser.id(event, record.key)
                stamp, time = parser.times(event, record.timestamp, now)
                value = parser.value(event)
                if (reward_id := parser.reward_id(event)) is not None:
                    identity = xxh32_intdigest(reward_id) or 1
            except InputError as error:
                reasons[record.offset] = str(error)
                event_id, value = event_id or parser.salvage_id(record), math.nan
                if time is None and is_believable(record.timestamp, now):
                    stamp, time = record.timestamp * 1000, NO_TIME
                elif time is None:
                    time = ANY_TIME  # it takes its neighbour's stamp
            ids.append(event_id)
            places.append((0, 0, stamp, time, record.offset, value, identity))
        return ids, (_rows(ids, places, REWARD_ROW),)


def _rows(ids: list[bytes], places: Sequence[tuple[Any, ...]], dtype: np.dtype[np.void]) -> Rows:
    rows = np.array(places, dtype)
    digests = np.frombuffer(b"".join(map(xxh3_128_digest, ids)), _DIGEST)
    rows["key"], rows["check"] = digests["key"], digests["check"]
    return rows
