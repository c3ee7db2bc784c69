"""How a setting is declared, and the kinds of value that one can take."""

import dataclasses
import difflib
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from stream_bandit.errors import InputError, quote
from stream_bandit.times import parse_duration


@dataclass(frozen=True)
class Kind:
    """A type of value. `parse` takes it as Python, TOML or text gives it, or as already parsed.

    Its errors leave out the subject ("is 2, expected…"), which the caller knows.
    """

    metavar: str
    parse: Callable[[Any], Any]
    repeatable: bool = False


@dataclass(frozen=True)
class Setting:
    name: str
    kind: Kind
    default: Any
    help: str


def setting(kind: Kind, default: Any, help: str) -> Any:
    """Declare a field of a `Group`. A default of None makes None a valid value."""
    return dataclasses.field(default=default, metadata={"kind": kind, "help": help})


@dataclass(frozen=True, kw_only=True)
class Group:
    """Settings that belong together: immutable, and parsed and checked once."""

    def __post_init__(self) -> None:
        for declared in self.declared():
            value = getattr(self, declared.name)
            if value is None and declared.default is None:
                continue
            try:
                object.__setattr__(self, declared.name, declared.kind.parse(value))
            except InputError as error:
                raise InputError(f"{declared.name} {error}") from None

    @classmethod
    def declared(cls) -> list[Setting]:
        return [
            Setting(field.name, field.metadata["kind"], field.default, field.metadata["help"])
            for field in dataclasses.fields(cls)
        ]

    @classmethod
    def pick(cls, keywords: Mapping[str, Any]) -> Self:
        """Build the group from those of `keywords` that belong to it."""
        names = {declared.name for declared in cls.declared()}
        return cls(**{name: value for name, value in keywords.items() if name in names})


def refuse_unknown(names: Iterable[str], *groups: type[Group]) -> None:
    known = [declared.name for group in groups for declared in group.declared()]
    for name in names:
        if name not in known:
            near = difflib.get_close_matches(name, known, n=1)
            hint = f"; did you mean {near[0]}?" if near else ""
            raise InputError(f"{quote(name)} is not a setting{hint}")


def duration(*, zero: bool = True, infinite: bool = False) -> Kind:
    def parse(value: Any) -> float:
        seconds = parse_duration(value)
        if seconds == 0 and not zero:
            raise InputError(f"is {quote(value)}, expected a duration above zero")
        if math.isinf(seconds) and not infinite:
            raise InputError(f"is {quote(value)}, expected a finite duration")
        return seconds

    return Kind("DURATION", parse)


def number(expected: str = "a number", holds: Callable[[float], bool] = math.isfinite) -> Kind:
    def parse(value: Any) -> float:
        try:
            parsed = math.nan if isinstance(value, bool) else float(value)
        except TypeError, ValueError, OverflowError:
            parsed = math.nan
        if not (math.isfinite(parsed) and holds(parsed)):
            raise InputError(f"is {quote(value)}, expected {expected}")
        return parsed

    return Kind("NUMBER", parse)


def integer(lowest: int, highest: float = math.inf) -> Kind:
    def parse(value: Any) -> int:
        text = str(value).strip()
        if not (text.isdecimal() and lowest <= int(text) <= highest):
            span = f"{lowest} or more" if math.isinf(highest) else f"{lowest} to {highest}"
            raise InputError(f"is {quote(value)}, expected a whole number, {span}")
        return int(text)

    return Kind("N", parse)


def choice(*options: str) -> Kind:
    def parse(value: Any) -> str:
        if (text := str(value).lower()) not in options:
            raise InputError(f"is {quote(value)}, expected one of {', '.join(options)}")
        return text

    return Kind("|".join(options), parse)


def _parse_switch(value: Any) -> bool:
    text = str(value).lower()
    if text not in ("true", "yes", "1", "false", "no", "0"):
        raise InputError(f"is {quote(value)}, expected true or false")
    return text in ("true", "yes", "1")


SWITCH = Kind("", _parse_switch)


def parse_pairs(value: Any) -> dict[str, Any]:
    """Read a mapping, or `key=value` texts, into a flat dictionary with dotted keys.

    One text may hold several pairs, as an environment variable must. Errors show no value,
    since a value may be a secret.

    >>> parse_pairs("a=1,b.c=x,y") == parse_pairs({"a": "1", "b": {"c": "x,y"}})
    True
    """
    if isinstance(value, str):
        value = re.split(r",\s*(?=[\w.]+=)", value)
    if isinstance(value, Mapping):
        value = list(value.items())
    if not isinstance(value, list | tuple):
        raise InputError("is not a list of KEY=VALUE pairs")
    pairs: dict[str, Any] = {}
    for item in value:
        pair = item.split("=", 1) if isinstance(item, str) else item
        if not isinstance(pair, list | tuple) or len(pair) != 2:
            raise InputError("has an entry that is not KEY=VALUE")
        key, inner = str(pair[0]).strip(), pair[1]
        if isinstance(inner, Mapping):
            pairs |= {f"{key}.{name}": leaf for name, leaf in parse_pairs(inner).items()}
        else:
            pairs[key] = inner
    return pairs
