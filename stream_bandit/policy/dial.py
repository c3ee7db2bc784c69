"""The delay dial: how the settings become a rule for choosing."""

import math
from typing import NamedTuple

from stream_bandit.settings.bandit import DEFAULT_HORIZON, BanditSettings

# The delay, as a share of the horizon, at which neither optimism nor pessimism pays.
NEUTRAL_DELAY = 1.0
ALPHA_BELOW, ALPHA_ABOVE = 0.5, 1.5
# Thompson sampling draws from the posterior itself.
ALPHA_THOMPSON = 1.0
# The most traffic that `auto` spends on actions that have been tried too little to judge.
TRIAL_SHARE = 0.03
_FIXED_OPTIMISM = {"ucb": 1.0, "thompson": 1.0, "greedy": 0.0, "lcb": -1.0}


class Rule(NamedTuple):
    """score = mean + spread · noise · width, or a normal draw with that deviation."""

    spread: float
    floor: float
    thompson: bool
    caps_newcomers: bool
    trial: float


def optimism(settings: BanditSettings, age: float = 0.0) -> float:
    """(τ − Δt) / (τ + Δt), with τ a share of the horizon. A policy's `age` adds to Δt.

    >>> [optimism(BanditSettings(delay=delay)) for delay in (0, "inf")]
    [1.0, -1.0]
    """
    if settings.strategy != "auto":
        return _FIXED_OPTIMISM[settings.strategy]
    if math.isinf(settings.delay):
        return -1.0
    horizon = settings.horizon or DEFAULT_HORIZON
    return 2 / (1 + (settings.delay + age) / horizon / NEUTRAL_DELAY) - 1


def alphas(settings: BanditSettings) -> tuple[float, float]:
    """The size of the bound below the mean, and above it."""
    if settings.alpha is not None:
        return settings.alpha, settings.alpha
    return ALPHA_BELOW, ALPHA_THOMPSON if settings.samples else ALPHA_ABOVE


def rule(settings: BanditSettings, age: float = 0.0) -> Rule:
    level, (below, above) = optimism(settings, age), alphas(settings)
    auto = settings.strategy == "auto"
    spread = level * (above if level > 0 else below)
    thompson = spread > 0 and settings.samples
    # Trials take over as optimism fades, but a frozen policy would learn nothing from them.
    fading = min(max(1 - 2 * level, 0), 1)
    trial = TRIAL_SHARE * fading if auto and math.isfinite(settings.delay) else 0.0
    return Rule(spread, settings.floor, thompson, auto and settings.delay > 0, trial)
