"""What one request was given: the answer for its caller, and an impression for each slot."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import msgspec

from stream_bandit.events.encode import encode_checked
from stream_bandit.features.catalogue import Catalogue, flat_features
from stream_bandit.features.context import flatten
from stream_bandit.ids import Id, check_id
from stream_bandit.pipeline.clients.live import Policy
from stream_bandit.pipeline.operators.split import Picks
from stream_bandit.policy import request
from stream_bandit.policy.decision import Decision, Shelf
from stream_bandit.telemetry.arms import Arm, arm_label


class Choice(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    id: Id
    action: Id
    propensity: float | None  # None only for the caller's own choice
    score: float | None  # None, as is the policy, for that and for a random baseline's
    policy: int | None  # the snapshot's version, or None before the first
    page: Id | None = None
    arm: Arm | None = None  # None outside a split test


#: A card's action, propensity, score and features.
_Card = tuple[Id, float | None, float | None, Any]


class _Row(NamedTuple):
    cards: list[_Card]
    candidates: list[Id] | None
    shelf: Id | None = None
    title: Any = None
    propensity: float | None = None


class Assigned(NamedTuple):
    """A request's place in a split test."""

    arm: Arm
    test: int
    share: float


class Served(NamedTuple):
    """Slots are numbered in reading order. Slot n of a page has the id `{page}:{n}`."""

    call: str  # choose, rank or grid
    id: Id
    policy: int | None
    context: Any
    rows: list[_Row]
    unique: bool = False
    #: The request's features, for evaluation. A page would repeat them in each of its slots.
    candidate_features: dict[str, Any] | None = None
    unit: Id | None = None
    assigned: Assigned | None = None

    @classmethod
    def choose(cls, policy: Policy, id: Id, context: Any, candidates: Any, values: Any) -> Self:
        offer = policy.bandit.available(candidates)
        cards = [policy.bandit.choose(context, offer, values=values)]
        features = None
        if isinstance(offer, dict):
            features = {str(action): each for action, each in offer.items() if each is not None}
        rows = [_row(policy, cards, offer)]
        return cls("choose", id, policy.version, context, rows, False, features or None)

    @classmethod
    def rank(
        cls, policy: Policy, id: Id, context: Any, k: int, candidates: Any, values: Any
    ) -> Self:
        offer = policy.bandit.available(candidates)
        cards = policy.bandit.rank(context, k, offer, values=values)
        return cls("rank", _page_id(id), policy.version, context, [_row(policy, cards, offer)])

    @classmethod
    def grid(
        cls, policy: Policy, id: Id, context: Any, shelves: Any, *size: int, **options: Any
    ) -> Self:
        """`size` and `options` are the other arguments of `Bandit.grid`."""
        offers = policy.bandit.available_shelves(shelves)
        rows = [
            _row(policy, shelf.cards, offers[shelf.id], shelf.id, shelf.title, shelf.propensity)
            for shelf in policy.bandit.grid(context, offers, *size, **options)
        ]
        return cls("grid", _page_id(id), policy.version, context, rows, bool(options.get("unique")))

    def instead(
        self, picks: Picks, policy: Policy, offers: request.Offers, titles: Mapping[str, Id]
    ) -> Self:
        """The same request with a baseline's answer. `offers` are by shelf, as `picks` are."""
        rows, by_text = [], {str(shelf): offer for shelf, offer in offers.items()}
        for shelf, chance, cards in picks:
            offer = by_text.get(str(shelf))
            if offer and not {str(action) for action, _ in cards} <= set(map(str, offer)):
                offer = None  # the caller chose from other candidates
            catalogue = policy.bandit.catalogue
            described: list[_Card] = [
                (a, p, None, _features(a, offer, catalogue)) for a, p in cards
            ]
            title = titles.get(str(shelf), shelf)
            rows.append(
                _Row(described, None if offer is None else list(offer), shelf, title, chance)
            )
        features = self.candidate_features if rows[0].candidates else None
        return self._replace(policy=None, rows=rows, candidate_features=features)

    @property
    def arm(self) -> Arm | None:
        return self.assigned.arm if self.assigned else None

    @property
    def slots(self) -> int:
        return sum(len(row.cards) for row in self.rows)

    def choice(self) -> Choice:
        """The answer of `choose`."""
        action, propensity, score, _ = self.rows[0].cards[0]
        return Choice(self.id, action, propensity, score, self.policy, None, self.arm)

    def shelves(self) -> list[Shelf[Choice]]:
        """The answer of `grid`. That of `rank` is in the cards of its only shelf."""
        ids, common = self._slot_ids(), (self.policy, self.id, self.arm)
        shelves: list[Any] = []
        for row in self.rows:
            cards = [Choice(next(ids), *card[:3], *common) for card in row.cards]
            shelves.append(Shelf(row.shelf, row.title, row.propensity, cards))  # type: ignore[arg-type]
        return shelves

    def impressions(self, slots: Iterable[int] | None = None) -> list[dict[str, Any]]:
        """Those of `slots`, or all. They are by role, with None for an absent field."""
        if self.call != "choose":
            return list(self._of_page(set(range(self.slots) if slots is None else slots)))
        (row,) = self.rows
        event = self._impression(self.id, row.cards[0], row.candidates)
        event["candidate_features"] = self.candidate_features
        return [event]

    def to_bytes(self) -> bytes:
        """Compact, and safe from later changes to the caller's context."""
        return encode_checked(self._asdict())

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        fields = json.loads(data)
        assigned = fields["assigned"] and Assigned(*fields["assigned"])
        return cls(
            **fields | {"rows": [_Row(*row) for row in fields["rows"]], "assigned": assigned}
        )

    def _of_page(self, wanted: set[int]) -> Iterator[dict[str, Any]]:
        """A slot's `candidates` are those that were left for it, so that it can be learned and
        evaluated alone, whichever other slots were seen.
        """
        ids = enumerate(self._slot_ids())
        placed: set[str] = set()
        for number, row in enumerate(self.rows):
            left = {key: each for each in row.candidates or () if (key := str(each)) not in placed}
            for position, card in enumerate(row.cards):
                slot, slot_id = next(ids)
                if slot in wanted:
                    yield self._impression(slot_id, card, list(left.values()) or None) | {
                        "page": self.id,
                        "shelf": row.shelf,
                        "shelf_propensity": None if row.shelf is None else row.propensity,
                        "row": number if self.call == "grid" else None,
                        "position": position,
                    }
                left.pop(str(card[0]), None)
                if self.unique:
                    placed.add(str(card[0]))

    def _impression(self, id: Id, card: _Card, candidates: list[Id] | None) -> dict[str, Any]:
        event = {
            "id": id,
            "action": card[0],
            "context": self.context,
            "propensity": card[1],
            "candidates": candidates,
            "policy": self.policy,
            "action_features": card[3],
        }
        if self.unit is not None:
            event["unit"] = self.unit
        if self.assigned:
            arm, test, share = self.assigned
            event |= {"arm": arm_label(arm, test), "share": share}
        return event

    def _slot_ids(self) -> Iterator[Id]:
        return (f"{self.id}:{slot}" for slot in range(self.slots))


def _page_id(id: Id) -> Id:
    check_id(f"{id}:{request.MAX_SLOTS}", "id, with a slot's number,")
    return id


def _row(policy: Policy, cards: list[Decision], offer: request.Offer | None, *shelf: Any) -> _Row:
    catalogue = policy.bandit.catalogue
    described: list[_Card] = [
        (card.action, card.propensity, card.score, _features(card.action, offer, catalogue))
        for card in cards
    ]
    return _Row(described, None if offer is None else list(offer), *shelf)


def _features(action: Id, offer: request.Offer | None, catalogue: Catalogue) -> Any:
    """As the model saw them: the request's, and the catalogue's for every other field."""
    features = catalogue.get(action) if catalogue else None
    if isinstance(offer, dict):
        given = offer[action] if action in offer else offer[_as_given(action, offer)]
        if given is not None:
            features = (features or {}) | flat_features(*flatten(given))
    return features or None


def _as_given(action: Id, offer: Iterable[Id]) -> Id:
    return next(each for each in offer if str(each) == str(action))
