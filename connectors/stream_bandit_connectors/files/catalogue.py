"""A table of items as a catalogue."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.features.catalogue import Catalogue, pack_item
from stream_bandit.ids import Id
from stream_bandit.settings.catalogue import USUAL_IDS, CatalogueSettings
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.declare import refuse_unknown
from stream_bandit_connectors.files import columns, vowpal
from stream_bandit_connectors.files.block import Block, Reasons, Rejected
from stream_bandit_connectors.files.contexts import ContextReader, FeatureKinds, Words, as_objects
from stream_bandit_connectors.files.formats import read_blocks
from stream_bandit_connectors.files.inputs import Inputs, Where
from stream_bandit_connectors.files.rejects import Rejects
from stream_bandit_connectors.files.roles import listed, plain
from stream_bandit_connectors.files.source import File

logger = logging.getLogger(__name__)

_TOTALS = ("total", "totals", "grand total")
_WORDS = Words(
    "an item", "is described by", "features", "catalogue-features", "catalogue-categories"
)

# A row's line, and its item and packed features or else why it is invalid.
_Row = tuple[int, tuple[Id, bytes | None] | str]


def read_catalogue(where: Where, *, whole: bool = False, **settings: Any) -> Catalogue:
    """Read files as a log is read: an invalid row is reported with its line, and skipped.

    With `whole` it is an error.
    The other keywords are `catalogue_id`, `catalogue_features` and `catalogue_categories`.
    """
    refuse_unknown(settings, CatalogueSettings)
    inputs, reader = Inputs.of(where, None), _Reader(CatalogueSettings.pick(settings))
    rejects, items, valid = Rejects(inputs), dict[str, tuple[Id, bytes | None]](), 0
    for start, rows in inputs.showing_progress(reader.read):
        for line, row in rows:
            if isinstance(row, tuple) and items.setdefault(str(row[0]), row)[1] != row[1]:
                raise InputError(
                    f"{inputs.describe(start + line)}: item {quote(row[0])} has other features "
                    "in an earlier row; keep one, or name another column with --catalogue-id"
                )
            if isinstance(row, str):
                rejects.add([Rejected(start + line, row)])
            else:
                valid += 1
    rejects.finish(valid)
    if whole and rejects.count:
        raise InputError(f"{inputs} has invalid rows, whose items would be removed; repair them")
    logger.info("%s: %s items", inputs, f"{len(items):,}")
    return Catalogue().with_packed(items.values())


def catalogue_of(settings: CatalogueSettings, *, whole: bool = False) -> Catalogue | None:
    """The one that the settings name, if any."""
    given = {name: value for name, value in vars(settings).items() if value}
    if given and not settings.catalogue:
        raise InputError(f"--{next(iter(given)).replace('_', '-')} needs --catalogue")
    return read_catalogue(settings.catalogue, whole=whole, **given) if settings.catalogue else None


class _Reader:
    def __init__(self, settings: CatalogueSettings) -> None:
        self._ids = [settings.catalogue_id] if settings.catalogue_id else list(USUAL_IDS)
        self._kinds = FeatureKinds()
        self._columns = ColumnSettings(
            context=settings.catalogue_features, categories=settings.catalogue_categories
        )

    def read(self, file: File) -> Iterator[list[_Row]]:
        if file.format in vowpal.MEANINGS:
            raise InputError(f"{file} is a log, expected a table with a row for each item")
        features = None
        with closing(read_blocks(file, lambda names: len(self._id_columns(names)))) as blocks:
            for block in blocks:
                rows: list[_Row] = list(block.unreadable)
                if len(block):
                    if not features:
                        name, features = self._plan(file, block)
                    rows += _items(block, name, features)
                yield sorted(rows, key=lambda row: row[0])

    def _id_columns(self, names: Sequence[str]) -> list[str]:
        return [name for usual in self._ids for name in names if plain(name) == plain(usual)]

    def _plan(self, file: File, first: Block) -> tuple[str, ContextReader]:
        def say(message: str, level: int = logging.INFO) -> None:
            logger.log(level, "%s: %s", file, message)

        if not (found := self._id_columns(first.names())):
            wanted = f"column {quote(self._ids[0])}" if len(self._ids) == 1 else "id column"
            raise InputError(
                f"{file} has no {wanted}; name one with --catalogue-id; "
                f"it has {listed(first.names())}"
            )
        say(f"the item is {quote(found[0])}")
        features = ContextReader(file, first, found[:1], self._columns, self._kinds, say, _WORDS)
        if features.left_out:
            say(f"left out {listed(features.left_out)}")
        return found[0], features


def _items(block: Block, name: str, features: ContextReader) -> Iterator[_Row]:
    reasons: Reasons = {}
    ids = columns.read_actions(block, name, reasons, columns.holds_whole_numbers(block, name))
    if str(last := ids.values[ids.codes[-1]]).casefold() in _TOTALS:
        reasons.setdefault(len(block) - 1, f"{quote(last)} is a spreadsheet's total, not an item")
    given = as_objects(features.read(block, reasons))
    for row, (line, code) in enumerate(zip(block.lines.tolist(), ids.codes.tolist(), strict=True)):
        try:
            yield line, reasons.get(row) or pack_item(ids.values[code], given[row])
        except InputError as error:
            yield line, str(error)
