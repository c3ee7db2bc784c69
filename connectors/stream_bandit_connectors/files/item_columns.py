"""Families of columns with one for each item, such as `affinity_7`: a feature of that item."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from stream_bandit.features.batch import ContextBatch, starts_of
from stream_bandit.features.catalogue import of_item
from stream_bandit.features.context import Name
from stream_bandit.features.described import Described
from stream_bandit.ids import IdColumn, integer_or_text
from stream_bandit_connectors.files.block import Reasons

_MARKS = "_-.: "
# x_0 to x_4 beside the actions 0 to 4 are a vector, and have nothing to do with them.
_VECTOR = re.compile(
    r"(?!.*item)(.*[\W_])?(.|feat|features?|context|ctx|emb|embedding|dim|pc|col|var|pixel)\W*_*\*",
    re.I,
)
# Of a family's columns, the share that must name an action: a rare one may be yet to come.
_LEAST_KNOWN = 0.75


def find_families(names: Sequence[str], actions: Collection[str]) -> list[str]:
    """The patterns of the families that have a column for every action, and few others.

    >>> find_families(["age_0", "fit_0", "fit_1", "fit_2", "x_0", "x_1", "x_2"], {"0", "1", "2"})
    ['fit_*']
    """
    families: dict[str, set[str]] = defaultdict(set)
    for name in names:
        for at, mark in enumerate(name[:-1], 1):
            if mark in _MARKS:
                families[name[:at] + "*"].add(name[at:])
    return [
        pattern
        for pattern, ends in families.items()
        if max(2, _LEAST_KNOWN * len(ends)) <= len(actions)
        and ends.issuperset(actions)
        and not _VECTOR.fullmatch(pattern)
    ]


def fields_of(contexts: Any) -> list[str]:
    """The names in what `ContextReader.read` gave."""
    if not isinstance(contexts, list):
        return list(contexts.schema.names)
    return list(dict.fromkeys(name for row in contexts if isinstance(row, dict) for name in row))


class ItemColumns:
    """In a pattern, `*` stands for the item's id, and the rest names the feature."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._families = [
            (re.compile(f"{re.escape(head)}(.+){re.escape(tail)}", re.I), feature_of(pattern))
            for pattern in patterns
            for head, _, tail in [pattern.partition("*")]
        ]
        self.owner = lru_cache(1 << 16)(self._owner)

    def split(self, contexts: Any, reasons: Reasons) -> tuple[Any, Described | None]:
        """The contexts without these columns, and what the columns say of each item."""
        if not (owned := [name for name in fields_of(contexts) if self.owner(name)]):
            return contexts, None
        if isinstance(contexts, list):
            rows = [row if isinstance(row, dict) else {} for row in contexts]
            own: Any = [{k: v for k, v in row.items() if self.owner(k)} for row in rows]
            rest = [
                {k: v for k, v in row.items() if not self.owner(k)} if taken else row
                for row, taken in zip(contexts, own, strict=True)
            ]
        else:
            own, others = contexts.select(owned), contexts.drop_columns(owned)
            rest = others if others.num_columns else [{}] * len(contexts)
        batch, refused = ContextBatch.build(own)
        for row, reason in refused.items():
            reasons.setdefault(row, of_item("an item's column", reason))
        return rest, self._by_item(batch.compact(), set(owned))

    def _owner(self, name: str) -> tuple[str, str] | None:
        """The item and the feature that a column holds."""
        matches = ((family.fullmatch(name), feature) for family, feature in self._families)
        return next(((found[1], feature) for found, feature in matches if found), None)

    def _by_item(self, batch: ContextBatch, columns: set[str]) -> Described:
        owners, names = [], list[Name]()
        for name in batch.names:
            column = field = name if isinstance(name, str) else name[0]
            while column not in columns and "." in column:  # a nested cell adds to the name
                column = column.rpartition(".")[0]
            item, feature = self.owner(column) or (column, column)
            feature += field[len(column) :]
            owners.append(integer_or_text(item))
            names.append(feature if isinstance(name, str) else (feature, name[1]))
        items, distinct = IdColumn.of(owners), list(dict.fromkeys(names))
        code_of = {name: code for code, name in enumerate(distinct)}
        codes = np.array([code_of[name] for name in names], np.int32)[batch.codes]
        width = max(len(items.values), 1)
        rows = np.repeat(np.arange(len(batch)), np.diff(batch.starts))
        pairs = rows * width + items.codes[batch.codes]
        order = np.argsort(pairs, kind="stable")
        pairs = pairs[order]
        firsts = np.flatnonzero(np.diff(pairs, prepend=-1))
        return Described(
            starts_of(np.bincount(pairs[firsts] // width, minlength=len(batch))),
            IdColumn(items.values, (pairs[firsts] % width).astype(np.int32)),
            ContextBatch(
                distinct, np.append(firsts, len(pairs)), codes[order], batch.values[order]
            ),
        )


def feature_of(pattern: str) -> str:
    """
    >>> feature_of("user-item_affinity_*"), feature_of("price_*_usd")
    ('user-item_affinity', 'price_usd')
    """
    head, _, tail = pattern.partition("*")
    return (head.rstrip(_MARKS) + tail).strip(_MARKS)
