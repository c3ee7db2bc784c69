"""What a reward event is worth, and what tells it from its copies."""

import math
from collections import Counter
from itertools import islice
from typing import Any

from xxhash import xxh32_intdigest

from stream_bandit.errors import InputError, quote
from stream_bandit.events.batches import NO_TIME
from stream_bandit.events.links import MAX_LINES, MissingFieldError, link_of, no_link, salvage_links
from stream_bandit.events.parse import EventParser
from stream_bandit.events.paths import ABSENT, Line, find, lines
from stream_bandit.events.records import REWARD, Record
from stream_bandit.events.sorting import type_name
from stream_bandit.ids import check_id
from stream_bandit.settings.event_types import Worth
from stream_bandit.settings.fields import FieldSettings

# The id or link that it joins by, its value and its identity.
Reward = tuple[bytes, float, int]


def reward_parser(fields: FieldSettings) -> RewardParser:
    general = fields.event_types or fields.join_on
    return GeneralRewardParser(fields) if general else RewardParser(REWARD, fields)


class RewardParser(EventParser):
    """An event is one reward, for the impression with its id."""

    def rewards(self, event: Any, record: Record, time: int) -> list[Reward]:
        event_id, name = self.id(event, record.key), self._names["reward"]
        value = 1.0 if event.reward is ABSENT and name == "reward" else _number(event.reward, name)
        if event.reward_id is ABSENT or event.reward_id is None:
            return [(event_id, value, 0)]
        return [(event_id, value, _identity(self._reward_id(event.reward_id)))]

    def doubtful(self, event: Any, record: Record) -> list[bytes]:
        """What a rejected record would have joined by. `event` is None if it does not parse."""
        try:
            return self.salvage_ids(record) if event is None else [self.id(event, record.key)]
        except InputError:
            return self.salvage_ids(record)

    def _reward_id(self, value: Any) -> str:
        return str(check_id(value, self._names["reward_id"]))


class GeneralRewardParser(RewardParser):
    """An event's type says what it is worth, and under `join_on` each line is a reward."""

    def __init__(self, fields: FieldSettings) -> None:
        self._worths, self._type_field = fields.worths, fields.type_field
        self._joined = fields.joined_paths(REWARD)
        super().__init__(REWARD, fields, fields.read_paths(REWARD))

    def rewards(self, event: Any, record: Record, time: int) -> list[Reward]:
        document = event.document
        name, worth = self._worth(event)
        rewards: list[Reward] = []
        # Links recur, so without a time only its stamp tells a reward from the next one.
        moment = record.timestamp if self._joined and time == NO_TIME else time
        counts: Counter[tuple[bytes, str]] = Counter()
        for line in self._lines(document, worth.paths):
            key = self._link(document, line, record) if self._joined else self.id(event, record.key)
            value = worth.factor
            for path in worth.paths:
                value *= _number(find(document, path, line), path)
            if not math.isfinite(value):
                raise InputError(f"{' * '.join(worth.paths)} is past the largest number")
            given = find(document, self._names["reward_id"], line)
            is_named = given is not ABSENT and given is not None
            mark = repr(self._reward_id(given) if is_named else (moment, value))
            # A refund may repeat its order's reward_id, and an order may have two equal lines.
            count = counts[key, mark] = counts[key, mark] + 1
            is_plain = name is None and count == 1 and not is_named
            rewards.append((key, value, 0 if is_plain else _identity(f"{name!r} {mark} {count}")))
        return rewards

    def doubtful(self, event: Any, record: Record) -> list[bytes]:
        if not self._joined:
            return super().doubtful(event, record)
        try:
            found = [] if event is None else self._lines(event.document, ())
            links = [self._link(event.document, line, record) for line in found]
        except InputError:
            links = []
        return links or salvage_links(record, self._joined)

    def _worth(self, event: Any) -> tuple[str | None, Worth]:
        field = self._names["reward"]
        if not self._worths:
            is_bare = field == "reward" and event.reward is ABSENT
            return None, Worth(1.0, () if is_bare else (field,))
        found = find(event.document, self._type_field)
        if (name := type_name(found)) is not None:
            return name, self._worths[name]
        if found is ABSENT and field == "reward" and event.reward is not ABSENT:
            return None, Worth(1.0, (field,))  # as our own client writes it
        what = "missing" if found is ABSENT else f"{quote(found)}, expected a string or an integer"
        raise InputError(f"{self._type_field} is {what}")

    def _lines(self, document: dict[str, Any], valued: tuple[str, ...]) -> list[Line]:
        if not self._joined:
            return [{}]
        found = list(islice(lines(document, [*self._joined, *valued], {}), MAX_LINES + 1))
        if len(found) > MAX_LINES:
            raise InputError(f"it has more lines than the limit of {MAX_LINES:,}")
        return found

    def _link(self, document: dict[str, Any], line: Line, record: Record) -> bytes:
        try:
            return link_of(document, self._joined, line)
        except MissingFieldError:
            return no_link(record.timestamp, record.offset)


def _number(value: Any, name: str) -> float:
    try:
        if isinstance(value, float | int) and math.isfinite(value):
            return float(value)
    except OverflowError:
        pass
    if value is ABSENT:
        raise InputError(f"{name} is missing")
    raise InputError(f"{name} is {quote(value)}, expected a finite number")


def _identity(text: str) -> int:
    return xxh32_intdigest(text.encode()) or 1
