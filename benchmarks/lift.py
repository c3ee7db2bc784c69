"""How often a split test that is checked daily claims a lift: python -m benchmarks.lift"""

from typing import NamedTuple

import numpy as np

from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.joined import Details, Joined
from stream_bandit.ids import Coded, IdColumn
from stream_bandit.telemetry.arms import ArmSums, add_arms
from stream_bandit.telemetry.lift import Lift, lift_of

DAYS, RUNS = 30, 500


class World(NamedTuple):
    """Units differ in how often they come and in how often they click, and keep both habits."""

    units: int = 5_000
    daily: int = 2_000  # impressions
    rate: float = 0.05
    tail: float = 5.0  # Pareto's index for the visits of a unit: lower is heavier
    shares: tuple[float, ...] = (0.5,)  # the stages of a ramp, of equal length
    growth: float = 1.0  # of everyone's rate, from the first day to the last
    prices: float = 0.0  # the σ of a log-normal reward
    lift: float = 0.0


WORLDS = {
    "even split": World(),
    "heavy users": World(tail=1.1),
    "heavy users, 95% on the bandit": World(tail=1.1, shares=(0.95,)),
    "rare rewards, 95% on the bandit": World(rate=0.001, shares=(0.95,)),
    "rare purchases, heavy users, 10% on the bandit": World(
        rate=0.005, prices=1.5, tail=1.1, shares=(0.1,)
    ),
    "ramp from 5% to 95% while the rate triples": World(shares=(0.05, 0.5, 0.95), growth=3),
    "a lift of 30%": World(lift=0.3),
    "a lift of 30%, on that ramp": World(shares=(0.05, 0.5, 0.95), growth=3, lift=0.3),
}


def daily_lifts(world: World, seed: int, days: int = DAYS) -> list[Lift]:
    rng = np.random.default_rng(seed)
    visits = np.cumsum(rng.pareto(world.tail, world.units) + 1)
    rates, places = rng.gamma(1, world.rate, world.units), rng.random(world.units)
    hashes, size = rng.integers(1, 2**64, world.units, np.uint64), world.daily
    contexts = ContextBatch.build(np.empty((size, 0)))[0]
    actions = IdColumn(["boots"], np.zeros(size, np.int32))
    tests: dict[int, ArmSums] = {}
    lifts = []
    for day in range(days):
        share = world.shares[day * len(world.shares) // days]
        who = np.searchsorted(visits, np.sort(rng.random(size)) * visits[-1])
        treated = places[who] < share
        chances = rates[who] * world.growth ** (day / days) * (1 + world.lift * treated)
        rewards = (rng.random(size) < chances) * rng.lognormal(0, world.prices, size)
        arms = Coded(["baseline", "bandit"], treated.astype(np.int32))
        details = Details(units=hashes[who], arms=arms, shares=np.full(size, share))
        add_arms(tests, Joined(contexts, actions, rewards, None, details))
        if lift := lift_of(tests):
            lifts.append(lift)
    return lifts


def outcomes(world: World, seeds: range) -> tuple[float, float, float]:
    """The shares of runs that ever claimed a difference, missed the truth, and saw imbalance."""

    def misses(lift: Lift) -> bool:
        found = lift.relative
        return bool(found and found.low is not None and not found.low <= world.lift <= found.high)

    checks = (lambda lift: lift.verdict != "cannot tell", misses, lambda lift: not lift.balanced)
    runs = (daily_lifts(world, seed) for seed in seeds)
    return tuple(np.mean([[any(map(check, run)) for check in checks] for run in runs], axis=0))


if __name__ == "__main__":
    print(
        "| world | ever claimed | bounds ever missed | ever called unbalanced |\n|---|---|---|---|"
    )
    for name, each in WORLDS.items():
        shares = outcomes(each, range(1_000, 1_000 + RUNS))
        print(f"| {name} | " + " | ".join(f"{share:.1%}" for share in shares) + " |", flush=True)
