"""stream-bandit's calls for single events, in the form of a peer's."""

from itertools import cycle, islice
from typing import Any

import numpy as np

from benchmarks.checks import MAX_ERROR, MIN_REGRET_REMOVED, distance_from_direct_solve
from benchmarks.world import SCORED_CHOICES, World
from stream_bandit import Bandit
from stream_bandit.model.layout import EPOCHS_PER_HALF_LIFE

# With forgetting, events come a millisecond apart.
HALF_LIFE = 3_600.0
_GAP = 0.001
_SETTINGS: dict[str | None, dict[str, Any]] = {
    "thompson": {"strategy": "thompson"},
    "forgetting": {"half_life": HALF_LIFE},
}


class Caller:
    """Its calls go round the log as often as `count` needs."""

    name = "stream-bandit"

    def __init__(self, world: World, contexts: Any, variant: str | None = None) -> None:
        self.world, self.variant = world, variant
        self.log = world.with_outcomes(contexts)
        self.offers = world.candidates(1_000) if variant == "candidates" else [None]
        self.reset()

    def reset(self) -> None:
        settings = _SETTINGS.get(self.variant, {})
        self.bandit = Bandit(actions=range(self.world.size.actions), seed=0, **settings)
        self.now, self.learned = 0.0, 0

    def learn_one(self, count: int) -> None:
        """From nothing, so that every refit of the prior is on the clock."""
        self.reset()
        learn, now = self.bandit.learn, 0.0
        if self.variant == "forgetting":
            for context, action, reward in islice(cycle(self.log), count):
                now += _GAP
                learn(context, action, reward, time=now)
        else:
            for context, action, reward in islice(cycle(self.log), count):
                learn(context, action, reward)
        self.now, self.learned = now, count
        self.choose_one(1)

    def choose_one(self, count: int) -> None:
        choose = self.bandit.choose
        for (context, _, _), offer in islice(zip(cycle(self.log), cycle(self.offers)), count):
            choose(context, offer)

    def alternate(self, count: int) -> None:
        choose, learn = self.bandit.choose, self.bandit.learn
        now, events = self.now, islice(zip(cycle(self.log), cycle(self.offers)), count)
        if self.variant == "forgetting":
            for (context, action, reward), offer in events:
                now += _GAP
                choose(context, offer)
                learn(context, action, reward, time=now)
        else:
            for (context, action, reward), offer in events:
                choose(context, offer)
                learn(context, action, reward)
        self.now = now

    def equals_direct_solve(self) -> bool:
        """To be asked straight after `learn_one`."""
        fades = np.ones(self.learned)
        if self.variant == "forgetting":
            epochs = np.cumsum(fades * _GAP) // (HALF_LIFE / EPOCHS_PER_HALF_LIFE)
            fades = 0.5 ** ((epochs[-1] - epochs) / EPOCHS_PER_HALF_LIFE)
        weights = np.bincount(np.arange(self.learned) % len(self.log), fades, len(self.log))
        return distance_from_direct_solve(self.bandit, self.world, weights) <= MAX_ERROR

    def chooses_well(self) -> bool:
        """And with the propensity that its whole distribution gives."""
        contexts = [context for context, _, _ in self.log[-SCORED_CHOICES:]]
        decisions = list(map(self.bandit.choose, contexts))
        exact = all(
            self.bandit.probabilities(context)[decision.action] == decision.propensity
            for context, decision in zip(contexts, decisions, strict=True)
        )
        choices = [decision.action for decision in decisions]
        return exact and self.world.regret_removed(choices) >= MIN_REGRET_REMOVED
