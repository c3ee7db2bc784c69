"""Properties for the Kafka client, some of which are secrets."""

import re
from collections.abc import Mapping
from typing import Any

from stream_bandit.errors import InputError
from stream_bandit.settings.declare import Kind, parse_pairs

_SECRET_KEY = re.compile(
    r"(password|secret|jaas.config|key.pem|user.info|auth.token)$", re.IGNORECASE
)
_NEXT_PAIR = re.compile(r",\s*(?=[\w.-]+=)")
_NEXT_SECURITY_PAIR = re.compile(
    r",\s*(?=(?:sasl|ssl|security|basic|bearer)[._-][\w.-]+=)", re.IGNORECASE
)


class ClientProperties(dict[str, Any]):
    """They may hold secrets, so they print as their keys."""

    def __repr__(self) -> str:
        return f"ClientProperties({sorted(self)})"


def refuse_visible_secrets(properties: Mapping[str, Any]) -> None:
    for key, value in properties.items():
        if _is_literal_secret(key, str(value)):
            raise InputError(
                f"has a secret in {key}, which other users can see with ps; "
                f"give {key}=env:NAME or {key}=file:PATH"
            )


def _is_literal_secret(key: str, value: str) -> bool:
    is_secret = _SECRET_KEY.search(key.strip()) or ("proxy" in key.lower() and "@" in value)
    return bool(is_secret) and not value.startswith(("env:", "file:"))


def _split(text: str) -> list[str]:
    """The pairs in one text. A password may itself look like several.

    >>> _split("client.id=me,sasl.password=a,b=c,sasl.username=me")
    ['client.id=me', 'sasl.password=a,b=c', 'sasl.username=me']
    """
    pairs, rest = [], [text]
    while rest:
        key, _, value = rest[0].partition("=")
        boundary = _NEXT_SECURITY_PAIR if _is_literal_secret(key, value) else _NEXT_PAIR
        pair, *rest = boundary.split(rest[0], maxsplit=1)
        pairs.append(pair)
    return pairs


def _parse(value: Any) -> ClientProperties:
    return ClientProperties(parse_pairs(_split(value) if isinstance(value, str) else value))


PROPERTIES = Kind("KEY=VALUE", _parse, repeatable=True)
