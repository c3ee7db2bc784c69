"""The study of Jeunen and Goethals: 1,000 A/B tests in each of two settings."""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from stream_bandit.experiments.pessimism import contestants
from stream_bandit.experiments.pessimism.design import SETTINGS
from stream_bandit.experiments.pessimism.tables import tables
from stream_bandit.experiments.study import Job, Row

__all__ = ["draw", "jobs", "tables"]


class Grid(NamedTuple):
    items: Sequence[int]
    epsilons: Sequence[float]
    sizes: Sequence[int]
    runs: int
    #: Policy learners are slow, so they take part only in the first run, at this size.
    learners_size: int


FULL = Grid((10, 25, 50, 100, 250), (0, 1e-6, 1e-4, 1e-2, 1), range(2500, 20001, 2500), 5, 5000)
QUICK = Grid((10, 50), (0, 1e-2, 1), (2500, 5000), 2, 2500)


def jobs(quick: bool) -> list[Job]:
    grid, found = QUICK if quick else FULL, []
    for run, setting, items, epsilon in product(
        range(grid.runs), SETTINGS, grid.items, grid.epsilons
    ):
        name, cost = f"{setting}-items{items}-eps{epsilon:g}-run{run}", 30 + items
        series = {"setting": setting, "items": items, "epsilon": epsilon, "run": run}
        growing = series | {"sizes": list(grid.sizes)}
        found.append(Job(f"textbook-{name}", contestants.textbook, growing, cost))
        found.append(Job(f"default-{name}", contestants.default, growing, cost))
        if run == 0:
            single = series | {"users": grid.learners_size}
            found.append(Job(f"learners-{name}", contestants.learners, single, cost))
    return found


def draw(rows: Sequence[Row], folder: Path) -> list[Path]:
    from stream_bandit.experiments.pessimism import figures

    return figures.draw(rows, folder)
