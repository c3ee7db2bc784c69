"""What a suite may ask of any peer."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, ClassVar

from benchmarks.world import SCORED_CHOICES, World


class Peer(ABC):
    """Its timed calls take the first `count` of the world's events, `events` at most.

    Those that learn end with a choice, so that no work can be left for later.
    """

    name: ClassVar[str]
    #: What it has of "thompson", "forgetting" and "candidates".
    variants: ClassVar[tuple[str, ...]] = ()

    def __init__(self, world: World, events: int, variant: str | None = None) -> None:
        self.world, self.events, self.variant = world, events, variant

    @abstractmethod
    def learn_one(self, count: int) -> None: ...

    @abstractmethod
    def choose_one(self, count: int) -> None: ...

    @abstractmethod
    def alternate(self, count: int) -> None: ...

    @abstractmethod
    def study(self, count: int) -> None:
        """Learn from the log off the clock, as quickly as it can."""

    @abstractmethod
    def choices(self, count: int = SCORED_CHOICES) -> list[int]:
        """Its choices on the last contexts, for `World.regret_removed`."""


class MatrixPeer(Peer):
    """One whose calls take matrices, so that a single event is a batch of one row."""

    def __init__(self, world: World, events: int, variant: str | None = None) -> None:
        super().__init__(world, events, variant)
        self.matrix = self.prepare(slice(events))
        self.scored = self.prepare(slice(-SCORED_CHOICES, None))
        self.reset()

    def prepare(self, rows: slice) -> Any:
        return self.world.dense[rows]

    @abstractmethod
    def reset(self) -> None:
        """Start again with nothing learned."""

    @abstractmethod
    def fit(self, matrix: Any, actions: Any, rewards: Any) -> None: ...

    @abstractmethod
    def predict(self, matrix: Any) -> Any: ...

    @cached_property
    def singles(self) -> list[tuple[Any, Any, Any]]:
        columns = self.matrix, self.world.actions, self.world.rewards
        return [tuple(each[row : row + 1] for each in columns) for row in range(self.events)]

    def learn_batch(self, count: int) -> None:
        self.study(count)
        self.predict(self.matrix[:1])

    def choose_batch(self, count: int) -> None:
        self.predict(self.matrix[:count])

    def learn_one(self, count: int) -> None:
        for single in self.singles[:count]:
            self.fit(*single)
        self.choose_one(1)

    def choose_one(self, count: int) -> None:
        for row, _, _ in self.singles[:count]:
            self.predict(row)

    def alternate(self, count: int) -> None:
        for row, action, reward in self.singles[:count]:
            self.predict(row)
            self.fit(row, action, reward)

    def study(self, count: int) -> None:
        matrix = self.matrix[:count] if count <= self.events else self.prepare(slice(count))
        self.fit(matrix, self.world.actions[:count], self.world.rewards[:count])

    def choices(self, count: int = SCORED_CHOICES) -> list[int]:
        return [int(action) for action in self.predict(self.scored[-count:])]
