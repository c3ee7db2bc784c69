"""The columns of a table that `join_on` and `event_types` read, beside those with a role."""

import dataclasses
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.events.records import IMPRESSION, EventKind
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.fields import FieldSettings
from stream_bandit.settings.paths import is_under
from stream_bandit_connectors.files import cells
from stream_bandit_connectors.files.block import Block
from stream_bandit_connectors.files.inputs import Inputs
from stream_bandit_connectors.files.records import RecordReader
from stream_bandit_connectors.files.roles import IMPRESSIONS, REWARDS, Shape, assign_roles, listed
from stream_bandit_connectors.files.source import File


@dataclass(frozen=True)
class GeneralBlock(Block):
    further: dict[str, list[Any]] = field(default_factory=dict)  # those columns, as JSON values


class GeneralReader(RecordReader):
    """Its records have a `GeneralBlock`."""

    def __init__(
        self, inputs: Inputs, kind: EventKind, columns: ColumnSettings, fields: FieldSettings
    ) -> None:
        super().__init__(inputs, _shape(kind, fields), columns)
        self._is_typed_reward = kind != IMPRESSION and bool(fields.event_types)
        typed = self._is_typed_reward or fields.shown_types
        self._numbers = fields.valued_paths if self._is_typed_reward else []
        self._paths = [*fields.joined_paths(kind), *self._numbers]
        self._paths += [fields.type_field] if typed else []
        self._roles = fields.names(kind).values()

    def _blocks(self, file: File) -> Iterator[Block]:
        for block in super()._blocks(file):
            names = block.names()
            further: dict[str, list[Any]] = {}
            for path in self._paths if len(block) else ():
                if found := [name for name in names if is_under(path, name)]:
                    further |= {name: self._cells(block, name) for name in found}
                elif not any(is_under(path, role) for role in self._roles):
                    raise InputError(f"{file} has no column {quote(path)}; it has {listed(names)}")
            if self._is_typed_reward and len(block):
                # Or else the reader would say that it leaves the further columns out.
                roles = assign_roles(str(file), names, self._shape, self._settings)
                block = replace(block, rows=block.rows.select(list(roles.values())))
            yield GeneralBlock(
                **{f.name: getattr(block, f.name) for f in dataclasses.fields(Block)},
                further=further,
            )

    def _cells(self, block: Block, name: str) -> list[Any]:
        """A cell that cannot be read stays as it is, for the decoder to refuse."""
        column: list[Any] = block.column(name).to_pylist(maps_as_pydicts="lossy")
        for row, cell in enumerate(column):
            with suppress(InputError):
                if name in self._numbers:
                    column[row] = block.number(cell, cells.ANSWERS)
                else:
                    column[row] = cells.parse_id(cell, block.untyped)
        return column


def _shape(kind: EventKind, fields: FieldSettings) -> Shape:
    usual = IMPRESSIONS if kind == IMPRESSION else REWARDS
    # Under join_on a reward's id is not read, and an impression may have none.
    optional = ("id",) if fields.join_on and kind == IMPRESSION else ()
    return Shape(
        tuple(role for role in usual.required if not (role == "id" and fields.join_on)),
        (*optional, *(r for r in usual.optional if not (r == "reward" and fields.event_types))),
    )
