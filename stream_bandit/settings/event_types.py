"""What each type of event in a general topic stands for."""

import math
from typing import Any, NamedTuple

from stream_bandit.errors import InputError, quote
from stream_bandit.settings.declare import parse_pairs
from stream_bandit.settings.paths import check_path, split_commas

SHOWN = "impression"


class Worth(NamedTuple):
    """A reward is `factor` times the product of the fields at `paths`."""

    factor: float
    paths: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Worth:
        """
        >>> Worth.parse("-items.price * 0.5")
        Worth(factor=-0.5, paths=('items.price',))
        """
        factor, paths = -1.0 if text.startswith("-") else 1.0, []
        for term in map(str.strip, text.removeprefix("-").split("*")):
            try:
                factor *= float(term)
            except ValueError:
                paths.append(check_path(term))
        if not math.isfinite(factor):
            raise InputError(f"has {quote(text)}, expected a finite number")
        return cls(factor, tuple(paths))


def parse_event_types(value: Any) -> tuple[tuple[str, str], ...]:
    types = {}
    for name, meaning in parse_pairs(split_commas(value)).items():
        if not name or type(meaning) not in (str, int, float):
            raise InputError(
                f"has {quote(name)}={quote(meaning)}, expected a number, a field or {SHOWN}"
            )
        types[name] = str(meaning).strip()
        Worth.parse(types[name])
    if types and set(types.values()) == {SHOWN}:
        raise InputError("names no reward; add one, as in click=1")
    return tuple(sorted(types.items()))
