"""Single examples, kept until they can be learned as a batch, which gives the same model."""

import math
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, Self

import numpy as np

from stream_bandit.errors import InputError
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.features.context import Name, flatten
from stream_bandit.features.joined import Details, Joined
from stream_bandit.ids import Coded, Id, IdColumn, check_id
from stream_bandit.model import arguments
from stream_bandit.model.examples import _FIELDS, _NUMERIC

_Flat = tuple[list[Name], list[float]]


class Example(NamedTuple):
    """Checked. The time is NaN if there is none, and `details` go by column of `Details`."""

    context: _Flat
    action: Id
    reward: float
    weight: float
    time: float
    features: _Flat | None
    details: dict[str, Any]

    @classmethod
    def checked(
        cls,
        context: Any,
        action: Any,
        reward: Any,
        weight: Any,
        time: Any,
        impression: Mapping[str, Any],
    ) -> Self:
        details, features = {}, None
        if impression:
            arguments.check_impression_fields(impression)
            for name, (field, check) in _FIELDS.items():
                if (value := impression.get(field)) is not None:
                    details[name] = check(value)
            if (given := impression.get("action_features")) is not None:
                try:
                    features = flatten(given)
                except InputError as error:
                    raise InputError(f"action_features: {error}") from None
        return cls(
            flatten(context),
            check_id(action, "action"),
            arguments.check_reward(reward),
            arguments.check_weight(weight),
            math.nan if time is None else arguments.check_time(time),
            features,
            details,
        )


def as_batch(examples: list[Example], catalogue: Catalogue) -> Joined:
    contexts, actions, rewards, weights, times, features, details = zip(*examples, strict=True)
    shown, columns = IdColumn.of(actions), dict[str, Any]()
    for name in set(chain(*details)):
        column = [each.get(name) for each in details]
        columns[name] = np.array(column, float) if name in _NUMERIC else Coded.of(column)
    given = _batch([each or ([], []) for each in features]) if any(features) else None
    columns |= {"weights": np.array(weights), "action_features": catalogue.fill(shown, given)}
    return Joined(_batch(contexts), shown, np.array(rewards), np.array(times), Details(**columns))


def _batch(rows: Sequence[_Flat]) -> ContextBatch:
    names, values = zip(*rows, strict=True)
    coded, starts = Coded.of(chain(*names)), np.cumsum([0, *map(len, names)])
    return ContextBatch(coded.values, starts, coded.codes, np.fromiter(chain(*values), float))
