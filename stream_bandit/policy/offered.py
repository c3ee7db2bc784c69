"""The features that actions were last chosen with, for a `learn` that does not repeat them."""

from collections.abc import Iterable
from copy import copy
from typing import Any

from stream_bandit.ids import Id
from stream_bandit.model.examples import offered_features

MOST_REMEMBERED = 10_000


class Offered(dict[str, Any]):
    def note(self, chosen: Iterable[Id], candidates: Any) -> None:
        if type(candidates) is list and not self:
            return
        for action in chosen:
            self.pop(text := str(action), None)
            if (features := offered_features(action, candidates)) is not None:
                self[text] = features.copy() if type(features) is dict else copy(features)
        while len(self) > MOST_REMEMBERED:
            del self[next(iter(self))]
