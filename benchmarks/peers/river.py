"""River's `LinUCBDisjoint`. It has no intercept, so its contexts get a constant feature."""

from river.bandit import LinUCBDisjoint

from benchmarks.peers.peer import Peer
from benchmarks.world import SCORED_CHOICES, World


class River(Peer):
    name, variants = "River", ("forgetting", "candidates")

    def __init__(self, world: World, events: int, variant: str | None = None) -> None:
        super().__init__(world, events, variant)
        self.arms = list(range(world.size.actions))
        self.log = world.with_outcomes(self._contexts(slice(events)))
        self.offers = world.candidates(events) if variant == "candidates" else [self.arms] * events
        self.policy = LinUCBDisjoint(smoothing=0.9999 if variant == "forgetting" else None, seed=0)

    def _contexts(self, rows: slice) -> list[dict[int, float]]:
        return [context | {-1: 1.0} for context in self.world.numbers(rows)]

    def learn_one(self, count: int) -> None:
        update = self.policy.update
        for context, action, reward in self.log[:count]:
            update(action, context, reward)
        self.choose_one(1)

    def choose_one(self, count: int) -> None:
        pull = self.policy.pull
        for (context, _, _), arms in zip(self.log[:count], self.offers, strict=False):
            pull(arms, context=context)

    def alternate(self, count: int) -> None:
        pull, update = self.policy.pull, self.policy.update
        for (context, action, reward), arms in zip(self.log[:count], self.offers, strict=False):
            pull(arms, context=context)
            update(action, context, reward)

    def study(self, count: int) -> None:
        for context, action, reward in self.world.with_outcomes(self._contexts(slice(count))):
            self.policy.update(action, context, reward)

    def choices(self, count: int = SCORED_CHOICES) -> list[int]:
        contexts = self._contexts(slice(-count, None))
        return [self.policy.pull(self.arms, context=context) for context in contexts]
