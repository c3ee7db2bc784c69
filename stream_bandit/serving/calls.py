"""What each POST does."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from stream_bandit.errors import InputError, OperationError, quote
from stream_bandit.features.catalogue import of_item
from stream_bandit.features.context import check_number, flatten
from stream_bandit.ids import Id
from stream_bandit.pipeline.clients.served import Choice
from stream_bandit.serving import messages
from stream_bandit.serving.messages import MAX_CANDIDATES, MAX_DECISIONS
from stream_bandit.serving.source import Source

REWARD_SECONDS = 5.0
# Each impression repeats its request's context and candidates.
MAX_LOGGED_BYTES = 32 * 2**20


def choose(source: Source, body: messages.Choose) -> Choice:
    """Choose one action."""
    _admit(source, body.candidates)
    return source.chooser.choose(
        body.context,
        body.candidates,
        values=body.values,
        id=body.id,
        shown=body.shown,
        unit=body.unit,
        own=body.own,
    )


def choose_many(source: Source, body: messages.ChooseMany) -> messages.Choices:
    """Choose one action for each context. If one is refused, none is logged."""
    _check_size("contexts", len(body.contexts), body.candidates)
    _admit(source, body.candidates)
    choices = source.chooser.choose_many(
        body.contexts, body.candidates, ids=body.ids, units=body.units, **_options(body)
    )
    return messages.Choices(choices)


def rank(source: Source, body: messages.Rank) -> messages.Choices:
    """Fill a ranked list, top first. Each slot has its own id, propensity and reward."""
    longest = max(len(body.candidates or ()) or body.k, len(body.own or ()))
    _check_size("k", min(body.k, longest), body)
    _admit(source, body.candidates)
    choices = source.chooser.rank(
        body.context, body.k, body.candidates, id=body.id, unit=body.unit, **_options(body)
    )
    return messages.Choices(choices)


def grid(source: Source, body: messages.Grid) -> messages.Page:
    """Fill a page of shelves. Each card has its own id, propensity and reward."""
    lengths = [len(each) for each in body.shelves.values()]
    if sum(lengths) > MAX_CANDIDATES:
        raise InputError(
            f"shelves has {sum(lengths):,} candidates; the limit is {MAX_CANDIDATES:,}"
        )
    slots = max(
        min(body.rows, len(shelves)) * min(body.columns, max(map(len, shelves), default=0))
        for shelves in (body.shelves.values(), (body.own or {}).values())
    )
    _check_size("rows × columns", slots, body)
    _admit(source, *body.shelves.values())
    page = body.context, body.shelves, body.rows, body.columns
    options: dict[str, Any] = _options(body) | {"unique": body.unique, "titles": body.titles}
    return messages.Page(source.chooser.grid(*page, **options, id=body.id, unit=body.unit))


def shown(source: Source, body: messages.Shown) -> messages.Noted:
    """Log a decision that was made with shown=false. Call the server that made it."""
    source.chooser.shown(body.id)
    return messages.Noted(body.id)


async def reward(source: Source, body: messages.Reward) -> messages.Receipt:
    """Store a reward. The answer comes once it is stored; after a 503, send it again."""
    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[OperationError | None] = loop.create_future()

    def settle(error: OperationError | None) -> None:
        if not outcome.done():
            outcome.set_result(error)

    def on_done(error: OperationError | None) -> None:
        with suppress(RuntimeError):  # the server stopped before the broker answered
            loop.call_soon_threadsafe(settle, error)

    check_number(body.reward, "reward")  # the learner would reject it, and its impression too
    source.chooser.reward(body.id, body.reward, reward_id=body.reward_id, on_done=on_done)
    late = f"the reward was not stored within {REWARD_SECONDS:g}s; send it again, it counts once"
    timer = loop.call_later(REWARD_SECONDS, settle, OperationError(late))
    error = await outcome
    timer.cancel()
    if error:
        raise error
    return messages.Receipt(body.id, source.stores)


def _options(
    body: messages.ChooseMany | messages.Rank | messages.Grid,
) -> dict[str, Any]:
    return {"values": body.values, "shown": body.shown, "own": body.own}


def _check_size(field: str, decisions: int, repeated: object) -> None:
    if decisions > MAX_DECISIONS:
        raise InputError(f"{field} is {decisions:,} decisions; the limit is {MAX_DECISIONS:,}")
    if (size := decisions * len(msgspec.json.encode(repeated))) > MAX_LOGGED_BYTES:
        raise InputError(
            f"{field} is {decisions:,} decisions, which could log {size:,} bytes; "
            f"the limit is {MAX_LOGGED_BYTES:,}"
        )


def _admit(source: Source, *offers: Iterable[Id] | None) -> None:
    for candidates in offers:
        if candidates:
            _check_features(candidates)
            source.newcomers.note(candidates)


def _check_features(candidates: object) -> None:
    """A model may read only those of the action that it draws, but all may be logged."""
    if type(candidates) is dict:
        for action, features in candidates.items():
            try:
                if features is not None:
                    flatten(features)
            except InputError as error:
                raise InputError(of_item(f"candidates: {quote(action)}", str(error))) from None


class Call(NamedTuple):
    """The types of its body and answer, and its summary, are those of `run`."""

    run: Callable[[Source, Any], Any]
    example: dict[str, Any]


_VISIT = {"context": {"device": "ios", "visits": 3}}
_OFFER = {"candidates": ["boots", "coat", "hat"]}
_SHELVES = {"shelves": {"new": ["hat", "tent"], "sale": ["boots", "coat"]}}
CALLS = {
    "/v1/choose": Call(choose, _VISIT | _OFFER | {"id": "visit-17"}),
    "/v1/choose-many": Call(choose_many, {"contexts": [{"visits": 3}, {"visits": 1}]} | _OFFER),
    "/v1/rank": Call(rank, _VISIT | _OFFER | {"k": 2}),
    "/v1/grid": Call(grid, _VISIT | _SHELVES | {"rows": 2, "columns": 2}),
    "/v1/shown": Call(shown, {"id": "visit-17"}),
    "/v1/reward": Call(reward, {"id": "visit-17", "reward": 1}),
}
