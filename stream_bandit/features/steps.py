"""Feature steps: the user's own code, which rewrites each context before the model sees it.

A policy records its step as `module:attribute@fingerprint`. Only a name from this process's own
settings is ever imported; one from a snapshot is merely compared with those.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import flat_features
from stream_bandit.features.context import flatten
from stream_bandit.imports import import_named
from stream_bandit.settings.bandit import BanditSettings

_allowed: dict[str, Step] = {}


@dataclass(frozen=True)
class Step:
    name: str
    fingerprint: str
    function: Callable[[dict[str, Any]], Any]

    @property
    def pinned(self) -> str:
        return f"{self.name}@{self.fingerprint}"

    def one(self, context: Any) -> Any:
        return self._apply(flat_features(*flatten(context)))

    def many(self, contexts: ContextBatch) -> tuple[ContextBatch, dict[int, str]]:
        """A row on which the step fails is left empty, with its reason."""
        rows, failed = [], {}
        names = [contexts.names[code] for code in contexts.codes.tolist()]
        values = contexts.values.tolist()
        for row, (start, stop) in enumerate(pairwise(contexts.starts.tolist())):
            try:
                rows.append(self._apply(flat_features(names[start:stop], values[start:stop])))
            except InputError as error:
                rows.append({})
                failed[row] = str(error)
        batch, invalid = ContextBatch.build(rows)
        return batch, invalid | failed

    def _apply(self, features: dict[str, Any]) -> Any:
        try:
            return self.function(in_order(features))
        except Exception as error:
            cause = f"{type(error).__name__} {quote(str(error))}"
            raise InputError(f"the transform {self.name} fails on this context: {cause}") from None


def in_order(features: dict[str, Any]) -> dict[str, Any]:
    """The same whichever way the context came: as JSON, a table's row or an object."""
    return {
        field: sorted(value) if type(value) is list else value
        for field, value in sorted(features.items())
    }


def allow(transform: str) -> Step:
    """Import the step that the user's own settings name, so that policies may use it."""
    name = str(BanditSettings(transform=transform).transform).partition("@")[0]
    found = import_named(name, "transform")
    fingerprint = getattr(found, "fingerprint", None)
    if not (callable(found) and re.fullmatch(r"\w{1,64}", fingerprint or "")):
        raise InputError(
            f"transform {name} is not a frozen step, so learning and serving could get different "
            "features; pass a River transformer through stream_bandit_connectors.river.freeze"
        )
    _allowed[name] = Step(name, str(fingerprint), found)
    return allowed(transform)


def allowed(transform: str) -> Step:
    """The step that a policy records. This imports nothing."""
    name, _, fingerprint = transform.partition("@")
    if (step := _allowed.get(name)) is None:
        raise InputError(
            f"it was learned with the transform {quote(name)}; "
            "if you trust that code, name it with --transform or transform="
        )
    if fingerprint not in ("", step.fingerprint):
        raise InputError(
            f"the transform {name} has changed: its fingerprint was {fingerprint} and is now "
            f"{step.fingerprint}; bring back the old step, or learn a new policy"
        )
    return step
