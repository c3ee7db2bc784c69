import numpy as np
import pytest

from stream_bandit_connectors.memory import MemoryStreams


class Shop(MemoryStreams):
    """A closed loop in which each device has an action that suits it."""

    ACTIONS = ("a", "b", "c")

    def __init__(self, seed=0, **settings):
        super().__init__(window="1s", grace=0, seed=seed, **settings)
        self.rng = np.random.default_rng(seed)

    def visit(self, visitors=20, seconds=5):
        choices = []
        for device in self.rng.integers(2, size=visitors).tolist():
            choices.append(self.client.choose({"device": str(device)}, list(self.ACTIONS)))
            if self.rng.random() < (0.5 if choices[-1].action == self.ACTIONS[device] else 0.1):
                self.client.reward(choices[-1].id)
        self.advance(seconds)
        return choices


@pytest.fixture
def shop():
    return Shop
