"""What a team calls the fields of its events."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.declare import Group, Kind, parse_pairs, setting

# A team that gives one of these names to another role simply has no such field.
_YIELDING = (
    "position", "row", "shelf", "shelf_propensity", "page", "candidates", "action_features",
    "candidate_features",
)  # fmt: skip
ROLES = {
    "impression": ("id", "time", "action", "context", "propensity", *_YIELDING),
    "reward": ("id", "time", "reward", "reward_id"),
}
_KEYS = sorted(
    {role for roles in ROLES.values() for role in roles}
    | {f"{kind}.{role}" for kind in ROLES for role in ("id", "time")}
)


def _parse_fields(value: Any) -> tuple[tuple[str, str], ...]:
    fields = parse_pairs(value)
    for key, name in fields.items():
        if key not in _KEYS:
            raise InputError(f"has {quote(key)}, expected one of {', '.join(_KEYS)}")
        if not (isinstance(name, str) and name.isprintable() and name) or set(name) & set('"\\'):
            raise InputError(f"has {key}={quote(name)}, expected the name of a JSON field")
    return tuple(sorted(fields.items()))


@dataclass(frozen=True, kw_only=True)
class FieldSettings(Group):
    fields: tuple[tuple[str, str], ...] = setting(
        Kind("ROLE=NAME", _parse_fields, repeatable=True),
        (),
        "Your name for a field of the events, as in action=item or reward.id=impression_id.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for kind in ROLES:
            names = list(self.names(kind).values())
            for name in names:
                if names.count(name) > 1:
                    raise InputError(f"fields gives {quote(name)} two roles in each {kind}")

    def names(self, kind: str) -> Mapping[str, str]:
        """The field that plays each role in an event of this kind."""
        given = dict(self.fields)
        names = {role: given.get(f"{kind}.{role}", given.get(role, role)) for role in ROLES[kind]}
        taken = {name for role, name in names.items() if name != role}
        return {r: name for r, name in names.items() if not (r == name in taken and r in _YIELDING)}


def renamed(event: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """An event whose keys are roles, under a team's names for them."""
    return {names.get(role, role): value for role, value in event.items()}
