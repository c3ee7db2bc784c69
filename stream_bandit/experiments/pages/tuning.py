"""The choice of Bart's ε, on worlds that the study of pages does not report on."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from stream_bandit.experiments.pages import loop
from stream_bandit.experiments.pages.study import FULL, QUICK
from stream_bandit.experiments.study import Job, Row
from stream_bandit.experiments.summary import grouped, mean_of
from stream_bandit.simulation.home_page import TUNING_WORLDS, HomePage

_EPSILONS = (0.01, 0.03, 0.1, 0.3)


def jobs(quick: bool) -> list[Job]:
    size = QUICK if quick else FULL
    return [
        Job(f"world{seed}", trial, {"seed": seed, "episodes": size.episodes})
        for seed in TUNING_WORLDS[: size.worlds // 2]
    ]


def trial(seed: int, episodes: int) -> list[Row]:
    world, rows = HomePage(seed), []
    visits = loop.episodes(world, episodes, seed)
    for epsilon in _EPSILONS:
        bandit = loop.stocked(world, **loop.bart(epsilon), seed=seed)
        rows.append({"epsilon": epsilon, "clicks": fmean(loop.run(bandit, world, visits))})
    return rows


def tables(rows: Sequence[Row]) -> dict[str, list[Row]]:
    by_epsilon = grouped(rows, "epsilon").items()
    return {
        "epsilon": [
            {"epsilon": epsilon, "clicks_a_page": round(mean_of(own, "clicks"), 4)}
            for (epsilon,), own in by_epsilon
        ]
    }


def draw(rows: Sequence[Row], folder: Path) -> list[Path]:
    return []
