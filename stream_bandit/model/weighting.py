"""Inverse-propensity weights, which make a log stand in for a uniformly random trial."""

from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

from stream_bandit.features.joined import Details
from stream_bandit.model.layout import STALE, WEAR, Floats, Ints
from stream_bandit.model.ridge import RidgeModel
from stream_bandit.settings.bandit import BanditSettings

_USUAL_CAP = 10.0


def propensity_weights(details: Details, rows: int, settings: BanditSettings) -> Floats:
    """min(1 / (n · propensity), cap) for n candidates. Each model normalises them in its own way.

    A row that lists no candidates had those of `settings.actions`, or else counts as having one.
    The weight is 1 without a propensity, or with `weighting="none"`.

    >>> settings = BanditSettings(actions="a,b", weighting="ncis")
    >>> propensity_weights(Details(np.array([0.25, 1e-9, np.nan])), 3, settings)
    array([ 2., 10.,  1.])
    """
    if not settings.weighs_by_propensity or details.propensities is None:
        return np.ones(rows)
    offered = np.full(rows, _offered(None, settings))
    if (menus := details.candidates) is not None:
        offered = np.array([_offered(menu, settings) for menu in menus.values])[menus.codes]
    weights = 1 / np.maximum(offered * details.propensities, _least_share(settings))
    return np.where(np.isnan(weights), 1.0, weights)


def propensity_weight(details: Mapping[str, Any], settings: BanditSettings) -> float:
    """`propensity_weights` for the details of one example, under a weighting."""
    if "propensities" not in details:
        return 1.0
    share: float = _offered(details.get("candidates"), settings) * details["propensities"]
    return 1 / max(share, _least_share(settings))


def _offered(menu: Sized | None, settings: BanditSettings) -> int:
    return len(menu or settings.actions) or 1


def _least_share(settings: BanditSettings) -> float:
    return 1 / (settings.weight_cap or _USUAL_CAP)


class Normaliser:
    """Divides each action's weights by the largest that it has had, earlier ones included.

    No example then counts for more than it is. So Σ w²·xxᵀ ≤ Σ w·xxᵀ, and the weighted estimate's
    true variance is at most xᵀA⁻¹x, at every context.
    """

    def __init__(self) -> None:
        self.largest = np.zeros(0)  # by slot

    def normalise_one(self, slot: int, weight: float) -> float | None:
        """None if it is the action's largest so far, which takes `normalise`."""
        if slot >= len(self.largest) or weight > (largest := self.largest.item(slot)):
            return None
        return weight / float(largest)

    def normalise(self, model: RidgeModel, slots: Ints, weights: Floats) -> Floats:
        old = np.pad(self.largest, (0, len(model.everyone) - len(self.largest)))
        self.largest = old.copy()
        np.maximum.at(self.largest, slots, weights)
        risen = np.flatnonzero(self.largest > old)
        model.arrays.sums[risen] *= (old[risen] / self.largest[risen])[:, None]
        model.arrays.ledger[risen, WEAR] = STALE
        normalised: Floats = weights / np.maximum(self.largest[slots], 1e-300)
        return normalised
