"""The errors that the product raises on purpose, and how it quotes a user's value in them."""

import json
import reprlib

_LONGEST_QUOTE = 60


class InputError(ValueError):
    """Bad input or usage. The message names the cause and the place. Commands exit 2."""


class OperationError(RuntimeError):
    """A failure that is not the input's fault, such as a lost broker. Commands exit 1."""


def quote(value: object) -> str:
    """Show a user's value on one short line.

    >>> print(quote("yes\\nplease"))
    "yes\\nplease"
    """
    if not isinstance(value, str):
        return reprlib.repr(value)
    cut = value if len(value) <= _LONGEST_QUOTE else value[:_LONGEST_QUOTE] + "…"
    return json.dumps(cut, ensure_ascii=not cut.isprintable())
