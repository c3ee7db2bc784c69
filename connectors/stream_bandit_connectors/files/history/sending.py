"""Writing files to the input topics so that a running learner joins them rightly."""

from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError
from stream_bandit.events.batches import MICROSECONDS, REWARD_ROW, microseconds
from stream_bandit.events.encode import encode_event
from stream_bandit.events.records import IMPRESSION, KINDS, REWARD, EventKind, Refusal, Source
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.join.ledger import REASONS, Ledger
from stream_bandit.join.matching import Outcome
from stream_bandit.pipeline.broker import Broker, Outgoing, Producer
from stream_bandit.pipeline.decoding.catalogue import item_record, read_catalogue_topic
from stream_bandit.pipeline.topics.layout import (
    prepare_catalogue,
    prepare_inputs,
)
from stream_bandit.pipeline.topics.retention import require_retention
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.fields import renamed
from stream_bandit.settings.period import PeriodSettings
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.stretches import within
from stream_bandit_connectors.files import Log, log_events
from stream_bandit_connectors.files.history.files import FileHistory
from stream_bandit_connectors.files.history.spool import Spool
from stream_bandit_connectors.files.inputs import Where

_RECORDS_BETWEEN_WAITS = 5_000
_BYTES_BETWEEN_WAITS = 5_000_000
_BACKDATED_SECONDS = 60


class Sent(NamedTuple):
    impressions: int
    rewards: int
    pending: int
    rejected: int
    left_out: int


class _Events(NamedTuple):
    valid: dict[EventKind, NDArray[np.bool_]]
    keys: dict[EventKind, NDArray[np.uint64]]
    rejected: int


class _Outbox(NamedTuple):
    spool: Spool
    wanted: NDArray[np.bool_]


def send_events(
    broker: Broker,
    settings: PipelineSettings,
    impressions: Where,
    rewards: Where,
    columns: ColumnSettings,
    now: float,
    period: PeriodSettings | None = None,
) -> Sent:
    """Send the valid events of two files, but for the impressions that are not yet due."""
    period = period or PeriodSettings()
    with closing(
        FileHistory(impressions, rewards, columns, settings.fields, now, keep_json=True)
    ) as history:
        read = _linked_events if settings.fields.join_on else _valid_events
        valid, keys, rejected = read(history, settings)
        stamps = history.spools[IMPRESSION].stamps
        last_due = microseconds(history.clock if period.until is None else period.until)
        due = stamps <= last_due - microseconds(settings.due_age)
        left_out = valid[IMPRESSION] & within(period.skipped, stamps // 1000)
        rewarded = valid[REWARD]
        if settings.fields.join_on:
            chains = _chains(keys[IMPRESSION], stamps, microseconds(settings.join.wait))
            left_out = valid[IMPRESSION] & np.isin(chains, chains[left_out])
            due = ~np.isin(chains, chains[~due])
        else:
            others = keys[IMPRESSION][valid[IMPRESSION] & ~left_out]
            rewarded &= ~np.isin(keys[REWARD], np.setdiff1d(keys[IMPRESSION][left_out], others))
        taken = valid[IMPRESSION] & ~left_out
        wanted = {IMPRESSION: taken & due, REWARD: rewarded}
        _write(broker, settings, [_Outbox(history.spools[k], wanted[k]) for k in KINDS], now)
    return Sent(
        int(wanted[IMPRESSION].sum()),
        int(wanted[REWARD].sum()),
        pending=int((taken & ~due).sum()),
        rejected=rejected,
        left_out=int(left_out.sum()),
    )


def send_log(
    broker: Broker,
    settings: PipelineSettings,
    log: Log,
    now: float,
    period: PeriodSettings | None = None,
) -> Sent:
    """Send every valid row of a joined log as an impression and its reward."""
    if settings.fields.join_on:
        raise InputError(f"{log.name} is already joined, so send it without join_on")
    # Its rewards are final, so a row without a time need not wait for its window.
    already_due = microseconds(now - settings.due_age - _BACKDATED_SECONDS)
    spools = [Spool(log.inputs, kind, settings.fields, now) for kind in KINDS]
    names = [settings.fields.names(kind) for kind in KINDS]
    outside = (period or PeriodSettings()).outside
    with closing(spools[0]), closing(spools[1]):
        for events in log_events(log):
            if outside and "time" not in events[0]:
                raise InputError(f"{log.name} has a row with no time for since, until or skip")
            for spool, event, name_of in zip(spools, events, names, strict=True):
                spool.add(encode_event(renamed(event, name_of)), already_due)
        for spool in spools:
            spool.sort()
        wanted = ~within(outside, spools[0].stamps // 1000)
        _write(broker, settings, [_Outbox(spool, wanted) for spool in spools], now)
    sent = int(wanted.sum())
    return Sent(sent, sent, 0, log.rejected, len(wanted) - sent)


def send_catalogue(
    broker: Broker, settings: PipelineSettings, catalogue: Catalogue, *, prune: bool = False
) -> dict[str, int]:
    """Write the items that differ from the topic's. With `prune`, remove those that it lacks."""
    topics = settings.topics
    prepare_catalogue(broker, topics)
    old = read_catalogue_topic(broker, topics, schemas=settings.schemas) or Catalogue()
    changed = [item for item in catalogue.changed_since(old) if prune or item in catalogue]
    with closing(broker.producer([topics.catalogue])) as producer:
        send_acknowledged(producer, (item_record(topics, catalogue, item) for item in changed))
    written = sum(item in catalogue for item in changed)
    removed = len(changed) - written
    return {"items": len(catalogue), "items_written": written, "items_removed": removed}


def _linked_events(history: FileHistory, settings: PipelineSettings) -> _Events:
    """Only the learner can tell whose a rejected reward was, so those are sent too."""
    valid = {kind: np.zeros(len(history.spools[kind]), bool) for kind in KINDS}
    links, rejected = np.zeros(len(valid[IMPRESSION]), np.uint64), 0
    for kind in KINDS:
        for batch in history.batches(kind):
            rows, rejected = batch.rows, rejected + len(batch.span.rejected)
            valid[kind][rows["offset"]] = True
            if kind == IMPRESSION:
                links[rows["offset"]] = rows["link"]
    return _Events(valid, {IMPRESSION: links}, rejected)


def _chains(links: NDArray[np.uint64], stamps: NDArray[np.int64], wait: int) -> NDArray[np.int64]:
    """Number the runs of impressions that vie for rewards. One sent alone would take another's."""
    order = np.argsort(links, kind="stable")
    starts, chains = np.ones(len(order), bool), np.empty(len(order), np.int64)
    starts[1:] = (np.diff(links[order]) != 0) | (np.diff(stamps[order]) > wait)
    chains[order] = np.cumsum(starts)
    return chains


def _valid_events(history: FileHistory, settings: PipelineSettings) -> _Events:
    """Sent without its rejected reward, an impression would be a false zero."""
    valid = {kind: np.zeros(len(history.spools[kind]), bool) for kind in KINDS}
    batches = [batch.rows for batch in history.batches(REWARD)]
    rewards = np.concatenate([np.empty(0, REWARD_ROW), *batches])
    keys = {kind: np.zeros(len(mask), np.uint64) for kind, mask in valid.items()}
    keys[REWARD][rewards["offset"]] = rewards["key"]
    rejected = np.isnan(rewards["value"])
    valid[REWARD][rewards["offset"][~rejected]] = True
    doubtful, ledger = rewards["key"][rejected], Ledger(settings.join, 0)
    ledger.hold(rewards[np.isin(rewards["key"], doubtful)], 0, 0)
    count = int(rejected.sum())
    for batch in history.batches(IMPRESSION):
        rows, count = batch.rows, count + len(batch.span.rejected)
        valid[IMPRESSION][rows["offset"]] = True
        keys[IMPRESSION][rows["offset"]] = rows["key"]
        if len(rows := rows[np.isin(rows["key"], doubtful)]):
            spoiled = rows["offset"][ledger.close(rows).outcomes == Outcome.SPOILED]
            valid[IMPRESSION][spoiled], count = False, count + len(spoiled)
            source, reason = Source(IMPRESSION, 0), REASONS[Outcome.SPOILED]
            history.report([Refusal(source, at, "rejected", reason) for at in spoiled.tolist()])
    return _Events(valid, keys, count)


def _write(broker: Broker, settings: PipelineSettings, outboxes: list[_Outbox], now: float) -> None:
    impressions, rewards = outboxes
    prepare_inputs(broker, settings.topics)
    for spool, wanted in outboxes:
        oldest = spool.stamps.min(where=wanted, initial=microseconds(now)) / MICROSECONDS
        age = max(now - oldest, settings.due_age)
        require_retention(
            broker, settings.topics.source(spool.kind), age, "before they are learned"
        )
    with closing(broker.producer([settings.topics.source(k) for k in KINDS])) as producer:
        rewards_sent, count = 0, len(impressions.spool)
        for first in range(0, count, _RECORDS_BETWEEN_WAITS):
            end = min(first + _RECORDS_BETWEEN_WAITS, count)
            # These impressions are due at once, so their rewards must be there before them.
            reach = impressions.spool.stamps[end - 1] + microseconds(settings.join.wait)
            needed = int(np.searchsorted(rewards.spool.stamps, reach, side="right"))
            _write_range(producer, settings, rewards, rewards_sent, needed)
            _write_range(producer, settings, impressions, first, end)
            rewards_sent = needed
        _write_range(producer, settings, rewards, rewards_sent, len(rewards.spool))


def _write_range(
    producer: Producer, settings: PipelineSettings, outbox: _Outbox, first: int, end: int
) -> None:
    spool, topic = outbox.spool, settings.topics.source(outbox.spool.kind)
    keyed = not settings.fields.join_on
    records = (
        Outgoing(
            topic,
            record.value,
            spool.parser.id(spool.parser.read(record.value or b""), None) if keyed else None,
            timestamp=int(spool.stamps[record.offset]) // 1000,
        )
        for record in spool.read(first, end)
        if outbox.wanted[record.offset]
    )
    send_acknowledged(producer, records)


def send_acknowledged(producer: Producer, records: Iterable[Outgoing]) -> None:
    """Return once Kafka has them all, without ever queueing many."""
    queued = 0
    for record in records:
        producer.send(record)
        queued += len(record.value or b"") + _BYTES_BETWEEN_WAITS // _RECORDS_BETWEEN_WAITS
        if queued >= 2 * _BYTES_BETWEEN_WAITS:
            producer.flush()
            queued = 0
    producer.flush()
