"""The bodies of requests and answers. The OpenAPI schema is made from them."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from stream_bandit.ids import MAX_ID_LENGTH
from stream_bandit.pipeline.clients.served import Choice
from stream_bandit.policy.decision import Shelf

MAX_BODY_BYTES = 2**20
MAX_CANDIDATES = 10_000
MAX_DECISIONS = 1_000

Id = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)] | int
Count = Annotated[int, Meta(ge=1, le=MAX_DECISIONS)]
Context = Annotated[
    dict[str, Any] | list[float | bool | None],
    Meta(description="What is known of the visit: an object, or a list of numbers."),
]
_Ids = Annotated[list[Id], Meta(max_length=MAX_CANDIDATES)]
_Described = Annotated[dict[str, Any], Meta(max_length=MAX_CANDIDATES)]
Candidates = Annotated[
    _Ids | _Described | None,
    Meta(description="Ids, or an object from id to features. Without it, all known actions."),
]
OwnId = Annotated[
    Id | None,
    Meta(description="Your own id. A retry with it gets the same answer, and counts once."),
]
Unit = Annotated[
    Id | None,
    Meta(description="Whom it is for, such as a user's id. It decides the arm of a split test."),
]
_OWN = Meta(description="What you would have shown, for a split test whose baseline is own.")


class Request(Struct, kw_only=True, forbid_unknown_fields=True, gc=False):
    pass


class Offer(Request, kw_only=True):
    values: Annotated[
        dict[str, float] | None,
        Meta(description="A number for each candidate, such as its price: act on value × score."),
    ] = None
    shown: Annotated[
        bool, Meta(description="If false, it is logged only at /v1/shown or at its reward.")
    ] = True


class Choose(Offer):
    context: Context
    candidates: Candidates = None
    id: OwnId = None
    unit: Unit = None
    own: Annotated[Id | None, _OWN] = None


class ChooseMany(Offer):
    contexts: Annotated[
        list[Context], Meta(max_length=MAX_DECISIONS, description="One for each decision.")
    ]
    candidates: Candidates = None
    ids: Annotated[list[Id] | None, Meta(description="Your own id for each context.")] = None
    units: Annotated[list[Id | None] | None, Meta(description="The unit of each context.")] = None
    own: Annotated[list[Id | None] | None, _OWN] = None


class Rank(Offer):
    context: Context
    k: Annotated[Count, Meta(description="The most slots to fill.")]
    candidates: Candidates = None
    id: OwnId = None
    unit: Unit = None
    own: Annotated[_Ids | None, _OWN] = None


class Grid(Offer):
    context: Context
    shelves: Annotated[
        dict[str, _Ids | _Described],
        Meta(max_length=MAX_DECISIONS, description="From each shelf's id to its candidates."),
    ]
    rows: Annotated[Count, Meta(description="The most shelves to show.")]
    columns: Annotated[Count, Meta(description="The most cards on each.")]
    unique: Annotated[bool, Meta(description="Show no item twice on the page.")] = False
    titles: Annotated[
        dict[str, str] | None, Meta(description="From a shelf's id to its title.")
    ] = None
    id: OwnId = None
    unit: Unit = None
    own: Annotated[dict[str, _Ids] | None, _OWN] = None


class Shown(Request):
    id: Annotated[Id, Meta(description="Of a decision or a slot, or of a whole page.")]


class Reward(Request):
    id: Annotated[Id, Meta(description="Of the decision or slot that earned it.")]
    reward: Annotated[float, Meta(description="Any finite number.")] = 1.0
    reward_id: Annotated[
        Id | None, Meta(description="Tells apart several rewards for one decision.")
    ] = None


class Choices(Struct):
    choices: list[Choice]


class Page(Struct):
    shelves: list[Shelf[Choice]]


class Noted(Struct):
    id: Id


class Receipt(Struct):
    id: Id
    stored: Annotated[bool, Meta(description="False only with --policy and no --events.")]


class Health(Struct):
    status: Literal["ok", "degraded"]
    problems: Annotated[list[str], Meta(description="Why it is degraded.")]
    broker: Literal["up", "down", "none"]
    policy: Annotated[int | None, Meta(description="The version in use; null before the first.")]
    optimism: Annotated[float, Meta(description="From +1 to −1, with the policy's age counted.")]
    age: Annotated[float | None, Meta(description="Seconds since the learner was heard from.")]
    pinned: bool
    logged: Annotated[int, Meta(description="Decisions that are stored.")]
    waiting: Annotated[int, Meta(description="Decisions on their way to the log.")]
    unlogged: Annotated[int, Meta(description="Decisions that could not be logged.")]


class Problem(Struct):
    error: Annotated[str, Meta(description="The cause, with the field at fault.")]
