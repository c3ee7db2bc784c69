import numpy as np

from stream_bandit.experiments.pages import loop
from stream_bandit.simulation.home_page import HomePage
from tests.support.cli import run_cli


def test_clicks_follow_the_truth_and_only_seen_slots_are_logged():
    world, rng = HomePage(0), np.random.default_rng(0)
    visitors, served = world.visitors(5000, rng), loop.serve_at_random(world, 5000, 0, rng)
    log, chances = (
        loop.seen_slots(world, visitors, served, 0),
        world.chances(visitors, served.pages),
    )
    assert len(log["rewards"]) == visitors.seen.sum() < visitors.seen.size
    assert abs(log["rewards"].sum() - chances.sum()) < 4 * chances.sum() ** 0.5
    assert chances[:, 0, 0].mean() > 1.1 * chances[:, 0, 1].mean()
    assert np.allclose(log["propensities"] * list(map(len, log["candidates"])), 1)
    assert set(log["actions"]) < {item for offer in world.shelves(1).values() for item in offer}


def test_in_the_quick_study_every_learner_beats_random_pages(tmp_path):
    flags = "--quick", "--workers", 1, "--json", "--out", tmp_path
    tables = run_cli("experiment", "pages", *flags).json()["tables"]
    frozen = {row["policy"]: float(row["online"].split()[0]) for row in tables["clicks"]}
    random = frozen.pop("random")
    assert len(frozen) == 5
    assert min(frozen.values()) > random
    assert (tmp_path / "pages.png").stat().st_size > 10_000
