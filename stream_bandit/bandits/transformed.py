"""A bandit with a feature step in front. One without a step pays nothing for it."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.features import steps
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.joined import Joined
from stream_bandit.features.menus import Menus
from stream_bandit.model.arguments import refuse_rows
from stream_bandit.policy import request
from stream_bandit.policy.forecast import Forecast
from stream_bandit.settings.bandit import BanditSettings


class Transformed(Bandit):
    # Whether the call under way has been through the step, since one call may use another.
    _stepped = False

    def __init__(self, **keywords: Any) -> None:
        self._step = steps.allow(keywords["transform"])
        super().__init__(**keywords | {"transform": self._step.pinned})

    def reconfigure(self, settings: BanditSettings) -> None:
        if settings.meaning()["transform"] == self._step.name:
            settings = replace(settings, transform=self._step.pinned)
        super().reconfigure(settings)

    def learn_valid(self, joined: Joined, *, noted: bool = True) -> dict[int, str]:
        """The provenance is of the rows as they were logged, so that their log is recognised."""
        with self._lock:
            contexts, failed = self._step.many(joined.contexts)
            kept = np.delete(np.arange(len(joined)), list(failed))
            rows = replace(joined, contexts=contexts).take(kept)
            refused = super().learn_valid(rows, noted=False)
            if noted:
                learned = joined.take(np.delete(kept, [*refused, *self.retired_rows(rows)]))
                self.provenance = self.provenance.extended(learned)
        return failed | {int(kept[row]): reason for row, reason in refused.items()}

    def forecast_of(self, rows: Joined, menus: Menus) -> Forecast:
        with self._lock:
            return super().forecast_of(replace(rows, contexts=self._many(rows.contexts)), menus)

    def _one(self, context: Any) -> Any:
        return self._step.one(context)

    def _many(self, contexts: Any) -> ContextBatch:
        batch, failed = self._step.many(request.contexts(contexts))
        refuse_rows(failed)
        return batch


@functools.cache
def transformed(kind: type[Bandit]) -> Any:
    """`kind`, with the step before each public method that begins with a context or with many."""
    rewriters = {"context": Transformed._one, "contexts": Transformed._many}
    methods = {}
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        first = "".join(list(inspect.signature(method).parameters)[1:2])
        if first in rewriters and not name.startswith("_"):
            methods[name] = _after_step(method, first, rewriters[first])
    return type(f"Transformed{kind.__name__}", (Transformed, kind), methods)


def _after_step(method: Callable[..., Any], first: str, rewrite: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def call(self: Transformed, *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            if self._stepped or not (arguments or first in keywords):
                return method(self, *arguments, **keywords)
            given, *others = arguments or [keywords.pop(first)]
            rewritten, self._stepped = rewrite(self, given), True
            try:
                return method(self, rewritten, *others, **keywords)
            finally:
                self._stepped = False

    return call
