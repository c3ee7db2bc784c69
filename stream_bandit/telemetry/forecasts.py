"""What the model expects of examples that it has not learned yet. Asking changes nothing in it."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stream_bandit.bandit import Bandit
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.described import Described
from stream_bandit.features.joined import Joined
from stream_bandit.features.menus import Menus
from stream_bandit.ids import Id
from stream_bandit.model.layout import Floats
from stream_bandit.policy.forecast import each_context

_ROWS, _ROWS_ONE_BY_ONE = 2_000, 100
_CONTEXTS = 8


class Sampler:
    def __init__(self) -> None:
        self._tops = {"positions": math.inf, "rows": math.inf}
        self._contexts: ContextBatch | None = None
        self._random = np.random.default_rng(0)

    @property
    def paged(self) -> bool:
        return min(self._tops.values()) < math.inf

    def forecast(self, bandit: Bandit, joined: Joined) -> tuple[Joined, Floats] | None:
        """Some of the rows, with the forecast for the action that each showed."""
        if not len(rows := np.flatnonzero(self._comparable(bandit, joined))):
            return None
        details = joined.details
        plain = details.shelves is None and details.action_features is None
        if len(rows) > (most := _ROWS if plain else _ROWS_ONE_BY_ONE):
            rows = np.sort(self._random.choice(rows, most, replace=False))
        sample = joined.take(rows)
        self._contexts = sample.contexts.take(np.arange(len(rows))[-_CONTEXTS:])
        used, codes = np.unique(sample.actions.codes, return_inverse=True)
        menus = Menus.of(([sample.actions.values[code]] for code in used.tolist()), codes)
        if plain:
            everyone = np.arange(len(rows))
            return sample, bandit.expect_rows(sample.contexts, menus, np.ones(len(rows)), everyone)
        if (features := sample.details.action_features) is not None:
            shown = Described(np.arange(len(rows) + 1), sample.actions, features)
            sample = replace(sample, details=replace(sample.details, candidate_features=shown))
        return sample, bandit.forecast_of(sample, menus).means

    def bounds(self, bandit: Bandit, actions: list[str]) -> dict[str, tuple[float, float, float]]:
        """Each known action's (low, mean, high), averaged over the latest contexts."""
        known = _learned(bandit)
        offer: list[Id] = [action for action in actions if action in known]
        if self._contexts is None or not offer:
            return {}
        each = [bandit.bounds(context, offer) for context in each_context(self._contexts)]
        means = np.mean([list(bounds.values()) for bounds in each], axis=0).tolist()
        return {str(action): tuple(mean) for action, mean in zip(each[0], means, strict=True)}

    def _comparable(self, bandit: Bandit, joined: Joined) -> NDArray[np.bool_]:
        """Offering a new action would add it to the model, and forecasts are for the top slot."""
        known = _learned(bandit)
        is_known = np.array([str(each) in known for each in joined.actions.values], bool)
        comparable = is_known.take(joined.actions.codes)
        for name, top in self._tops.items():
            if (places := getattr(joined.details, name)) is not None:
                self._tops[name] = top = float(np.fmin.reduce(places, initial=top))
                comparable &= ~(places > top)
        return comparable


def _learned(bandit: Bandit) -> set[str]:
    return {str(action) for action, (count, _) in bandit.totals().items() if count}
