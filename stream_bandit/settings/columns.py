"""Which column of a file is what."""

from dataclasses import dataclass
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.declare import Group, Kind, choice, setting


def _parse_text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"is {quote(value)}, expected some text")
    return value.strip()


def _parse_patterns(value: Any) -> tuple[str, ...]:
    given = value if isinstance(value, list | tuple) else [value]
    return tuple(_parse_text(part) for each in given for part in _parse_text(each).split(","))


# The columns that stand for one field of an event.
FIELD_COLUMNS = ("id", "time", "action", "propensity", "reward")
_COLUMN = Kind("COLUMN", _parse_text)
_PATTERNS = Kind("GLOB,GLOB", _parse_patterns, repeatable=True)


@dataclass(frozen=True, kw_only=True)
class ColumnSettings(Group):
    action: str | None = setting(_COLUMN, None, "The column of the action that was shown.")
    reward: str | None = setting(_COLUMN, None, "The column of the reward.")
    propensity: str | None = setting(
        _COLUMN, None, "The column of the probability that the action had, or none."
    )
    time: str | None = setting(_COLUMN, None, "The column of the event's time, or none.")
    id: str | None = setting(_COLUMN, None, "The column of the event's id, or none.")
    candidates: str | None = setting(
        _COLUMN, None, "The column of the actions that could have been shown, or none."
    )
    position: str | None = setting(_COLUMN, None, "The column of the slot on the page, or none.")
    context: tuple[str, ...] | None = setting(
        _PATTERNS, None, "The columns to learn from, or none. Unless given, all the others."
    )
    categories: tuple[str, ...] = setting(
        _PATTERNS, (), "Columns to read as categories though they hold numbers."
    )
    time_format: str | None = setting(
        Kind("FORMAT", _parse_text),
        None,
        "The strptime format of times whose spelling leaves doubt, such as '%d/%m/%Y %H:%M'.",
    )
    format: str | None = setting(
        choice("csv", "jsonl", "parquet", "dsjson", "vw"),
        None,
        "The format of the files. Unless given, their names and first bytes tell.",
    )
