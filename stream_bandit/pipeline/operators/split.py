"""A split test in a client: which arm a unit is in, and what the baseline gives it."""

import random
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec
import xxhash

from stream_bandit.errors import InputError, quote
from stream_bandit.ids import Id, check_id
from stream_bandit.policy import request
from stream_bandit.telemetry.arms import Arm

Baseline = Literal["random", "own", "policy"]
#: An action with its propensity, which the caller's own choice lacks.
Pick = tuple[Id, float | None]
#: Top first: each shelf's id, its propensity and its cards. A list has one shelf, with no id.
Picks = list[tuple[Id | None, float | None, list[Pick]]]


class Split(msgspec.Struct, frozen=True):
    """The order in the control topic. For a policy it follows a whole copy of that."""

    test: int
    salt: int
    share: float  # of the units, for the bandit
    baseline: Baseline
    version: int | None = None  # of a baseline that is a policy

    def arm_of(self, unit: Id) -> Arm:
        """A unit has a fixed place from 0 to 1, so a larger share only adds units to the bandit."""
        place = xxhash.xxh3_64_intdigest(str(unit).encode(errors="surrogatepass"), self.salt)
        return "bandit" if place < self.share * 2**64 else "baseline"


def draw_evenly(
    shelves: Mapping[Any, Iterable[Id]], rows: int, columns: int, unique: bool, rng: random.Random
) -> Picks:
    """Each shelf and card evenly among those that are left, with its exact propensity.

    >>> draw_evenly({None: ["boots", "coat"]}, 1, 2, False, random.Random(0))
    [(None, 1.0, [('coat', 0.5), ('boots', 1.0)])]
    """
    left, page = {shelf: list(offer) for shelf, offer in shelves.items()}, Picks()
    while left and len(page) < rows:
        chance, shelf = 1 / len(left), rng.choice(list(left))
        offer = left.pop(shelf)
        cards = rng.sample(offer, min(columns, len(offer)))
        page.append((shelf, chance, [(card, 1 / (len(offer) - n)) for n, card in enumerate(cards)]))
        if unique:
            placed = set(map(str, cards))
            rest = {key: [a for a in each if str(a) not in placed] for key, each in left.items()}
            left = {key: each for key, each in rest.items() if each}
    return page


def own_picks(call: str, own: Any, rows: int, columns: int) -> Picks:
    """The caller's own answer to a call, cut to the size that was asked for."""
    if call == "choose":
        return [(None, None, [(check_id(own, "own"), None)])]
    if call == "grid" and not isinstance(own, Mapping):
        raise InputError(f"own is {quote(own)}, expected a mapping from a shelf's id to its items")
    try:
        shelves: Any = (
            request.check_shelves(own) if call == "grid" else {None: request.distinct(own)}
        )
    except InputError as error:
        raise InputError(f"own: {error}") from None
    return [
        (shelf, None, [(action, None) for action in list(actions)[:columns]])
        for shelf, actions in list(shelves.items())[:rows]
    ]
