"""A small shop whose visitors click by rules that the bandit is never told."""

import random
from dataclasses import dataclass
from typing import Any

DEPARTMENT_OF = {
    "boots": "outdoors",
    "tent": "outdoors",
    "kettle": "kitchen",
    "knife": "kitchen",
    "headphones": "music",
    "turntable": "music",
}
PRODUCTS = list(DEPARTMENT_OF)
_DEPARTMENTS = sorted(set(DEPARTMENT_OF.values()))
_BOUGHT_ON_PHONES = {"boots", "kettle", "headphones"}


@dataclass(frozen=True)
class Visitor:
    context: dict[str, Any]
    # One draw decides every product, so that two policies are compared on equal luck.
    reluctance: float
    # How long a click takes, as a share of the longest time that any does.
    slowness: float

    @classmethod
    def arriving(cls, rng: random.Random) -> "Visitor":
        context = {
            "browsed": rng.choice(_DEPARTMENTS),
            "device": rng.choice(["phone", "desktop"]),
            "visits": rng.randint(1, 10),
        }
        return cls(context, rng.random(), rng.random())

    def click_chance(self, product: str) -> float:
        interested = DEPARTMENT_OF[product] == self.context["browsed"]
        suits_device = (product in _BOUGHT_ON_PHONES) == (self.context["device"] == "phone")
        visits: int = self.context["visits"]
        return 0.01 + 0.002 * visits + 0.14 * interested + 0.05 * suits_device

    def clicks(self, product: str) -> bool:
        return self.reluctance < self.click_chance(product)
