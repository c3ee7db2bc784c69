"""The catalogue in a snapshot: a part for each shard, so that a change publishes little."""

import msgspec

from stream_bandit.bandit import Bandit
from stream_bandit.errors import InputError
from stream_bandit.features.catalogue import SHARDS, Catalogue, Features, Shard, pack_item, shard_of
from stream_bandit.ids import Id
from stream_bandit.snapshot.parts import PartsIn, PartsOut
from stream_bandit.snapshot.records import require

_NAMES = [f"catalogue/{place}" for place in range(SHARDS)]


def write(bandit: Bandit, parts: PartsOut) -> None:
    for name, shard in zip(_NAMES, bandit.catalogue.shards, strict=True):
        if shard and not (shard.digests and parts.keep(name, shard.digests)):
            entries = [(shard[key][0], msgspec.Raw(shard[key][1])) for key in sorted(shard)]
            shard.digests = parts.add(name, msgspec.json.encode(entries))


def read(bandit: Bandit, parts: PartsIn, previous: Bandit | None) -> None:
    known = (previous or bandit).catalogue
    shards = [
        shard if _is_stored(shard, parts.digests.get(name)) else _read_shard(parts, place)
        for place, (name, shard) in enumerate(zip(_NAMES, known.shards, strict=True))
    ]
    same = all(new is old for new, old in zip(shards, known.shards, strict=True))
    bandit.catalogue = known if same else Catalogue(shards)


def _is_stored(shard: Shard, digests: list[str] | None) -> bool:
    return shard.digests == digests if digests else not shard


def _read_shard(parts: PartsIn, place: int) -> Shard:
    shard, name = Shard(), _NAMES[place]
    shard.digests = parts.digests.get(name)
    try:
        content = parts.content(name) if shard.digests else b"[]"
        for entry in msgspec.json.decode(content, type=list[tuple[Id, Features]]):
            item, stored = pack_item(*entry)
            require(shard_of(str(item)) == place, "an item is in the wrong shard")
            shard[str(item)] = item, stored or b"{}"
    except (ValueError, RecursionError) as error:
        raise InputError(f"its part {name} is corrupt: {error}") from None
    return shard
