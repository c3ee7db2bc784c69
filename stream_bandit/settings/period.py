"""Which part of a history to take."""

from dataclasses import dataclass
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.declare import Group, Kind, setting
from stream_bandit.stretches import END_OF_TIME, Stretch
from stream_bandit.times import format_time, parse_time


def _stretch(start: float, end: float | None) -> Stretch:
    return Stretch(round(start * 1000), END_OF_TIME if end is None else round(end * 1000))


def _parse_stretch(value: Any) -> Stretch:
    if isinstance(value, Stretch):
        return value
    edges = value.split("/") if isinstance(value, str) else value
    if not isinstance(edges, list | tuple) or len(edges) != 2:
        raise InputError(f"is {quote(value)}, expected FROM/TO, as in 2026-03-01/2026-03-02T12:00")
    stretch = _stretch(*map(parse_time, edges))
    if stretch.start >= stretch.end:
        raise InputError(f"is {quote(value)}, which is empty: FROM must be before TO")
    return stretch


def _parse_stretches(value: Any) -> tuple[Stretch, ...]:
    given = value if isinstance(value, list | tuple) else [value]
    parts = (each.split(",") if isinstance(each, str) else [each] for each in given)
    return tuple(_parse_stretch(part) for each in parts for part in each)


_TIME = Kind("TIME", parse_time)


@dataclass(frozen=True, kw_only=True)
class PeriodSettings(Group):
    since: float | None = setting(
        _TIME, None, "Leave out impressions before this time: ISO 8601, or Unix time."
    )
    until: float | None = setting(
        _TIME, None, "Stop at this time. In a replay of events, the clock stops here."
    )
    skip: tuple[Stretch, ...] = setting(
        Kind("FROM/TO", _parse_stretches, repeatable=True),
        (),
        "Leave out the impressions from one time up to another.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.since is not None and self.until is not None and self.since >= self.until:
            since, until = format_time(self.since), format_time(self.until)
            raise InputError(f"since is {since}, which is not before until, {until}")

    @property
    def skipped(self) -> tuple[Stretch, ...]:
        """What is left out for good, also after a warm start."""
        return (*([_stretch(0, self.since)] if self.since else []), *self.skip)

    @property
    def outside(self) -> tuple[Stretch, ...]:
        """What a joined log leaves out."""
        return (*self.skipped, *([] if self.until is None else [_stretch(self.until, None)]))
