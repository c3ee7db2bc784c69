"""Refused records in the logs."""

import logging
import math
from collections.abc import Iterable

from stream_bandit.events.records import Refusal
from stream_bandit.pipeline.topics.layout import input_partition
from stream_bandit.settings.topics import TopicSettings

_SECONDS_BETWEEN_SAMPLES = 10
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
