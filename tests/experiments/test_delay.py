import math
import sys
from collections import deque

import numpy as np
import pytest

from stream_bandit.errors import InputError
from stream_bandit.experiments.delay import cold_start, study, sweep
from stream_bandit.experiments.delay.cold_start import STRANGERS, stranger_shares, world_with
from stream_bandit.experiments.delay.gains import gains
from stream_bandit.experiments.delay.loop import Loop, mean_reward, started
from stream_bandit.experiments.delay.worlds import CONFIRMING, RECIPES, TUNING

NEWS = RECIPES["news, 15 articles"]._replace(horizon=2_000)


@pytest.mark.parametrize("delay", [0, 1, 4, math.inf])
def test_the_join_teaches_what_a_plain_queue_of_that_delay_would(delay):
    world = NEWS.draw(0)
    loop, twin, queue = Loop(world, started(world, seed=0), delay), started(world, seed=0), deque()
    for tick in world.ticks(20):
        actions = twin.choose_many(tick.contexts).actions
        assert (loop.step(tick) == actions).all()
        queue.append((tick.contexts, actions, world.rewards(tick.rows, actions)))
        if len(queue) >= delay:
            twin.learn_many(*queue.popleft())
        assert loop.bandit.summary().examples == twin.summary().examples
    assert loop.bandit.summary().reward_sum == twin.summary().reward_sum


def test_delay_costs_reward_and_a_cold_start_without_feedback_is_uniform():
    world = NEWS._replace(horizon=10_000).draw(1).cold()
    soon, late, never = (mean_reward(world, world.ticks(20), d, seed=0) for d in (0, 0.6, math.inf))
    assert soon > late > never
    assert never == pytest.approx(world.rates.mean(), rel=0.03)


def test_a_warm_start_is_skewed_and_no_world_both_tunes_and_confirms():
    shown = np.bincount(NEWS.draw(0).warm_log.actions, minlength=15)
    assert shown.max() > shown.sum() / 2
    assert len(RECIPES) == len(TUNING) + len(CONFIRMING)


def test_a_missing_data_set_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.datasets", None)
    with pytest.raises(InputError, match=r"\.\[datasets\]"):
        RECIPES["digits"].draw(0)


@pytest.mark.parametrize("name", ["good and new", "good but unlucky"])
def test_a_pessimistic_auto_finds_a_good_action_that_the_floor_alone_does_not(name):
    worlds = [world_with(STRANGERS[name], seed) for seed in range(3)]
    auto, floor_alone = (
        np.mean([stranger_shares(world, 20, strategy=strategy, seed=0)[-1] for world in worlds])
        for strategy in ("auto", "lcb")
    )
    assert auto > 0.5 > floor_alone


def test_an_optimistic_auto_spares_most_visitors_a_poor_newcomer():
    worlds = [world_with(STRANGERS["poor and new"], seed) for seed in range(3)]
    auto, ucb = (
        np.array([stranger_shares(world, 0.001, strategy=strategy, seed=0) for world in worlds])
        for strategy in ("auto", "ucb")
    )
    assert auto.max() < 0.3 < 0.6 < ucb.max()
    assert (auto[:, -1] < auto[:, 0]).all()


def test_gains_are_paired_by_seed_and_weigh_worlds_alike():
    rows = [
        {"world": world, "seed": seed, "policy": policy, "reward": size * (seed + extra)}
        for world, size, lead in (("small", 1, 0.2), ("large", 1000, 0.6))
        for seed in (1, 2, 3)
        for policy, extra in (("ours", lead), ("theirs", 0))
    ]
    assert gains(rows, "ours", "theirs") == pytest.approx((20, 0), abs=1e-9)


def test_the_quick_studies_make_their_tables_and_figure(monkeypatch, tmp_path):
    def rows_of(module):
        jobs = [job for job in module.jobs(quick=True) if job.arguments["seed"] == 0]
        return [{**job.arguments, **row} for job in jobs for row in job.function(**job.arguments)]

    for name, recipe in list(RECIPES.items()):
        monkeypatch.setitem(RECIPES, name, recipe._replace(horizon=500))
    monkeypatch.setattr(cold_start, "_VISITORS_PER_DELAY", 100)
    monkeypatch.setattr(cold_start, "DELAYS_WATCHED", 3)
    monkeypatch.setattr(study, "_TICKS", 10)
    monkeypatch.setattr(sweep, "_TICKS", 10)
    rows = rows_of(study)
    tables = study.tables(rows) | {"sweep": sweep.tables(rows_of(sweep))["all_worlds"]}
    assert all(tables.values())
    assert "nan" not in str(tables)
    instant = next(row for row in tables["by_delay"] if row["delay"] == "0")
    assert instant["auto"] == instant["ucb"] != instant["lcb"]
    assert study.draw(rows, tmp_path)[0].read_bytes().startswith(b"\x89PNG")
