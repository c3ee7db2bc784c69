"""A contextual bandit for teams on Kafka."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stream_bandit.errors import InputError

if TYPE_CHECKING:
    from stream_bandit.bandit import Bandit
    from stream_bandit.evaluation.arrays import as_log
    from stream_bandit.evaluation.evaluate import evaluate
    from stream_bandit.snapshot.file import load

__all__ = ["Bandit", "InputError", "as_log", "evaluate", "load"]

# Imported on first use: they bring in numba, which a command's --help should not wait for.
_HOMES = {
    "Bandit": "stream_bandit.bandit",
    "as_log": "stream_bandit.evaluation.arrays",
    "evaluate": "stream_bandit.evaluation.evaluate",
    "load": "stream_bandit.snapshot.file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
