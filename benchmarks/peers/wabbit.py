"""Vowpal Wabbit on examples already parsed. Drawing from its distribution is not timed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from vowpalwabbit import Workspace

from benchmarks.peers.peer import Peer
from benchmarks.world import SCORED_CHOICES, World

# Bagging is its form of Thompson sampling, and a constant learning rate its way to forget.
_OPTIONS = {
    None: "--cb_explore {} --epsilon 0.01",
    "thompson": "--cb_explore {} --bag 5",
    "forgetting": "--cb_explore {} --epsilon 0.01 --power_t 0 --learning_rate 0.05",
    "candidates": "--cb_explore_adf --epsilon 0.01 -q sa",
}


class VowpalWabbit(Peer):
    """Its default `estimator` is the fastest, and "dr" learns more from a short log."""

    name, variants = "Vowpal Wabbit", ("thompson", "forgetting", "candidates")

    def __init__(
        self, world: World, events: int, variant: str | None = None, estimator: str = "mtr"
    ) -> None:
        super().__init__(world, events, variant)
        options = _OPTIONS[variant].format(world.size.actions)
        self.workspace = Workspace(f"{options} --cb_type {estimator} --quiet")
        contexts, parse = world.numbers(slice(events)), self.workspace.parse
        offers = world.candidates(events) if variant == "candidates" else [()] * events
        self.labelled = [parse(self._answer(*event)) for event in world.with_outcomes(contexts)]
        self.unlabelled = list(map(parse, map(self._question, contexts, offers, strict=True)))

    def _question(self, context: dict[int, float], offer: Sequence[int]) -> Any:
        if self.variant == "candidates":
            return [f"shared |s {vw_features(context)}", *(f"|a a{action}" for action in offer)]
        return f"| {vw_features(context)}"

    def _answer(self, context: dict[int, float], action: int, reward: float) -> Any:
        label = f"{action + 1}:{-reward}:{1 / self.world.size.actions}"
        if self.variant == "candidates":
            return [f"shared |s {vw_features(context)}", f"{label} |a a{action}"]
        return f"{label} | {vw_features(context)}"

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

    def study(self, count: int) -> None:
        for event in self.world.with_outcomes(self.world.numbers(slice(count))):
            self.workspace.learn(self._answer(*event))

    def choices(self, count: int = SCORED_CHOICES) -> list[int]:
        everyone, predict = range(self.world.size.actions), self.workspace.predict
        contexts = self.world.numbers(slice(-count, None))
        return [int(np.argmax(predict(self._question(each, everyone)))) for each in contexts]


def vw_features(context: dict[int, float]) -> str:
    return " ".join(f"f{column}:{value:.7g}" for column, value in context.items())
