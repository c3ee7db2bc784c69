"""A file's rows with each column read for its role, and the reason of each invalid row."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stream_bandit.errors import quote
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit_connectors.files import columns
from stream_bandit_connectors.files.block import Block, Reasons
from stream_bandit_connectors.files.contexts import ContextReader
from stream_bandit_connectors.files.formats import read_blocks
from stream_bandit_connectors.files.roles import Shape, assign_roles, count_expected, listed

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Records:
    block: Block
    # A column for each role that the file has, and "context". Empty if the block is.
    fields: dict[str, Any]
    reasons: Reasons


class RecordReader:
    """Can be iterated again, and then keeps what it decided about the columns."""

    def __init__(self, path: Path, shape: Shape, settings: ColumnSettings) -> None:
        self._path, self._shape, self._settings = path, shape, settings
        self._roles: dict[str, str] = {}
        self._contexts: ContextReader | None = None
        self._whole_actions = False

    def __iter__(self) -> Iterator[Records]:
        for block in read_blocks(self._path, lambda names: count_expected(names, self._settings)):
            reasons: Reasons = {}
            if len(block) and not self._roles:
                self._decide(block)
            yield Records(block, self._read(block, reasons) if len(block) else {}, reasons)

    def _decide(self, first: Block) -> None:
        self._roles = assign_roles(self._path, first.names(), self._shape, self._settings)
        found = ", ".join(f"{role} is {quote(name)}" for role, name in self._roles.items())
        logger.info("%s: %s", self._path, found)
        if "time" in self._roles and not self._settings.time_format:
            columns.refuse_dates_as_numbers(first, self._roles["time"], self._path)
        taken = set(self._roles.values())
        left_out = [name for name in first.names() if name not in taken]
        if "action" in self._roles:
            self._whole_actions = columns.holds_whole_numbers(first, self._roles["action"])
            self._contexts = ContextReader(self._path, first, taken, self._settings)
            left_out = self._contexts.left_out
        elif "reward" not in self._roles and left_out:
            logger.warning("%s has no reward column, so each row counts as 1", self._path)
        if left_out:
            logger.info("%s: left out %s", self._path, listed(left_out))

    def _read(self, block: Block, reasons: Reasons) -> dict[str, Any]:
        fields = {
            role: self._read_role(role, block, name, reasons) for role, name in self._roles.items()
        }
        if self._contexts:
            fields["context"] = self._contexts.read(block, reasons)
        return fields

    def _read_role(self, role: str, block: Block, name: str, reasons: Reasons) -> Any:
        match role:
            case "action":
                return columns.read_actions(block, name, reasons, self._whole_actions)
            case "reward":
                return columns.read_rewards(block, name, reasons)
            case "propensity":
                return columns.read_propensities(block, name, reasons)
            case "time":
                return columns.read_times(block, name, reasons, self._settings.time_format)
        return columns.read_event_ids(block, name, reasons)
