"""What a team calls the fields of its events, and what they mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.declare import Group, Kind, parse_pairs, setting
from stream_bandit.settings.event_types import SHOWN, Worth, parse_event_types
from stream_bandit.settings.paths import check_path, is_under, parse_paths, split_commas, without

# A team that gives one of these names to another role simply has no such field.
_YIELDING = (
    "position", "row", "shelf", "shelf_propensity", "page", "candidates", "action_features",
    "candidate_features", "unit", "arm", "share",
)  # fmt: skip
ROLES = {
    "impression": ("id", "time", "action", "context", "propensity", *_YIELDING),
    "reward": ("id", "time", "reward", "reward_id"),
}
_KEYS = sorted(
    {"type"}
    | {role for roles in ROLES.values() for role in roles}
    | {f"{kind}.{role}" for kind in ROLES for role in ("id", "time")}
)
_PATHS = Kind("FIELD,FIELD", parse_paths, repeatable=True)


def _parse_fields(value: Any) -> tuple[tuple[str, str], ...]:
    fields = parse_pairs(split_commas(value))
    for key, name in fields.items():
        if key not in _KEYS:
            raise InputError(f"has {quote(key)}, expected one of {', '.join(_KEYS)}")
        check_path(name)
    return tuple(sorted(fields.items()))


def _parse_join_on(value: Any) -> tuple[tuple[str, str], ...]:
    if isinstance(entries := split_commas(value), list):
        entries = [(e, e) if isinstance(e, str) and "=" not in e else e for e in entries]
    pairs = parse_pairs(entries).items()
    return tuple(sorted((check_path(shown), check_path(rewarded)) for shown, rewarded in pairs))


@dataclass(frozen=True, kw_only=True)
class FieldSettings(Group):
    fields: tuple[tuple[str, str], ...] = setting(
        Kind("ROLE=NAME", _parse_fields, repeatable=True),
        (),
        "Your name or dotted path for a field of the events, "
        "as in action=item.sku or reward.id=impression_id.",
    )
    context_fields: tuple[str, ...] = setting(
        _PATHS, (), "Fields of an impression to add to its context, or to make one of."
    )
    drop_context: tuple[str, ...] = setting(
        _PATHS, (), "Fields of the context to drop before it is copied or learned from."
    )
    event_types: tuple[tuple[str, str], ...] = setting(
        Kind("TYPE=MEANING", parse_event_types, repeatable=True),
        (),
        "What each type of event is, as in view=impression,click=1,purchase=price,refund=-price. "
        "Other types are skipped.",
    )
    join_on: tuple[tuple[str, str], ...] = setting(
        Kind("FIELD[=FIELD]", _parse_join_on, repeatable=True),
        (),
        "Join on these fields in place of the id, as in user_id,action=items.sku. "
        "Where the names differ, the impression's comes first.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for kind in ROLES:
            names = list(self.names(kind).values())
            for name in names:
                if names.count(name) > 1:
                    raise InputError(f"fields gives {quote(name)} two roles in each {kind}")
        if "type" in dict(self.fields) and not self.event_types:
            raise InputError("fields names the type, so event_types must say what each one means")

    def names(self, kind: str) -> Mapping[str, str]:
        """The field that plays each role in an event of this kind."""
        given = dict(self.fields)
        names = {role: given.get(f"{kind}.{role}", given.get(role, role)) for role in ROLES[kind]}
        taken = {name for role, name in names.items() if name != role}
        return {r: name for r, name in names.items() if not (r == name in taken and r in _YIELDING)}

    @property
    def type_field(self) -> str:
        return dict(self.fields).get("type", "type")

    @property
    def worths(self) -> dict[str, Worth]:
        """The types that are rewards."""
        return {name: Worth.parse(text) for name, text in self.event_types if text != SHOWN}

    @property
    def valued_paths(self) -> list[str]:
        """The fields that rewards of some type take their value from."""
        return [path for worth in self.worths.values() for path in worth.paths]

    @property
    def shown_types(self) -> set[str]:
        """The types that are named as impressions."""
        return {name for name, text in self.event_types if text == SHOWN}

    @property
    def adds_up(self) -> bool:
        """Whether types give amounts or penalties, of which `max` would lose all but one."""
        return any(worth.paths or worth.factor < 0 for worth in self.worths.values())

    def meaning(self) -> dict[str, str]:
        """The settings that say what is read. A field may be dropped at any time."""
        pairs = {"fields": self.fields, "event_types": self.event_types, "join_on": self.join_on}
        texts = {name: ",".join(map("=".join, each)) for name, each in pairs.items()}
        return texts | {"context_fields": ",".join(self.context_fields)}

    def joined_paths(self, kind: str) -> list[str]:
        """The fields of `join_on` in an event of this kind.

        In an impression, `action`, `unit` and `context` stand for the fields with these roles.
        """
        if kind == "reward":
            return [path for _, path in self.join_on]
        names = self.names(kind)
        roles = {role: names.get(role, role) for role in ("action", "unit", "context")}
        parts = (path.partition(".") for path, _ in self.join_on)
        return [roles.get(head, head) + dot + rest for head, dot, rest in parts]

    def read_paths(self, kind: str) -> list[str]:
        """The fields that are read of an event of this kind, its context aside."""
        roles = [name for role, name in self.names(kind).items() if role != "context"]
        typed = [self.type_field, *self.valued_paths] if self.event_types else []
        return [*roles, *typed, *self.joined_paths(kind)]

    def without_dropped(self, context: Any) -> Any:
        """The context less the fields of `drop_context`. The one that is given is not changed."""
        if self.drop_context and isinstance(context, Mapping):
            return without(context, self.drop_context)
        return context


def renamed(event: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """An event whose keys are roles, under a team's names for them.

    >>> renamed({"id": 7, "action": "boots"}, {"action": "item.sku"})
    {'id': 7, 'item': {'sku': 'boots'}}
    """
    flat = {names.get(role, role): value for role, value in event.items()}
    for path in [name for name in flat if "." in name]:
        # Inside another field it would change that one, and a flat name is read as well.
        if not any(
            is_under(path, other)
            for other in map(names.get, event, event, strict=True)
            if other != path
        ):
            *parents, leaf = path.split(".")
            inner = flat
            for parent in parents:
                inner = inner.setdefault(parent, {})
            inner[leaf] = flat.pop(path)
    return flat
