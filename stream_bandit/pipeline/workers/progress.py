"""The learner's line of totals, and its warnings about rewards."""

import logging
import math

from stream_bandit.bandit import Bandit
from stream_bandit.events.records import IMPRESSION, REWARD
from stream_bandit.join.joiner import Joiner
from stream_bandit.pipeline.training.unmatched import NO_REWARDS, describe_mismatch
from stream_bandit.settings.topics import TopicSettings
from stream_bandit.times import format_duration

_LOGGED_COUNTS = ("rewards", "duplicates", "late_rewards", "orphan_rewards", "rejected", "left_out")
_LOGGED_IF_ANY = ("organic_rewards", "skipped")
log = logging.getLogger(__name__)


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
