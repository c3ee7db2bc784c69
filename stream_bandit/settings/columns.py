"""Which column of a file is what."""

from dataclasses import dataclass, replace
from typing import Any, Self

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.declare import Group, Kind, choice, setting


def _parse_text(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"is {quote(value)}, expected some text")
    return value.strip()


def _parse_patterns(value: Any) -> tuple[str, ...]:
    given = value if isinstance(value, list | tuple) else [value]
    return tuple(_parse_text(part) for each in given for part in _parse_text(each).split(","))


def _parse_families(value: Any) -> tuple[str, ...]:
    for pattern in (patterns := _parse_patterns(value)):
        if pattern not in ("auto", "none") and not (
            pattern.count("*") == 1 and pattern.strip("*_-.: ")
        ):
            raise InputError(
                f"has {quote(pattern)}, expected a name with one * for the item's id, auto or none"
            )
    return patterns


# The columns that stand for one field of an event.
FIELD_COLUMNS = (
    "id", "time", "action", "propensity", "reward", "candidates", "page", "shelf", "row",
    "position", "action_features",
)  # fmt: skip
COLUMN = Kind("COLUMN", _parse_text)
PATTERNS = Kind("GLOB,GLOB", _parse_patterns, repeatable=True)


@dataclass(frozen=True, kw_only=True)
class ColumnSettings(Group):
    action: str | None = setting(COLUMN, None, "The column of the action that was shown.")
    reward: str | None = setting(COLUMN, None, "The column of the reward.")
    propensity: str | None = setting(
        COLUMN, None, "The column of the probability that the action had, or none."
    )
    time: str | None = setting(COLUMN, None, "The column of the event's time, or none.")
    id: str | None = setting(COLUMN, None, "The column of the event's id, or none.")
    candidates: str | None = setting(
        COLUMN, None, "The column of the actions that could have been shown, or none."
    )
    position: str | None = setting(
        COLUMN, None, "The column of the place within a list or shelf, or none."
    )
    row: str | None = setting(COLUMN, None, "The column of the shelf's row on the page, or none.")
    shelf: str | None = setting(COLUMN, None, "The column of the shelf's id, or none.")
    page: str | None = setting(
        COLUMN, None, "The column of the id that a page's slots share, or none."
    )
    action_features: str | None = setting(
        COLUMN, None, "The column of the shown item's features, as an object, or none."
    )
    item_columns: tuple[str, ...] | None = setting(
        Kind("NAME_*|auto|none", _parse_families, repeatable=True),
        None,
        "Columns that each describe one item, with * for its id. "
        "Unless given, auto with a catalogue or the model fm, and otherwise none.",
    )
    context: tuple[str, ...] | None = setting(
        PATTERNS, None, "The columns to learn from, or none. Unless given, all the others."
    )
    categories: tuple[str, ...] = setting(
        PATTERNS, (), "Columns to read as categories though they hold numbers."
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

    def for_model(self, model: str, *, stocked: bool) -> Self:
        """Look for item columns where the features of items are in use, unless told."""
        wanted = self.item_columns is None and (stocked or model == "fm")
        return replace(self, item_columns=("auto",)) if wanted else self
