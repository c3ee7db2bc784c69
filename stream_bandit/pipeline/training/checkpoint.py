"""The learner's place in the streams. It travels in each snapshot's manifest."""

from typing import Any

import msgspec

from stream_bandit.errors import InputError, quote
from stream_bandit.events.records import EventKind
from stream_bandit.join.journal import LedgerHead
from stream_bandit.join.lanes import Cursor
from stream_bandit.pipeline.decoding.catalogue import CataloguePlace
from stream_bandit.pipeline.training.seed import Seed
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.snapshot.reader import Snapshot
from stream_bandit.snapshot.records import Manifest
from stream_bandit.telemetry.record import Pulse, Telemetry

FORMAT = 1


class Checkpoint(msgspec.Struct):
    format: int
    meaning: dict[str, Any]
    cursors: dict[EventKind, list[Cursor]]
    ledger: LedgerHead
    journal_start: int
    pending: int
    # Of every learner so far.
    rank_one_updates: int
    rebuilds: int
    seed: Seed | None = None
    catalogue: CataloguePlace | None = None
    telemetry: Telemetry = msgspec.field(default_factory=Telemetry)

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self)


class _Header(msgspec.Struct):
    format: int


def checkpoint_of(snapshot: Snapshot | Manifest) -> Checkpoint:
    try:
        if (found := msgspec.msgpack.decode(snapshot.extra, type=_Header).format) != FORMAT:
            raise ValueError(f"it has format {found}, and this release reads {FORMAT}")
        return msgspec.msgpack.decode(snapshot.extra, type=Checkpoint)
    except ValueError as error:
        raise InputError(f"the snapshot's checkpoint cannot be read: {error}") from None


def with_pulse(manifest: Manifest, pulse: Pulse) -> bytes:
    checkpoint = checkpoint_of(manifest)
    checkpoint.telemetry.pulse = pulse
    return checkpoint.to_bytes()


def counts_of(snapshot: Snapshot | Manifest) -> dict[str, float]:
    checkpoint = checkpoint_of(snapshot)
    counts = msgspec.structs.replace(checkpoint.ledger.counts, pending=checkpoint.pending)
    work = {"rank_one_updates": checkpoint.rank_one_updates, "rebuilds": checkpoint.rebuilds}
    return counts.as_dict() | work


def resumable(
    snapshot: Snapshot | None, settings: PipelineSettings, seed: Seed | None = None
) -> Checkpoint | None:
    """The checkpoint to go on from, if any. Settings that would change its meaning are refused."""
    if snapshot is None:
        return None
    checkpoint = checkpoint_of(snapshot)
    counts, meaning = checkpoint.ledger.counts, settings.meaning()
    changed = [name for name, value in meaning.items() if checkpoint.meaning.get(name) != value]
    # Without a single matched reward, the inputs were wrong and what was learned is worthless.
    wrong_inputs = not counts.matched_rewards and not settings.inputs().keys().isdisjoint(changed)
    worthless = wrong_inputs or not counts.examples
    # A fresh start must not lose a warm start's policy.
    own_policy, policy = (each and each.policy for each in (checkpoint.seed, seed))
    if worthless and (own_policy in (None, policy)) and (changed or own_policy != policy):
        return None
    topics = settings.topics
    elsewhere = (
        f"under another --name, with --impressions-topic {topics.source('impression')} "
        f"--rewards-topic {topics.source('reward')}"
    )
    for name in changed:
        stored, value = checkpoint.meaning.get(name), meaning[name]
        raise InputError(
            f"{topics.name} has learned with {name} {quote(stored)}, not {quote(value)}: keep "
            f"that, or learn the history anew {elsewhere}"
        )
    if policy not in (None, own_policy):
        raise InputError(
            f"{topics.name} already has a policy, which did not start from "
            f"{settings.run.warm_start}: leave out --warm-start to go on with it, or start the "
            f"new one {elsewhere}. To rebuild without a bad stretch, make the new one with "
            "replay --skip FROM/TO"
        )
    return checkpoint
