"""Does the default, with no tuning, beat the textbook LCB whose α is tuned on the truth?"""

from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from stream_bandit.experiments.defaults import trials
from stream_bandit.experiments.defaults.trials import PLAIN, PURCHASES, UNSCALED
from stream_bandit.experiments.study import Job, Row
from stream_bandit.experiments.summary import gain, grouped, margin_of, mean_of, where


class Grid(NamedTuple):
    items: Sequence[int]
    epsilons: Sequence[float]
    sizes: Sequence[int]
    runs: int


FULL = Grid((25, 50, 100, 250), (0, 1e-4, 1e-2), (200_000, 400_000, 800_000), 5)
QUICK = Grid((25, 50), (0, 1e-2), (200_000, 400_000), 2)
#: The rival is spared the odd units, which would ruin it.
_RIVAL_VARIANT = {PLAIN: PLAIN, UNSCALED: PLAIN, PURCHASES: PURCHASES}


def jobs(quick: bool) -> list[Job]:
    grid, found = QUICK if quick else FULL, []
    for run, items, epsilon in product(range(grid.runs), grid.items, grid.epsilons):
        series = {"items": items, "epsilon": epsilon, "run": run, "sizes": list(grid.sizes)}
        for variant, rival in _RIVAL_VARIANT.items():
            for trial in (trials.textbook, trials.default)[rival != variant :]:
                name = f"{trial.__name__}-{variant}-items{items}-eps{epsilon:g}-run{run}"
                found.append(Job(name, trial, {"variant": variant, **series}, 30 + items))
    return found


def tables(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """A setting is one variant, catalogue, ε and size. Its figures are means over the runs."""
    tests = _tests(rows)
    keys = "variant", "items", "epsilon", "rows"
    settings = [
        dict(zip(keys, values, strict=True))
        | {key: mean_of(own, key) for key in ("LCB", "default", "skyline", "disappointment")}
        | {"gain": gain(mean_of(own, "default"), mean_of(own, "LCB"))}
        for values, own in grouped(tests, *keys).items()
    ]
    summary = []
    for (variant,), own in grouped(settings, "variant").items():
        own_tests = where(tests, variant=variant)
        shops = grouped(own_tests, "items", "run").values()
        summary.append(
            {
                "variant": variant,
                **{key: mean_of(own, key) for key in ("LCB", "default", "skyline", "gain")},
                "gain_margin": margin_of([mean_of(shop, "gain") for shop in shops]),
                "worst_setting": min(row["gain"] for row in own),
                "worst_test": min(row["gain"] for row in own_tests),
                "disappointment": mean_of(own, "disappointment"),
                "worst_disappointment": max((row["disappointment"] for row in own), key=abs),
            }
        )
    return {"settings": sorted(settings, key=lambda row: row["variant"]), "summary": summary}


def draw(rows: Sequence[Row], folder: Path) -> list[Path]:
    return []


def _tests(rows: Sequence[Row]) -> list[Row]:
    tests = []
    for own in grouped(rows, "items", "epsilon", "rows", "run").values():
        for ours in where(own, policy="default"):
            others = where(own, variant=_RIVAL_VARIANT[ours["variant"]])
            rewards = {row["policy"]: row["reward"] for row in [*others, ours]}
            tests.append(ours | rewards | {"gain": gain(rewards["default"], rewards["LCB"])})
    return tests
