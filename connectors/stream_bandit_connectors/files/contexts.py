"""The context of each row: which columns it has, and which of them are numbers."""

import dataclasses
import functools
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import pyarrow as pa

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit_connectors.files import vowpal
from stream_bandit_connectors.files.block import SAMPLE_CELLS, Block, Reasons
from stream_bandit_connectors.files.columns import read_numbers
from stream_bandit_connectors.files.looks import are_quoted_decimals, looks_numeric, unfit_look
from stream_bandit_connectors.files.roles import NONE, is_reserved, listed, matches, plain
from stream_bandit_connectors.files.source import File

_CALENDAR = ("year", "month", "week", "day", "hour", "minute", "dt", "ds")
_ID_NAME = re.compile(r"[\s_-](id|Id|ID)$|[a-z](Id|ID)$")


@dataclasses.dataclass
class FeatureKinds:
    """What was decided for each feature at its first values, so that blocks and files agree."""

    is_numeric: dict[str, bool] = dataclasses.field(default_factory=dict)
    looks: dict[str, str | None] = dataclasses.field(default_factory=dict)
    # How the first file that has a column spells it, by its plain name.
    spellings: dict[str, str] = dataclasses.field(default_factory=dict)
    announced: set[str] = dataclasses.field(default_factory=set)


class Words(NamedTuple):
    """What a kind of file calls its features, and the flags that choose among them."""

    owner: str = "context"
    is_given_by: str = "is"
    nest: str = "context"  # the column that may hold them all
    context_flag: str = "context"
    categories_flag: str = "categories"


class ContextReader:
    """Reads the contexts of one file, or the features of a catalogue's items."""

    def __init__(
        self,
        file: File,
        first: Block,
        taken: Collection[str],
        settings: ColumnSettings,
        kinds: FeatureKinds,
        say: Callable[..., None],
        words: Words | None = None,
    ) -> None:
        self._words = words = words or Words()
        self._file, self._settings, self._kinds, self._say = file, settings, kinds, say
        self._wanted = functools.lru_cache(1 << 16)(self._is_wanted)
        self._categorical = functools.lru_cache(1 << 16)(self._is_categorical)
        others = [name for name in first.names() if name not in taken]
        self._nest = next((name for name in others if _is_nest(first, name, words.nest)), None)
        self._taken = () if self._nest else taken
        inner = self._unnested(first, {})
        fields = [] if self._nest and _has_lists(inner) else inner.names()
        flags = {words.context_flag: settings.context, words.categories_flag: settings.categories}
        for flag, patterns in flags.items():
            for pattern in patterns or ():
                free = [name for name in fields if name not in self._taken]
                if pattern != NONE and not any(matches(name, [pattern]) for name in free):
                    raise InputError(
                        f"{file} has no column {quote(pattern)} for --{flag}; "
                        f"the choice is among {listed(free)}"
                    )
        self._renamed = _respell([name for name in fields if self._wanted(name)], kinds.spellings)
        chosen = fields if inner.is_json else self._columns(inner)
        chosen = [name for name in chosen if self._wanted(name)]
        self.left_out = [
            name for name in others if name != self._nest and (self._nest or name not in chosen)
        ]
        chosen = [name for name in chosen if not self._looks_unfit(inner, name)]
        typed = [] if inner.untyped else [name for name in chosen if not self._categorical(name)]
        if quoted := [name for name in typed if are_quoted_decimals(inner.sample(name))]:
            advice = "are read as categories; save them as numbers to learn from their size"
            say(f"the numbers in {listed(quoted)} are saved as text and {advice}", logging.WARNING)
        if inner.is_json:
            for name in chosen:
                self._require_same_kind(inner, name)
        if self._nest or first.is_json:
            if file.format not in vowpal.MEANINGS:
                source = quote(self._nest) if self._nest else listed(chosen) or "empty"
                say(f"{words.owner} {words.is_given_by} {source}")
            kinds.announced.update(chosen)

    def read(self, block: Block, reasons: Reasons) -> Any:
        """Return an Arrow record batch, or a list of contexts."""
        block = self._unnested(block, reasons)
        if block.is_json:
            if self._nest and not (
                self._settings.context or self._settings.categories or self._renamed
            ):
                return block.rows
            names = {name for row in block.rows if isinstance(row, dict) for name in row}
            features = {
                name: (self._renamed.get(name, name), self._categorical(name))
                for name in sorted(names)
                if self._wanted(name) and not self._looks_unfit(block, name)
            }
            return [_from_object(row, features) for row in block.rows]
        read = {
            self._renamed.get(name, name): self._from_column(block, name, reasons)
            for name in self._columns(block)
            if not self._looks_unfit(block, name)
        }
        columns = {name: column for name, column in read.items() if column is not None}
        self._announce(columns)
        return pa.record_batch(columns) if columns else [{}] * len(block)

    def _unnested(self, block: Block, reasons: Reasons) -> Block:
        if not self._nest:
            return block
        column = block.column(self._nest)
        if not block.is_json and pa.types.is_struct(column.type):
            fields = pa.record_batch(column.flatten(), names=[field.name for field in column.type])
            return Block(fields, block.lines)
        contexts = column if block.is_json else column.to_pylist(maps_as_pydicts="lossy")
        for row, context in enumerate(contexts):
            if isinstance(context, str):
                with suppress(msgspec.DecodeError, RecursionError):
                    context = msgspec.json.decode(context)
            if not isinstance(context, dict | list):
                found = "empty" if context is None else quote(context)
                reasons.setdefault(row, f"{self._nest} is {found}, expected an object or a list")
                context = {}
            contexts[row] = context
        return Block(contexts, block.lines)

    def _is_wanted(self, name: str) -> bool:
        if name in self._taken:
            return False
        patterns = self._settings.context
        if patterns is not None and not matches(name, patterns):
            return False
        return self._is_asked_for(name) or not is_reserved(name)

    def _is_asked_for(self, name: str) -> bool:
        named = (*(self._settings.context or ()), *self._settings.categories)
        return bool(self._nest) or plain(name) in map(plain, named)

    def _looks_unfit(self, block: Block, name: str) -> bool:
        feature = self._renamed.get(name, name)
        if feature not in self._kinds.looks:
            if self._is_asked_for(name) or not (sample := block.sample(name)):
                return False
            dated = name in self._file.partition and plain(name) in _CALENDAR
            look = self._kinds.looks[feature] = "times" if dated else unfit_look(sample)
            if look:
                advice = f"--{self._words.context_flag} can name it"
                self._say(f"left out {quote(name)}, which looks like {look}; {advice}")
        return bool(self._kinds.looks[feature])

    def _require_same_kind(self, block: Block, name: str) -> None:
        """JSON keeps its own types, so it cannot follow an earlier file's."""
        types = {
            isinstance(cell, str)
            for cell in block.sample(name)
            if isinstance(cell, str | int | float)
        }
        if len(types) == 1 and not self._categorical(name):
            numeric = not types.pop()
            if self._kinds.is_numeric.setdefault(self._renamed.get(name, name), numeric) != numeric:
                raise InputError(
                    f"{self._file}: {name} has {'numbers' if numeric else 'text'}, unlike in the "
                    f"files before it; give it one type, or give "
                    f"--{self._words.categories_flag} {quote(name)}"
                )

    def _is_categorical(self, name: str) -> bool:
        names_an_id = not self._nest and bool(_ID_NAME.search(name))
        return names_an_id or matches(name, self._settings.categories)

    def _columns(self, block: Block) -> list[str]:
        unusable = (pa.types.is_temporal, pa.types.is_binary, pa.types.is_large_binary)
        return [
            field.name
            for field in block.rows.schema
            if self._wanted(field.name) and not any(check(field.type) for check in unusable)
        ]

    def _from_column(self, block: Block, name: str, reasons: Reasons) -> Any:
        column = block.column(name)
        if self._categorical(name) and not pa.types.is_nested(column.type):
            return column.cast(pa.string())
        if pa.types.is_nested(column.type):
            return column
        feature, is_text = self._renamed.get(name, name), column.type == pa.string()
        if feature not in self._kinds.is_numeric:
            where, flag = str(self._file), self._words.categories_flag
            numeric = looks_numeric(where, block, name, flag) if block.untyped else not is_text
            if numeric is None or column.null_count == len(column):
                return None
            self._kinds.is_numeric[feature] = numeric
        if self._kinds.is_numeric[feature]:
            return read_numbers(block, name, reasons)
        return column.cast(pa.string())

    def _announce(self, columns: dict[str, Any]) -> None:
        new = [name for name in columns if name not in self._kinds.announced]
        self._kinds.announced.update(new)
        categories = [name for name in new if columns[name].type == pa.string()]
        numbers = [name for name in new if name not in categories]
        for kind, names in [("categories", categories), ("numbers", numbers)]:
            if names:
                self._say(f"{self._words.owner} has the {kind} {listed(names)}")


def as_objects(contexts: Any) -> list[Any]:
    """Return what `ContextReader.read` gave as JSON values that have the same features."""
    if isinstance(contexts, list):
        return contexts
    rows = contexts.to_pylist(maps_as_pydicts="lossy")
    if not any(column.null_count for column in contexts.columns):
        return list(rows)
    return [{name: value for name, value in row.items() if value is not None} for row in rows]


def _from_object(row: Any, features: dict[str, tuple[str, bool]]) -> Any:
    """`features` gives, for each field to keep, its name and whether it is a category."""
    if not isinstance(row, dict):
        return row
    return {
        feature[0]: _as_category(value) if feature[1] else value
        for name, value in row.items()
        if (feature := features.get(name))
    }


def _as_category(value: Any) -> Any:
    """Spell a number as a column of them is spelled."""
    if type(value) in (float, bool):
        return pa.scalar(value).cast(pa.string()).as_py()
    return str(value) if type(value) is int else value


def _respell(names: list[str], spellings: dict[str, str]) -> dict[str, str]:
    """Return the earlier spelling of each name that has another."""
    counts = Counter(map(plain, names))
    earlier = {n: spellings.setdefault(plain(n), n) for n in names if counts[plain(n)] == 1}
    return {name: spelling for name, spelling in earlier.items() if name != spelling}


def _is_nest(block: Block, name: str, usual: str) -> bool:
    """Whether the column holds whole contexts, as nested values or as JSON text."""
    if plain(name) != usual:
        return False
    column = block.column(name)
    sample = column if block.is_json else column[:SAMPLE_CELLS].to_pylist()
    return any(
        isinstance(cell, dict | list) or (isinstance(cell, str) and cell.startswith(("{", "[")))
        for cell in sample
    )


def _has_lists(block: Block) -> bool:
    return block.is_json and any(isinstance(row, list) for row in block.rows)
