"""Single examples, kept until they can be learned as a batch, which gives the same model."""

from itertools import chain
from typing import NamedTuple

import numpy as np

from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.catalogue import Catalogue
from stream_bandit.features.context import Name
from stream_bandit.features.joined import Details, Joined
from stream_bandit.ids import Coded, Id, IdColumn


class Example(NamedTuple):
    """Checked. The time is NaN if there is none."""

    names: list[Name]
    values: list[float]
    action: Id
    reward: float
    weight: float
    time: float


def as_batch(examples: list[Example], catalogue: Catalogue) -> Joined:
    names, values, actions, rewards, weights, times = zip(*examples, strict=True)
    coded, starts = Coded.of(chain(*names)), np.cumsum([0, *map(len, names)])
    contexts = ContextBatch(coded.values, starts, coded.codes, np.fromiter(chain(*values), float))
    column = IdColumn.of(actions)
    details = Details(weights=np.array(weights), action_features=catalogue.fill(column, None))
    return Joined(contexts, column, np.array(rewards), np.array(times), details)
