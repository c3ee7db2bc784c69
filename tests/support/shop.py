"""A made-up log of items with features, whose chances of a click are known."""

import numpy as np
from scipy.special import expit

DEVICES = ["ios", "web", "tv"]


class Shop:
    def __init__(self, seed=0, items=30, base=-1.5, effects=1.0):
        self.rng = rng = np.random.default_rng(seed)
        self.genres = rng.integers(4, size=items)
        self.features = {item: {"genre": f"g{genre}"} for item, genre in enumerate(self.genres)}
        of_genre = rng.normal(0, 0.5, (4, 5))[self.genres]
        self._slopes, self._base = effects * (of_genre + rng.normal(0, 0.15, (items, 5))), base

    def chance(self, context, item):
        slopes = self._slopes[item]
        of_device = slopes[2 + DEVICES.index(context["device"])]
        return expit(self._base + slopes[0] + slopes[1] * context["x"] + of_device)

    def contexts(self, count):
        pairs = zip(self.rng.integers(3, size=count), self.rng.normal(size=count), strict=True)
        return [{"device": DEVICES[device], "x": float(x)} for device, x in pairs]

    def log(self, rows, items=None):
        contexts = self.contexts(rows)
        shown = self.rng.integers(items or len(self.features), size=rows).tolist()
        chances = np.array(list(map(self.chance, contexts, shown, strict=True)))
        return contexts, shown, (self.rng.random(rows) < chances).astype(float)
