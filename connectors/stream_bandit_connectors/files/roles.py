"""Which column is what: by its usual name, or as the settings say."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.columns import ColumnSettings

USUAL_NAMES = {
    "action": (
        "action", "action_id", "arm", "item_id", "item", "product_id", "article_id", "ad_id",
        "variant", "treatment",
    ),
    "reward": (
        "reward", "click", "clicked", "clicks", "is_click", "converted", "conversion", "outcome",
        "label",
    ),
    "propensity": (
        "propensity", "propensity_score", "pscore", "action_prob", "probability", "prob",
        "action_probability", "logging_propensity", "logging_probability", "logging_prob",
    ),
    "time": ("timestamp", "time", "event_time", "ts", "datetime", "created_at", "date"),
    "id": ("id", "event_id", "impression_id", "decision_id"),
    "candidates": ("candidates",),
    "position": ("position",),
    "row": ("row", "shelf_row"),
    "shelf": ("shelf", "shelf_id"),
    "shelf_propensity": ("shelf_propensity",),
    "page": ("page", "page_id"),
    "action_features": ("action_features",),
    "candidate_features": ("candidate_features",),
    "reward_id": ("reward_id",),
    "unit": ("unit",),
    "arm": ("arm",),
    "share": ("share",),
}  # fmt: skip
# An impression's policy, and row numbers. They say nothing about the visitor.
_BOOKKEEPING = (
    "policy", "index", "row_number", "row_id", "row_num", "row_index", "row_no", "idx", "#",
)  # fmt: skip
# Unnamed columns, ids of one person or one occasion, and further propensities.
_NO_FEATURE = re.compile(
    r"|(unnamed:|indexlevel)\d+|.*(uuid|guid|pscore)|.*propensity.*|uid"
    r"|(user|session|visitor|visit|customer|client|member|account|device|cookie|anonymous"
    r"|request|trace|correlation|order|transaction|click|view|record|log|message)id"
)
NONE = "none"
_MOST_LISTED = 12


@lru_cache(1 << 12)
def plain(name: str) -> str:
    """Make `Item ID`, `itemId` and `item_id` one name."""
    return re.sub(r"[\s_-]+", "", name.casefold())


_USUAL = {plain(name) for names in USUAL_NAMES.values() for name in names}
# A page that is no page's id, such as home, is a feature. So is a unit such as kg, or a share.
_ALSO_FEATURES = (*USUAL_NAMES["page"], "unit", "share")
_RESERVED = _USUAL.union(map(plain, _BOOKKEEPING)).difference(map(plain, _ALSO_FEATURES))


@dataclass(frozen=True)
class Shape:
    """The roles that a kind of file must have, and those that it may have."""

    required: tuple[str, ...]
    optional: tuple[str, ...]


_DETAILS = (
    "candidates", "page", "shelf", "shelf_propensity", "row", "position", "action_features",
    "candidate_features", "unit", "arm", "share",
)  # fmt: skip
JOINED_LOG = Shape(("action", "reward"), ("propensity", "time", "id", *_DETAILS))
IMPRESSIONS = Shape(("id", "action"), ("propensity", "time", *_DETAILS))
REWARDS = Shape(("id",), ("reward", "time", "reward_id"))


def count_expected(names: Sequence[str], settings: ColumnSettings) -> int:
    given = {plain(getattr(settings, role, None) or "id") for role in USUAL_NAMES}
    return len((_USUAL | given).intersection(map(plain, names)))


def assign_roles(
    path: str, names: Sequence[str], shape: Shape, settings: ColumnSettings
) -> dict[str, str]:
    """Return the column of each role that has one."""
    roles = (*shape.required, *shape.optional)
    given = {role: name for role in roles if (name := getattr(settings, role, None))}
    taken = {}
    for role, wanted in given.items():
        found = [wanted] if wanted in names else [n for n in names if plain(n) == plain(wanted)]
        if found:
            taken[role] = found[0]
        elif wanted != NONE or role in shape.required:
            flag = "--" + role.replace("_", "-")
            raise InputError(f"{path} has no column {quote(wanted)} for {flag}; {_has(names)}")
    if len(set(taken.values())) < len(taken):
        raise InputError(f"{path}: one column is given two roles, in {taken}")
    for role in roles:
        if role in given:
            continue
        free = [name for name in names if name not in taken.values()]
        found = [
            name for usual in USUAL_NAMES[role] for name in free if plain(name) == plain(usual)
        ]
        if len(found) > 1 and role in ("action", "reward") and plain(found[0]) != role:
            raise InputError(
                f"{path}: the {role} may be any of {listed(found)}; name it with --{role}"
            )
        if found:
            taken[role] = found[0]
        elif role in shape.required:
            raise InputError(f"{path} has no {role} column; name it with --{role}; {_has(names)}")
    return {role: taken[role] for role in roles if role in taken}


def is_reserved(name: str) -> bool:
    """Whether a column is a feature only when it is asked for."""
    return plain(name) in _RESERVED or bool(_NO_FEATURE.fullmatch(plain(name)))


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(
        plain(name) == plain(pattern) or fnmatchcase(name.casefold(), pattern.casefold())
        for pattern in patterns
    )


def listed(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_LISTED
    return ", ".join(map(quote, names[:_MOST_LISTED])) + (f" and {rest} more" if rest > 0 else "")


def _has(names: Sequence[str]) -> str:
    return f"it has {listed(names)}"
