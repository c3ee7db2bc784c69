"""Six policies run the home page, and are then frozen and estimated from a log of random pages."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stream_bandit.bandit import Bandit
from stream_bandit.evaluation.arrays import as_log
from stream_bandit.evaluation.evaluate import evaluate
from stream_bandit.experiments.pages import loop
from stream_bandit.experiments.pages.tables import BART, FIXED, OURS, RANDOM, UNWEIGHTED, tables
from stream_bandit.experiments.study import Job, Row
from stream_bandit.simulation.home_page import REPORTING_WORLDS, HomePage, Pages, Visitors

__all__ = ["draw", "jobs", "tables"]


class Size(NamedTuple):
    worlds: int
    episodes: int
    logged: int  # random pages for the offline estimates
    tested: int  # visits of the online test of a frozen policy


FULL, QUICK = Size(12, 30, 2500, 400), Size(2, 4, 200, 100)
#: The best in `stream-bandit experiment epsilon`.
EPSILON = 0.01
_LEARNERS: dict[str, dict[str, Any]] = {
    BART: loop.bart(EPSILON),
    UNWEIGHTED: loop.bart(EPSILON, "none"),
    "default ridge": {},
    OURS: {"model": "fm"},
}


def jobs(quick: bool) -> list[Job]:
    sizes = (QUICK if quick else FULL)._asdict()
    seeds = REPORTING_WORLDS[: sizes.pop("worlds")]
    return [Job(f"world{seed}", trial, {"seed": seed, **sizes}) for seed in seeds]


def trial(seed: int, episodes: int, logged: int, tested: int) -> list[Row]:
    world = HomePage(seed)
    visits = loop.episodes(world, episodes, seed)
    rng, bandits = np.random.default_rng([seed, *b"pages"]), {FIXED: _editors(world)}
    curves: dict[str, list[float]] = {FIXED: [], RANDOM: []}
    for number, visitors in enumerate(visits):
        now = loop.EPISODE, number / episodes
        curves[FIXED].append(loop.clicks_a_page(world, visitors, world.editors_pages(*now)))
        random_pages = loop.serve_at_random(world, *now, rng).pages
        curves[RANDOM].append(loop.clicks_a_page(world, visitors, random_pages))
    bandits[RANDOM] = Bandit(strategy="greedy", floor=1, seed=seed)
    for name, settings in _LEARNERS.items():
        bandits[name] = loop.stocked(world, **settings, seed=seed)
        curves[name] = loop.run(bandits[name], world, visits)
    frozen = _judge_frozen(world, bandits, logged, tested, rng)
    return [
        {"policy": name, "run": float(np.mean(curve)), **frozen[name], "curve": curve}
        for name, curve in curves.items()
    ]


def draw(rows: Sequence[Row], folder: Path) -> list[Path]:
    from stream_bandit.experiments.pages.figure import draw_pages

    return [draw_pages(rows, folder / "pages.png")]


def _editors(world: HomePage) -> Bandit:
    """A policy that orders cards as the editors do, for `evaluate`."""
    bandit, items = Bandit(strategy="greedy", floor=0, ridge=1), list(world.features)
    bandit.learn_many([{}] * len(items), items, world.editors_view)
    return bandit


def _judge_frozen(
    world: HomePage,
    bandits: Mapping[str, Bandit],
    logged: int,
    tested: int,
    rng: np.random.Generator,
) -> dict[str, Row]:
    """Clicks a page online, with the shelves at random as in the log, and by each estimator."""
    earlier, later = world.visitors(logged, rng), world.visitors(tested, rng)
    random_pages = loop.serve_at_random(world, logged, 1, rng)
    log, found = as_log(**loop.seen_slots(world, earlier, random_pages, 1)), {}
    for name, bandit in bandits.items():
        every = loop.serve(bandit, world, later, 1, rows=world.layout.shelves).pages
        own = Pages(*(each[:, : world.layout.rows] for each in every))
        outcome = evaluate(log, "uniform" if name == RANDOM else bandit, held_out=True)
        assert outcome.page is not None
        found[name] = {
            "online": loop.clicks_a_page(
                world, later, world.editors_pages(tested, 1) if name == FIXED else own
            ),
            "cards_only": _on_random_shelves(world, later, every),
        } | {
            estimator: outcome.estimates[estimator].value * outcome.page.slots
            for estimator in ("slot_ncis", "pseudo_inverse", "dr")
        }
    return found


def _on_random_shelves(world: HomePage, visitors: Visitors, every: Pages) -> float:
    """The mean over the rotations of all shelves, which put each one once in each row."""
    layout = world.layout
    turns = (np.arange(layout.shelves)[:, None] + np.arange(layout.rows)) % layout.shelves
    rotations = (Pages(every.shelves[:, rows], every.items[:, rows]) for rows in turns)
    return float(np.mean([loop.clicks_a_page(world, visitors, pages) for pages in rotations]))
