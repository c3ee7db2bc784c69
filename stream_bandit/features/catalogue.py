"""What is known of each item: its features, by its id."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, count, pairwise
from typing import Any, Self

import msgspec
import numpy as np

from stream_bandit.errors import InputError, quote
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.context import Name, flatten, text_hash
from stream_bandit.features.overlay import Overlay, fields_of
from stream_bandit.ids import Id, IdColumn, check_id

SHARDS = 256
MAX_ITEM_BYTES = 50_000

# One level deep: a number, a category, or a set of categories for each field.
Features = dict[str, float | str | list[str]]


class Shard(dict[str, tuple[Id, bytes]]):
    """By the id as text: the id as it was first given, and its features in JSON, to be small."""

    # Those of its records in a snapshot, once it has been in one.
    digests: list[str] | None = None


_EMPTY = Shard()
_versions = count()


class Catalogue(Mapping[Id, Features]):
    """It never changes: `stocked` gives another, which shares the shards that it left alone.

    >>> catalogue = Catalogue().stocked({"boots": {"price": 80, "look": {"colour": "red"}}})
    >>> catalogue["boots"]
    {'price': 80.0, 'look.colour': 'red'}
    >>> len(catalogue.stocked({"boots": None}))
    0
    """

    def __init__(self, shards: Sequence[Shard] = (_EMPTY,) * SHARDS) -> None:
        self.shards = tuple(shards)
        #: Higher than that of every catalogue made before it in this process.
        self.version = next(_versions)
        self._size = sum(map(len, self.shards))

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Id]:
        return iter(self.ids)

    def __contains__(self, item: object) -> bool:
        return self.packed(item) is not None

    def __getitem__(self, item: Id) -> Features:
        if (stored := self.packed(item)) is None:
            raise KeyError(item)
        return msgspec.json.decode(stored)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<Catalogue: {self._size} items>"

    @cached_property
    def ids(self) -> list[Id]:
        """Sorted as text, so that the order does not depend on how it was stocked."""
        entries = {key: item for shard in self.shards for key, (item, _) in shard.items()}
        return [entries[key] for key in sorted(entries)]

    def stocked(self, items: Mapping[Any, Any]) -> Self:
        """With these items' features in place of their old ones. `None` removes an item."""
        if not isinstance(items, Mapping):
            raise InputError(f"the items are {quote(items)}, expected a mapping of id to features")
        return self.with_packed(pack_item(item, features) for item, features in items.items())

    def with_packed(self, items: Iterable[tuple[Id, bytes | None]]) -> Self:
        """`stocked` for what `pack_item` gave. It is this very catalogue if nothing differs."""
        changed: dict[int, Shard] = {}
        for item, stored in items:
            place = shard_of(key := str(item))
            first_given, old = changed.get(place, self.shards[place]).get(key, (item, None))
            if stored == old:
                continue
            if place not in changed:
                changed[place] = Shard(self.shards[place])
            if stored is None:
                del changed[place][key]
            else:
                changed[place][key] = first_given, stored
        if not changed:
            return self
        return type(self)([changed.get(place, each) for place, each in enumerate(self.shards)])

    def changed_since(self, older: Catalogue) -> list[Id]:
        """The items that were added, altered or removed."""
        changed = {
            key: item
            for new, old in zip(self.shards, older.shards, strict=True)
            if new is not old
            for key, (item, _) in new.items() ^ old.items()
            if self.packed(key) != older.packed(key)
        }
        return [changed[key] for key in sorted(changed)]

    def features_of(self, items: Iterable[Id]) -> ContextBatch:
        """A row for each item, which is empty for one that is not stocked."""
        rows = b",".join([self.packed(item) or b"{}" for item in items])
        return ContextBatch.build(msgspec.json.decode(b"[%b]" % rows))[0]

    def fill(self, actions: IdColumn, given: ContextBatch | None) -> ContextBatch | None:
        """Each row's features: those given, and the catalogue's for every other field."""
        if not self._size:
            return given
        if len(actions) == 1:
            stocked = self.features_of([actions.values[actions.codes[0]]])
        else:
            used, rows = np.unique(actions.codes, return_inverse=True)
            stocked = self.features_of([actions.values[code] for code in used.tolist()]).take(rows)
        return stocked if given is None else overlaid(stocked, given)

    def packed(self, item: object) -> bytes | None:
        """An item's features in JSON, if it is stocked."""
        entry = self.shards[shard_of(key := str(item))].get(key)
        return entry and entry[1]


def overlaid(under: ContextBatch, over: ContextBatch) -> ContextBatch:
    """Row by row, the features of `over`, and those of `under` in the fields that it lacks."""
    both, split = ContextBatch.concat([under, over]), len(under.codes)
    fields = fields_of(under).take(under.codes)
    merged = Overlay(under.starts[:-1], under.starts[1:], fields, over)
    codes, values = (
        merged.column(each[:split], each[split:]) for each in (both.codes, both.values)
    )
    return ContextBatch(both.names, merged.starts, codes, values)


def offered_rows(offers: Sequence[Iterable[Id]]) -> ContextBatch:
    """A row for each candidate of each offer, with the features that a mapping gives it."""
    rows: list[Any] = []
    for offer in offers:
        if isinstance(offer, Mapping):
            rows += [{} if each is None else each for each in offer.values()]
        else:
            rows += [{} for _ in offer]
    batch, reasons = ContextBatch.build(rows)
    for row, reason in reasons.items():
        raise InputError(of_item(f"candidate {quote([*chain(*offers)][row])}", reason))
    return batch


def pack_item(item: object, features: object) -> tuple[Id, bytes | None]:
    """An item as a shard holds it. Bad features are refused by item and field."""
    item = check_id(item, "an item's id")
    try:
        str(item).encode()
        if features is None:
            return item, None
        stored = msgspec.json.encode(flat_features(*flatten(features)))
        if len(stored) > MAX_ITEM_BYTES:
            raise InputError(f"it has {len(stored):,} bytes; the limit is {MAX_ITEM_BYTES:,}")
    except (InputError, UnicodeError) as error:
        raise InputError(of_item(f"item {quote(item)}", str(error))) from None
    return item, stored


def of_item(owner: str, reason: str) -> str:
    """Reword the refusal of a context as that of an item's features."""
    if reason.startswith("context field"):
        return f"{owner}: {reason.removeprefix('context ')}"
    return owner + (
        reason.removeprefix("context") if reason.startswith("context") else f": {reason}"
    )


def flat_features(names: Iterable[Name], values: Iterable[float]) -> Features:
    """The object that flattens to these names and values."""
    features: Features = {}
    for name, value in zip(names, values, strict=True):
        field, own = (name, value) if isinstance(name, str) else name
        if (held := features.get(field)) is None:
            features[field] = own
        elif isinstance(held, float) or not isinstance(own, str):
            raise InputError(f"context field {quote(field)} is given twice")
        else:
            features[field] = [held, own] if isinstance(held, str) else [*held, own]
    return features


def feature_objects(batch: ContextBatch) -> list[Features]:
    """`flat_features` of each row."""
    names, values = [batch.names[code] for code in batch.codes.tolist()], batch.values.tolist()
    return [flat_features(names[a:b], values[a:b]) for a, b in pairwise(batch.starts.tolist())]


def shard_of(key: str) -> int:
    return text_hash(key) % SHARDS
