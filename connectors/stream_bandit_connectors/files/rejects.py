"""The account of a file's invalid rows."""

import logging
from collections.abc import Iterable
from pathlib import Path

from stream_bandit.errors import InputError
from stream_bandit_connectors.files.source import format_of

logger = logging.getLogger(__name__)

MOST_REPORTED = 20


class Rejects:
    """Reports the first invalid rows with their lines, and counts them all."""

    def __init__(self, path: str | Path) -> None:
        self.count = 0
        self._path = Path(path)
        self._unit = "row" if format_of(self._path) == "parquet" else "line"
        self._first = ""

    def add(self, rejected: Iterable[tuple[int, str]]) -> None:
        for line, reason in rejected:
            self.count += 1
            if self.count <= MOST_REPORTED:
                message = f"{self._unit} {line}: {reason}"
                self._first = self._first or message
                logger.warning("%s %s", self._path, message)

    def finish(self, valid: int) -> None:
        """Refuse a file that has no rows, or more invalid ones than valid ones."""
        if self.count > valid:
            raise InputError(
                f"{self._path} is mostly invalid, {self.count:,} of {self.count + valid:,} rows; "
                f"the first is {self._first}"
            )
        if not valid:
            raise InputError(f"{self._path} has no rows")
        if self.count > MOST_REPORTED:
            logger.warning("%s: skipped %s invalid rows in all", self._path, f"{self.count:,}")
