"""What a command writes: results on stdout, logs and errors on stderr."""

import json
import logging
import math
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from stream_bandit.settings.monitoring import LogSettings

_WIDTH_WHEN_PIPED = 10_000
# These hold versions, which are typed into other commands, so their digits are not grouped.
_VERSIONS = {"version", "served", "newest", "pinned", "held", "shadow_version", "live_version"}


def printable(text: str) -> str:
    r"""Spell out control characters, so that a user's text cannot drive the terminal.

    >>> print(printable("boots\x1b[2J"))
    boots\x1b[2J
    """
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def print_result(values: Mapping[str, Any], as_json: bool) -> None:
    """Print one JSON object, or a table of names and values."""
    if as_json:
        print(json.dumps(_strict(values), allow_nan=False))
    else:
        versions = {name: str(values[name]) for name in _VERSIONS if values.get(name) is not None}
        print_table([(n.replace("_", " "), value) for n, value in {**values, **versions}.items()])


def print_table(rows: Sequence[Sequence[Any]], header: Sequence[str] = ()) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=bool(header))
    for index, column in enumerate(zip(*rows, strict=True)):
        numeric = all(isinstance(value, int | float) for value in column)
        title = header[index].replace("_", " ") if header else ""
        table.add_column(title, justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(_readable(value))) for value in row))
    console = Console(width=None if sys.stdout.isatty() else _WIDTH_WHEN_PIPED)
    with console.capture() as captured:
        console.print(table)
    for line in captured.get().splitlines():
        print(line.rstrip())


def print_error(message: str) -> None:
    logging.getLogger("stream_bandit").error("%s", message)


def log_to_stderr(settings: LogSettings | None = None) -> None:
    """A record's figures, given as `extra={"figures": {...}}`, become fields of its JSON."""
    handler = logging.StreamHandler()
    as_json = settings and settings.log_format == "json"
    handler.setFormatter(_JsonFormatter() if as_json else _Formatter())
    for package in ("stream_bandit", "stream_bandit_connectors"):
        logger = logging.getLogger(package)
        logger.handlers = [handler]
        logger.setLevel(logging.INFO)


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        return level + printable(record.message)


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        figures = _strict(getattr(record, "figures", {}))
        return json.dumps(fields | {k: v for k, v in figures.items() if k not in fields})


def _readable(value: Any) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return (
                f"{value:,.2f}".removesuffix(".00") if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
            )
        case Mapping():
            return ", ".join(f"{key} {_readable(each)}" for key, each in value.items()) or "none"
        case list() | tuple():
            return ", ".join(map(_readable, value)) or "none"
    return "none" if value is None else str(value)


def _strict(value: Any) -> Any:
    """JSON has no infinity and no NaN: they become null."""
    match value:
        case Mapping():
            return {key: _strict(each) for key, each in value.items()}
        case list() | tuple():
            return [_strict(each) for each in value]
        case float() if not math.isfinite(value):
            return None
    return _strict(value.tolist()) if hasattr(value, "tolist") else value
