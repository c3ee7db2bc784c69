"""What the pipeline says in its logs."""

import logging
import math
from collections.abc import Iterable

from stream_bandit.bandit import Bandit
from stream_bandit.events.records import IMPRESSION, REWARD, Refusal
from stream_bandit.join.joiner import Joiner
from stream_bandit.pipeline.topics.layout import input_partition
from stream_bandit.settings.topics import TopicSettings
from stream_bandit.times import format_duration

NO_REWARDS = "no reward has been seen in %s: every example has the default reward"
_SECONDS_BETWEEN_SAMPLES = 10
_LOGGED_COUNTS = ("rewards", "duplicates", "late_rewards", "orphan_rewards", "rejected", "left_out")
_LOGGED_IF_ANY = ("organic_rewards", "skipped")
log = logging.getLogger(__name__)


class RefusalLog:
    """Logs a sample of each sort of refusal now and then; the dead letters have them all."""

    def __init__(self, topics: TopicSettings) -> None:
        self._topics = topics
        self._logged_at: dict[tuple[str, str], float] = {}

    def note(self, refusals: Iterable[Refusal], now: float) -> None:
        for refusal in refusals:
            sort = refusal.verdict, refusal.source.kind
            if now - self._logged_at.get(sort, -math.inf) >= _SECONDS_BETWEEN_SAMPLES:
                self._logged_at[sort] = now
                origin = input_partition(self._topics, refusal.source)
                place = {
                    "topic": origin.topic,
                    "partition": origin.number,
                    "offset": refusal.offset,
                }
                log.warning(
                    "%s %s at %s offset %d: %s",
                    *(*sort, origin, refusal.offset, refusal.reason),
                    extra={"figures": {"verdict": sort[0], "kind": sort[1]} | place},
                )


def describe_mismatch(joiner: Joiner, impressions: str, rewards: str) -> str:
    if joiner.ledger.attributes:
        return (
            f"none of the {joiner.ledger.counts.rewards:,} rewards in {rewards} matches an "
            f"impression in {impressions} by the fields of join_on and its time: check that those "
            "fields hold the same values in both, and that the window is long enough"
        )
    return (
        f"none of the {joiner.ledger.held.end:,} rewards in {rewards} matches an impression in "
        f"{impressions} by its id and time: check that they belong together, and name other id "
        "fields with --fields impression.id=NAME,reward.id=NAME"
    )


class ProgressLog:
    def __init__(self, topics: TopicSettings, every: float, joiner: Joiner, now: float) -> None:
        self._topics, self._every, self._joiner = topics, every, joiner
        counts = joiner.ledger.counts
        self._at, self._examples, self._late = now, counts.examples, counts.late_rewards

    def tick(self, bandit: Bandit, now: float, *, force: bool = False) -> None:
        if now - self._at < self._every and not force:
            return
        joiner, counts, summary = self._joiner, self._joiner.ledger.counts, bandit.summary()
        rate = (counts.examples - self._examples) / max(now - self._at, 1e-3)
        totals = {
            "pending": joiner.waiting,
            **{name: getattr(counts, name) for name in _LOGGED_COUNTS},
            **{name: total for name in _LOGGED_IF_ANY if (total := getattr(counts, name))},
            "rank_one_updates": summary.rank_one_updates,
            "rebuilds": summary.rebuilds,
        }
        log.info(
            "examples=%d (%.0f/s) %s",
            *(summary.examples, rate, " ".join(f"{name}={n}" for name, n in totals.items())),
            extra={"figures": {"examples": summary.examples, "examples_per_second": rate} | totals},
        )
        impressions, rewards = self._topics.source(IMPRESSION), self._topics.source(REWARD)
        if joiner.never_matched():
            log.warning("holding back: %s", describe_mismatch(joiner, impressions, rewards))
        elif joiner.mismatched:
            log.warning(
                "holding back: the latest rewards in %s match no impression, so impressions "
                "without a reward go to the dead letters until one does",
                rewards,
            )
        elif counts.examples > self._examples and not counts.rewards:
            log.warning(NO_REWARDS, rewards)
        if counts.late_rewards > self._late:
            log.warning(
                "%d more rewards came late; a window of %s would have caught all late ones",
                counts.late_rewards - self._late,
                format_duration(math.ceil(counts.window_needed)),
                extra={
                    "figures": {
                        "late_rewards": counts.late_rewards,
                        "window_needed": counts.window_needed,
                    }
                },
            )
        self._at, self._examples, self._late = now, counts.examples, counts.late_rewards
