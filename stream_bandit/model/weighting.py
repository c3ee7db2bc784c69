"""Inverse-propensity weights, which make a log stand in for a uniformly random trial."""

import numpy as np

from stream_bandit.features.joined import Details
from stream_bandit.model.layout import Floats
from stream_bandit.settings.bandit import BanditSettings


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
    offered = np.full(rows, usual := len(settings.actions) or 1)
    if (menus := details.candidates) is not None:
        offered = np.array([len(menu) if menu else usual for menu in menus.values])[menus.codes]
    weights = 1 / np.maximum(offered * details.propensities, 1 / settings.weight_cap)
    return np.where(np.isnan(weights), 1.0, weights)
