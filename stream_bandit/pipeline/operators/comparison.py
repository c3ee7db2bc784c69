"""A shadow against the live learner: a past version of each, on the impressions since."""

from dataclasses import replace
from typing import NamedTuple

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError
from stream_bandit.evaluation.contest import Contest, contest
from stream_bandit.features.joined import Joined
from stream_bandit.pipeline.broker import Broker
from stream_bandit.pipeline.operators.control import Actions
from stream_bandit.pipeline.topics.snapshots import read_newest
from stream_bandit.pipeline.topics.versions import Kept, find_version, kept_versions
from stream_bandit.pipeline.training.checkpoint import checkpoint_of
from stream_bandit.pipeline.training.logs import TopicLog
from stream_bandit.settings.join import JoinSettings
from stream_bandit.settings.period import PeriodSettings
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.settings.schemas import SchemaSettings
from stream_bandit.settings.topics import TopicSettings

_MOST_ROWS = 500_000


class Comparison(NamedTuple):
    shadow_version: int
    live_version: int
    since: float  # neither has learned an impression from this time on
    contest: Contest  # the shadow is the challenger


def compare(
    broker: Broker,
    topics: TopicSettings,
    shadow: str,
    actions: Actions,
    over: float,
    now: float,
    schemas: SchemaSettings,
) -> Comparison:
    learners = replace(topics, shadow=shadow), topics
    histories = [_history(broker, each) for each in learners]
    # A young learner gets half of its life to learn in.
    cut = max(now - over, (max(each[0].published_at for each in histories) + now) / 2)
    chosen = [
        ([each for each in kept if each.published_at <= cut] or kept[:1])[-1] for kept in histories
    ]
    pair = [_load(broker, *each, actions) for each in zip(learners, chosen, strict=True)]
    since = max(
        (period.end / 1000 for each in pair if (period := each.provenance.period)), default=0
    )
    settings = replace(_joined_as_live(broker, topics), schemas=schemas)
    log = TopicLog(broker, settings, PeriodSettings(since=since), now)
    return Comparison(chosen[0].version, chosen[1].version, since, contest(_first_rows(log), *pair))


def _history(broker: Broker, learner: TopicSettings) -> list[Kept]:
    if not (kept := kept_versions(broker, learner)):
        raise InputError(f"{learner.history} holds no version: is that learner running?")
    return kept


def _load(broker: Broker, learner: TopicSettings, kept: Kept, actions: Actions) -> Bandit:
    if (snapshot := find_version(broker, learner.history, kept.version, kept.offset)) is None:
        raise InputError(f"version {kept.version} has just expired: compare over less time")
    actions.apply(bandit := snapshot.bandit())
    return bandit


def _joined_as_live(broker: Broker, topics: TopicSettings) -> PipelineSettings:
    """Both are judged by the rewards as the live learner joins them."""
    snapshot = read_newest(broker, topics)
    meaning, usual = checkpoint_of(snapshot).meaning, PipelineSettings.of(name=topics.name)
    own = {name: meaning[name] for name in usual.inputs() | usual.join.meaning() if meaning[name]}
    # The checkpoint does not hold the grace, but the delay is at least that beyond the window.
    spare = float(snapshot.index.settings["delay"]) - JoinSettings.pick(own).window
    return PipelineSettings.of(name=topics.name, grace=min(max(spare, 0), usual.join.grace), **own)


def _first_rows(log: TopicLog) -> list[Joined]:
    blocks, rows = [], 0
    try:
        for block in log:
            blocks.append(block)
            if (rows := rows + len(block)) >= _MOST_ROWS:
                break
    except InputError:
        if rows or log.rejected or not log.left_out:
            raise
        raise InputError(
            f"no impression in {log.name} has closed since the two versions learned their last; "
            "compare again after more traffic"
        ) from None
    return blocks
