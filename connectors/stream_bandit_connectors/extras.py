"""Connectors whose packages are optional."""

from importlib.util import find_spec

from stream_bandit.errors import InputError


class MissingExtraError(InputError, ImportError):
    """A connector is asked for, and its package is not installed."""


def require(module: str, extra: str) -> None:
    if not find_spec(module):
        raise MissingExtraError(
            f"the {extra} connector needs {module}: run pip install 'stream-bandit[{extra}]' "
            f"in this environment, or pip install '.[{extra}]' in a clone"
        )
