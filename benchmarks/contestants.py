"""Each library on its best documented path, with its input prepared outside the clock.

Every method takes a number of events. Those that learn end with a choice, so that no work can be
left for later.
"""

import numpy as np

from benchmarks.world import World
from stream_bandit import Bandit
from stream_bandit.model.layout import ANCHOR, PRIOR_MEAN, PULL

SCORED_CHOICES = 100
_CONSTANT = {"constant": 1.0}


class StreamBandit:
    name = "stream-bandit"

    def __init__(self, world: World) -> None:
        self.world = world
        self.reset()

    def reset(self) -> None:
        self.bandit = Bandit(actions=range(self.world.size.actions), seed=0)

    def learn_one(self, count: int) -> None:
        learn = self.bandit.learn
        for context, action, reward in self.world.events[:count]:
            learn(context, action, reward)
        self.choose_one(1)

    def choose_one(self, count: int) -> None:
        choose = self.bandit.choose
        for context in self.world.contexts[:count]:
            choose(context)

    def alternate(self, count: int) -> None:
        choose, learn = self.bandit.choose, self.bandit.learn
        for context, action, reward in self.world.events[:count]:
            choose(context)
            learn(context, action, reward)

    def learn_batch(self, count: int) -> None:
        world = self.world
        self.bandit.learn_many(world.matrix[:count], world.actions[:count], world.rewards[:count])
        self.choose_one(1)

    def choose_batch(self, count: int) -> None:
        self.bandit.choose_many(self.world.matrix[:count])

    def choices(self) -> list[int]:
        return self.bandit.choose_many(self.world.contexts[-SCORED_CHOICES:]).actions.tolist()

    def distance_from_direct_solve(self) -> float:
        """The largest error in some means and widths, after learning the whole log once."""
        world = self.world
        with self.bandit.locked_state() as state:
            names = [str(column) for column in range(world.size.features)]
            columns = [1, *state.vocabulary.columns_of(names)]
            arrays = state.model.arrays
            mean, variance, centre = arrays.stats[PRIOR_MEAN:, columns]
            pulls = arrays.table[PULL, columns].T
        precision = np.diag(1 / variance) + arrays.meter[ANCHOR] * np.outer(centre, centre)
        probe = np.append(1, world.sparse[[0]].toarray())
        estimates, worst = self.bandit.estimate(world.contexts[0]), 0.0
        for action in range(0, world.size.actions, 7):
            rows = np.flatnonzero(world.actions == action)
            x = np.column_stack([np.ones(len(rows)), world.sparse[rows].toarray()])
            solved = np.linalg.solve(x.T @ x + precision, probe)
            expected = (
                solved @ (x.T @ world.rewards[rows] + precision @ (mean + pulls[action])),
                (solved @ probe) ** 0.5,
            )
            worst = max(worst, float(np.abs(np.subtract(estimates[action], expected)).max()))
        return worst


class River:
    """`LinUCBDisjoint`. It has no intercept, so its contexts get a constant feature."""

    name = "River"

    def __init__(self, world: World, events: int) -> None:
        from river.bandit import LinUCBDisjoint

        self.arms = list(range(world.size.actions))
        self.events = [(context | _CONSTANT, *rest) for context, *rest in world.events[:events]]
        self.contexts = [context for context, _, _ in self.events]
        self.scored = [context | _CONSTANT for context in world.contexts[-SCORED_CHOICES:]]
        self.policy = LinUCBDisjoint(seed=0)

    def learn_one(self, count: int) -> None:
        update = self.policy.update
        for context, action, reward in self.events[:count]:
            update(action, context, reward)
        self.choose_one(1)

    def choose_one(self, count: int) -> None:
        pull, arms = self.policy.pull, self.arms
        for context in self.contexts[:count]:
            pull(arms, context=context)

    def alternate(self, count: int) -> None:
        pull, update, arms = self.policy.pull, self.policy.update, self.arms
        for context, action, reward in self.events[:count]:
            pull(arms, context=context)
            update(action, context, reward)

    def choices(self) -> list[int]:
        return [self.policy.pull(self.arms, context=context) for context in self.scored]


class VowpalWabbit:
    """`--cb_explore` on examples already parsed. Drawing from its distribution is not timed."""

    name = "Vowpal Wabbit"

    def __init__(self, world: World, events: int, estimator: str) -> None:
        from vowpalwabbit import Workspace

        actions = world.size.actions
        self.workspace = Workspace(
            f"--cb_explore {actions} --cb_type {estimator} --epsilon 0.01 --quiet"
        )
        self.world = world
        self.labelled = [
            self.workspace.parse(self._line(*event)) for event in world.events[:events]
        ]
        self.unlabelled = [self.workspace.parse(_features(x)) for x in world.contexts[:events]]

    def _line(self, context: dict[str, float], action: int, reward: float) -> str:
        return f"{action + 1}:{-reward}:{1 / self.world.size.actions} {_features(context)}"

    def study(self, count: int) -> None:
        """Learn from more of the log, off the clock."""
        for event in self.world.events[len(self.labelled) : count]:
            self.workspace.learn(self._line(*event))

    def learn_one(self, count: int) -> None:
        learn = self.workspace.learn
        for example in self.labelled[:count]:
            learn(example)
        self.choose_one(1)

    def choose_one(self, count: int) -> None:
        predict = self.workspace.predict
        for example in self.unlabelled[:count]:
            predict(example)

    def alternate(self, count: int) -> None:
        predict, learn = self.workspace.predict, self.workspace.learn
        for question, answer in zip(self.unlabelled[:count], self.labelled[:count], strict=True):
            predict(question)
            learn(answer)

    def choices(self) -> list[int]:
        lines = map(_features, self.world.contexts[-SCORED_CHOICES:])
        return [int(np.argmax(self.workspace.predict(line))) for line in lines]


def _features(context: dict[str, float]) -> str:
    return "| " + " ".join(f"f{name}:{value:.7g}" for name, value in context.items())
