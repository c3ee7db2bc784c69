"""The user's own code, which a setting names."""

from importlib import import_module
from typing import Any

from stream_bandit.errors import InputError


def import_named(name: str, setting: str) -> Any:
    """The object `module:attribute`. The name must come from this process's own settings."""
    module, _, attribute = name.partition(":")
    try:
        return getattr(import_module(module), attribute)
    except Exception as error:
        hint = "; is its folder in PYTHONPATH?" if getattr(error, "name", "") == module else ""
        raise InputError(f"{setting} {name} cannot be loaded: {error}{hint}") from None
