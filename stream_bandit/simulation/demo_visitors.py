"""The visitors of the demo, who click by rules that the bandit is never told."""

import random
from dataclasses import dataclass
from typing import Any

# Each department has a product that sells on phones, and one that sells on desktops.
DEPARTMENTS = {
    "outdoors": ("boots", "tent"),
    "kitchen": ("kettle", "knife"),
    "music": ("headphones", "turntable"),
    "clothes": ("scarf", "coat"),
    "garden": ("seeds", "mower"),
    "toys": ("puzzle", "train"),
}
PRODUCTS = [product for products in DEPARTMENTS.values() for product in products]
_SELL_ON_PHONES = {product for product, _ in DEPARTMENTS.values()}


@dataclass(frozen=True)
class Visitor:
    context: dict[str, Any]
    # One draw decides every product, so that two policies are compared on equal luck.
    reluctance: float
    # How long a click takes, as a share of the longest time that any does.
    slowness: float

    @classmethod
    def arriving(cls, rng: random.Random) -> Visitor:
        context = {
            "browsed": rng.choice(list(DEPARTMENTS)),
            "device": rng.choice(["phone", "desktop"]),
            "visits": rng.randint(1, 10),
        }
        return cls(context, rng.random(), rng.random())

    def click_chance(self, product: str) -> float:
        interested = product in DEPARTMENTS[self.context["browsed"]]
        suits_device = (product in _SELL_ON_PHONES) == (self.context["device"] == "phone")
        return float(
            0.01 + 0.002 * self.context["visits"] + 0.14 * interested + 0.05 * suits_device
        )

    def clicks(self, product: str) -> bool:
        return self.reluctance < self.click_chance(product)
