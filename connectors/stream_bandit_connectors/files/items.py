"""All that a log's rows say of items: the shown one's features, and the candidates'."""

import logging
from dataclasses import replace
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.events.details import DESCRIBING, read_described, read_features
from stream_bandit.features.catalogue import overlaid
from stream_bandit.features.described import Described
from stream_bandit.ids import IdColumn
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit_connectors.files.block import Block, Reasons
from stream_bandit_connectors.files.candidates import objects_in
from stream_bandit_connectors.files.item_columns import (
    ItemColumns,
    feature_of,
    fields_of,
    find_families,
)
from stream_bandit_connectors.files.roles import listed

logger = logging.getLogger(__name__)


class ItemReader:
    """Decides on item columns at the first rows, and keeps to that for every file."""

    def __init__(self, settings: ColumnSettings, *, all_details: bool) -> None:
        self._patterns = [each for each in settings.item_columns or () if "*" in each]
        self._finds = "auto" in (settings.item_columns or ())
        self._all_details = all_details
        self._decided = False
        self._columns: ItemColumns | None = None

    def widened(self, settings: ColumnSettings) -> ColumnSettings:
        """Item columns are read with the context, so a narrowed one has to include them."""
        if settings.context is None:
            return settings
        return replace(settings, context=(*settings.context, *self._patterns))

    def read(
        self,
        name: str,
        block: Block,
        roles: dict[str, str],
        fields: dict[str, Any],
        reasons: Reasons,
    ) -> dict[str, Any]:
        """The fields to add to those of the block, or to replace them."""
        actions, context = fields["action"], fields["context"]
        if not self._decided:
            self._decide(name, context, actions, reasons)
        context, described = (
            self._columns.split(context, reasons) if self._columns else (context, None)
        )
        shown = described.of_actions(actions) if described else None
        for role in reversed(DESCRIBING):
            if role not in roles:
                continue
            objects = objects_in(block, roles[role], may_list_ids=role == "candidates")
            if role == "candidates":  # a list describes nothing
                objects = [each if isinstance(each, dict) else None for each in objects]
            if not any(objects):
                continue
            if not self._all_details:
                objects = _only_shown(objects, actions)
            given = read_described(objects, roles[role], reasons)
            described = _merged(described, given) if described else given
            shown = described.of_actions(actions)
        if (column := roles.get("action_features")) and (objects := objects_in(block, column)):
            own = read_features(objects, column, reasons)
            shown = own if shown is None else overlaid(shown, own)
        offered = described if self._all_details else None
        read = {"context": context, "action_features": shown, "candidate_features": offered}
        return {role: column for role, column in read.items() if column is not None}

    def _decide(self, name: str, context: Any, actions: IdColumn, reasons: Reasons) -> None:
        self._decided, patterns = True, list(self._patterns)
        if not (patterns or self._finds):
            return
        names = fields_of(context)
        for pattern in patterns:
            if not any(map(ItemColumns([pattern]).owner, names)):
                raise InputError(
                    f"{name} has no column {quote(pattern)} for --item-columns; "
                    f"the choice is among {listed(names)}"
                )
        if self._finds:
            codes = {code for row, code in enumerate(actions.codes.tolist()) if row not in reasons}
            shown = {str(actions.values[code]) for code in codes}
            patterns += [each for each in find_families(names, shown) if each not in patterns]
        for pattern in patterns:
            logger.info(
                "%s: moved the columns %s from the context to the items that they name, as the "
                "feature %s; --item-columns none leaves them",
                *(name, quote(pattern), quote(feature_of(pattern))),
            )
        self._columns = ItemColumns(patterns) if patterns else None


def _only_shown(objects: list[Any], actions: IdColumn) -> list[Any]:
    keys = [str(actions.values[code]) for code in actions.codes.tolist()]
    return [
        {item: own for item, own in each.items() if str(item) == key}
        if isinstance(each, dict)
        else each
        for each, key in zip(objects, keys, strict=True)
    ]


def _merged(under: Described, over: Described) -> Described:
    rows: list[Any] = under.as_objects()
    for row, given in zip(rows, over.as_objects(), strict=True):
        for item, features in given.items():
            row[item] = row.get(item, {}) | features
    return Described.build(rows)[0]
