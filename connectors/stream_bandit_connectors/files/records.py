"""Rows with each column read for its role, and the reason of each invalid row."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit_connectors.files import columns, dates, vowpal
from stream_bandit_connectors.files.arms import read_split_column
from stream_bandit_connectors.files.block import Block, Reasons
from stream_bandit_connectors.files.candidates import read_candidates
from stream_bandit_connectors.files.contexts import ContextReader, FeatureKinds
from stream_bandit_connectors.files.formats import read_blocks
from stream_bandit_connectors.files.inputs import Inputs
from stream_bandit_connectors.files.items import ItemReader
from stream_bandit_connectors.files.roles import Shape, assign_roles, count_expected, listed, plain
from stream_bandit_connectors.files.slots import SLOT_ROLES, mistaken_roles
from stream_bandit_connectors.files.source import File

logger = logging.getLogger(__name__)

# Files that are read as one must take these from the same columns.
_SHARED_ROLES = ("action", "reward", "time")


@dataclass(frozen=True)
class Records:
    block: Block
    # A column for each role that the file has, and "context". Empty if the block is.
    fields: dict[str, Any]
    reasons: Reasons

    def take(self, rows: NDArray[np.int64]) -> Records:
        """Of its block, only the lines follow."""
        kept = {
            new: self.reasons[old] for new, old in enumerate(rows.tolist()) if old in self.reasons
        }
        fields = {name: take(column, rows) for name, column in self.fields.items()}
        return Records(replace(self.block, lines=self.block.lines[rows]), fields, kept)


def take(column: Any, rows: NDArray[np.int64]) -> Any:
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]
    return None if column is None else column.take(rows)


@dataclass(frozen=True)
class _Plan:
    """What was decided about one file's columns, at its first rows."""

    roles: dict[str, str]
    contexts: ContextReader | None
    whole_actions: bool
    taken: set[str]  # the columns that are no part of the context
    mistaken: set[str]  # the roles whose usual names mean something else here


class RecordReader:
    """Can be iterated again, and then keeps what it decided about the columns."""

    def __init__(
        self, inputs: Inputs, shape: Shape, settings: ColumnSettings, *, all_details: bool = True
    ) -> None:
        self._items = ItemReader(settings, all_details=all_details)
        self._inputs, self._shape, self._settings = inputs, shape, settings
        self._plans: dict[File, _Plan] = {}
        self._kinds = FeatureKinds()
        self._said: set[str] = set()

    def __iter__(self) -> Iterator[Records]:
        """The lines of its blocks are places among all the files."""
        for start, records in self._inputs.showing_progress(self.read):
            yield replace(records, block=records.block.shifted(start))

    def read(self, file: File) -> Iterator[Records]:
        for block in self._blocks(file):
            reasons: Reasons = {}
            if len(block) and file not in self._plans:
                self._plans[file] = self._decide(file, block)
            elif len(block) and block.is_json:
                self._add_late_roles(file, block)
            fields = self._fields(self._plans[file], block, reasons) if len(block) else {}
            yield Records(block, fields, reasons)

    def _blocks(self, file: File) -> Iterator[Block]:
        return read_blocks(file, lambda names: count_expected(names, self._settings))

    def _decide(self, file: File, first: Block) -> _Plan:
        def say(message: str, level: int = logging.INFO) -> None:
            if message not in self._said:
                self._said.add(message)
                logger.log(level, "%s: %s", file, message)

        roles = assign_roles(str(file), first.names(), self._shape, self._settings)
        mistaken = set(mistaken_roles(first, roles, self._settings))
        roles = {role: name for role, name in roles.items() if role not in mistaken}
        self._require_same_roles(file, roles)
        found = ", ".join(f"{role} is {quote(name)}" for role, name in roles.items())
        say(vowpal.MEANINGS.get(file.format, found))
        if file.format == "dsjson":
            roles["weight"] = "weight"
        if "time" in roles and not self._settings.time_format:
            columns.refuse_dates_as_numbers(first, roles["time"], str(file))
        taken = set(roles.values())
        left_out = [name for name in first.names() if name not in taken]
        asked_for = set(map(plain, self._settings.context or ()))
        unread = {n for r, n in roles.items() if not (r in SLOT_ROLES and plain(n) in asked_for)}
        contexts = None
        if "action" in roles:
            settings = self._items.widened(self._settings)
            contexts = ContextReader(file, first, unread, settings, self._kinds, say)
            left_out = [name for name in contexts.left_out if name not in taken]
        elif "reward" not in roles and left_out:
            say("there is no reward column, so each row counts as 1", logging.WARNING)
        if left_out:
            say(f"left out {listed(left_out)}")
        whole = "action" in roles and columns.holds_whole_numbers(first, roles["action"])
        return _Plan(roles, contexts, whole, unread, mistaken)

    def _add_late_roles(self, file: File, block: Block) -> None:
        """JSON has no header, so a field may first appear anywhere."""
        plan = self._plans[file]
        roles, settled = plan.roles, plan.mistaken | plan.roles.keys()
        open_roles = [
            role
            for role in self._shape.optional
            if role not in settled and not getattr(self._settings, role, None)
        ]
        free = [name for name in block.names() if name not in roles.values()]
        late = assign_roles(str(file), free, Shape((), tuple(open_roles)), self._settings)
        if "time" in late:
            raise InputError(
                f"{file} has no {quote(late['time'])} in its first {block.lines[0] - 1:,} lines; "
                "give every row its time, or give --time none"
            )
        if late:
            plan.mistaken.update(late.keys() & mistaken_roles(block, roles | late, self._settings))
        for role in late.keys() - plan.mistaken:
            logger.info("%s: %s is %s", file, role, quote(late[role]))
            roles[role] = late[role]
            plan.taken.add(late[role])

    def _require_same_roles(self, file: File, roles: dict[str, str]) -> None:
        if not self._plans:
            return
        earlier, plan = next(iter(self._plans.items()))
        for role in _SHARED_ROLES:
            names = [each.get(role, "") for each in (plan.roles, roles)]
            if plain(names[0]) != plain(names[1]) and not (role == "time" and all(names)):
                there, here = (quote(name) if name else "missing" for name in names)
                raise InputError(
                    f"the {role} is {there} in {earlier}, but {here} in {file}; "
                    "files that are read together need the same column for it"
                )

    def _fields(self, plan: _Plan, block: Block, reasons: Reasons) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for role, name in plan.roles.items():
            if not (block.is_json or name in block.names()):  # a late field, on a second pass
                continue
            match role:
                case "action":
                    column: Any = columns.read_actions(block, name, reasons, plan.whole_actions)
                case "reward":
                    column = columns.read_rewards(block, name, reasons)
                case "propensity" | "shelf_propensity":
                    column = columns.read_propensities(block, name, reasons)
                case "position" | "row":
                    column = columns.read_positions(block, name, reasons)
                case "shelf" | "page":
                    column = columns.read_optional_ids(block, name, reasons)
                case "action_features" | "candidate_features":
                    continue  # read below, with all else that describes items
                case "unit" | "arm" | "share":
                    column = read_split_column(block, role, name)
                case "weight":
                    column = np.array(block.column(name), np.float64)
                case "candidates":
                    column = read_candidates(block, name, reasons, fields["action"])
                case "time":
                    spelling = self._settings.time_format
                    column = columns.read_times(
                        block, name, reasons, spelling, lambda: self._day_first
                    )
                case _:
                    column = columns.read_event_ids(block, name, reasons)
            fields[role] = column
        if plan.contexts:
            fields["context"] = plan.contexts.read(block, reasons)
            fields |= self._items.read(str(self._inputs), block, plan.roles, fields, reasons)
        return fields

    @cached_property
    def _day_first(self) -> bool:
        """Takes a pass of its own, since the one date that tells may be the last."""
        subject = f"{self._inputs}: the time"
        cells = (column for file in self._inputs.files for column in self._time_columns(file))
        day_first = dates.is_day_first(cells, subject)
        logger.info("%s has the %s first", subject, "day" if day_first else "month")
        return day_first

    def _time_columns(self, file: File) -> Iterator[Any]:
        for block in filter(len, self._blocks(replace(file))):
            roles = assign_roles(str(file), block.names(), Shape((), ("time",)), self._settings)
            yield from map(block.column, roles.values())
