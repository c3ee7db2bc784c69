"""The account of invalid rows."""

import logging
from collections.abc import Iterable

from stream_bandit.errors import InputError
from stream_bandit_connectors.files.inputs import Inputs

logger = logging.getLogger(__name__)

MOST_REPORTED = 20


class Rejects:
    """Reports the first invalid rows with their lines, and counts them all."""

    def __init__(self, inputs: Inputs) -> None:
        self.count = 0
        self._inputs = inputs
        self._first = ""
        self._summed_up = MOST_REPORTED

    def add(self, rejected: Iterable[tuple[int, str]]) -> None:
        for place, reason in rejected:
            self.count += 1
            if self.count <= MOST_REPORTED:
                message = f"{self._inputs.describe(place)}: {reason}"
                self._first = self._first or message.removeprefix(f"{self._inputs} ")
                logger.warning("%s", message)

    def finish(self, valid: int) -> None:
        """Refuse an input that has no rows, or more invalid ones than valid ones."""
        if self.count > valid:
            raise InputError(
                f"{self._inputs} is mostly invalid, {self.count:,} of {self.count + valid:,} "
                f"rows; the first is {self._first}"
            )
        if not valid:
            raise InputError(f"{self._inputs} has no rows")
        if self.count > self._summed_up:
            self._summed_up = self.count
            logger.warning("%s: skipped %s invalid rows in all", self._inputs, f"{self.count:,}")
