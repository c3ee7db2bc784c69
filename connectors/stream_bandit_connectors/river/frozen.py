"""A River transformer that has stopped learning, so that it is one function everywhere."""

import hashlib
import json
import threading
from collections.abc import Iterable
from typing import Any

from stream_bandit.errors import InputError, quote
from stream_bandit.features.catalogue import flat_features
from stream_bandit.features.context import flatten
from stream_bandit.features.steps import in_order

Features = dict[str, Any]


class Frozen:
    """What `freeze` returns: a function of a flat context, with a `fingerprint`."""

    def __init__(self, transformer: Any, examples: list[Features]) -> None:
        self._transformer, self._lock = transformer.clone(), threading.Lock()
        self._fields = {field for example in examples for field in example}
        for example in examples if hasattr(transformer, "learn_one") else ():
            self._transformer.learn_one(dict(example))
        described = [type(transformer), transformer._get_params(), self.outputs(examples)]
        text = json.dumps(described, default=_describe, skipkeys=True)
        self.fingerprint = hashlib.sha256(text.encode()).hexdigest()[:16]

    def __call__(self, context: Features) -> Features:
        """Other fields pass by: a transformer may make up state for each as it first meets it."""
        known = {field: value for field, value in context.items() if field in self._fields}
        others = {field: value for field, value in context.items() if field not in self._fields}
        with self._lock:
            made = self._transformer.transform_one(known)
        return others | {str(name): value for name, value in made.items()}

    def outputs(self, examples: list[Features]) -> list[list[str]]:
        """Rounded, since machines differ in the last digits."""
        return [
            sorted(
                f"{name}={value:.7g}" for name, value in zip(*flatten(self(example)), strict=True)
            )
            for example in examples
        ]


def freeze(transformer: Any, examples: Iterable[Any]) -> Frozen:
    """Let a fresh clone of `transformer` learn from these contexts, and from no others.

    >>> from river import preprocessing
    >>> step = freeze(preprocessing.MinMaxScaler(), [{"visits": 0}, {"visits": 10}])
    >>> step({"visits": 5.0, "device": "ios"})
    {'device': 'ios', 'visits': 0.5}
    """
    if not hasattr(transformer, "transform_one"):
        raise InputError(f"freeze got {quote(transformer)}, expected a River transformer")
    if transformer._supervised:
        raise InputError(f"{transformer} learns from a target, so it cannot be frozen on contexts")
    flat = [in_order(flat_features(*flatten(example))) for example in examples]
    if not any(flat):
        raise InputError("freeze needs example contexts: the transformer gets only their fields")
    step, twin = Frozen(transformer, flat), Frozen(transformer, flat)
    if step.fingerprint != twin.fingerprint or step.outputs(flat) != twin.outputs(flat[::-1])[::-1]:
        raise InputError(
            f"{transformer} gives other features each time, so learning and serving would "
            "differ; give it a seed, and keep no state in transform_one"
        )
    return step


def _describe(value: Any) -> Any:
    """A parameter without what differs between processes: addresses, and the order of a set."""
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return getattr(value, "__qualname__", type(value).__name__)
