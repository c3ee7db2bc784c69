"""Compare online regret with Vowpal Wabbit, River and MABWiser, all with default settings."""

import argparse
import json
import sys
from collections import deque
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import scipy.sparse

from benchmarks.rivals import RIVALS, Rival
from stream_bandit.experiments.delay.gains import Interval
from stream_bandit.experiments.delay.loop import mean_reward
from stream_bandit.experiments.delay.worlds import CONFIRMING, Recipe, World

OURS = "stream-bandit"
TICKS = 200
# The worlds that set none of our defaults, cut to a length that the peers can run.
HORIZONS = (20_000, 10_000, 10_000, 3_000)
RECIPES = [each._replace(horizon=n) for each, n in zip(CONFIRMING, HORIZONS, strict=True)]


def draw(recipe: Recipe, seed: int) -> World:
    """A cold start, with features of size 1 or less, as the peers' fixed penalties expect."""
    world = recipe.draw([2, seed]).cold()
    if scipy.sparse.issparse(world.contexts):
        return world
    return replace(world, contexts=world.contexts / max(1, np.quantile(abs(world.contexts), 0.9)))


def rival_reward(world: World, rival: Rival, delay: float) -> float:
    """What `mean_reward` is for stream-bandit: the same ticks, and feedback at the same age."""
    dense = scipy.sparse.csr_array(world.contexts).toarray()
    contexts = np.column_stack([dense, np.ones(len(world))])  # no peer has intercepts of its own
    waiting, earned = deque(), 0.0
    for rows, _ in world.ticks(TICKS):
        actions, propensities = rival.choose(contexts[rows])
        earned += world.expected(rows, actions).sum()
        waiting.append((contexts[rows], actions, propensities, world.rewards(rows, actions)))
        if len(waiting) >= delay * TICKS:
            rival.learn(*waiting.popleft())
    return earned / len(world)


def regret(world: World, learner: str, delay: float, seed: int) -> float:
    """As a share of the regret of uniform choice."""
    if learner == OURS:
        earned = mean_reward(world, world.ticks(TICKS), delay, seed=seed)
    else:
        earned = rival_reward(world, RIVALS[learner](world.actions, seed), delay)
    best = world.rates.max(axis=1).mean()
    return float((best - earned) / (best - world.rates.mean()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/regret", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--seeds", type=int, choices=range(2, 101), default=6, metavar="N")
    parser.add_argument("--delay", type=float, default=0, help="as a share of the horizon")
    options = parser.parse_args()
    if not options.delay >= 0:
        parser.error(f"--delay is {options.delay}, expected 0 or more")
    cells, delay = [], options.delay
    for recipe in RECIPES:
        print(f"playing {recipe.name}", file=sys.stderr)
        worlds = list(enumerate(draw(recipe, seed) for seed in range(options.seeds)))
        regrets = {
            learner: [regret(world, learner, delay, seed) for seed, world in worlds]
            for learner in (OURS, *RIVALS)
        }
        cells.append({"world": recipe.name, "delay": delay, "regrets": regrets})
    versions = {name: version(name) for name in (OURS, "river", "vowpalwabbit", "mabwiser")}
    print(json.dumps({"versions": versions, "cells": cells}) if options.json else table(cells))


def table(cells: list[dict]) -> str:
    """Mean regrets, then ours over the best peer's with the 95% interval of their difference."""
    learners = (OURS, *RIVALS)
    lines = [["regret, % of uniform's", "delay", *learners, "ours ÷ best peer", ""]]
    for cell in cells:
        regrets = {name: np.array(each) for name, each in cell["regrets"].items()}
        best = min((regrets[name] for name in RIVALS), key=np.mean)
        excess, margin = Interval.of((regrets[OURS] - best) / best.mean())
        verdict = "LOST" if excess >= 0 else "over half" if excess > -0.5 else ""
        means = (f"{100 * regrets[name].mean():.1f}" for name in learners)
        ratio = f"{1 + excess:.2f} ± {margin:.2f}"
        lines.append([cell["world"], f"{cell['delay']:g}", *means, ratio, verdict])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines
    )


if __name__ == "__main__":
    main()
