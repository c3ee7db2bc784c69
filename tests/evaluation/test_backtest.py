import numpy as np
import pytest

from stream_bandit import Bandit, as_log, evaluate
from stream_bandit.evaluation import spool
from stream_bandit.evaluation.backtests import Backtest
from stream_bandit.evaluation.blocks import blocks
from stream_bandit.evaluation.policies import Learner
from stream_bandit.features.joined import Joined
from tests.support.logs import ACTIONS, START, Visits, survey_of


def decisions(log, **settings):
    """The back-test's chances, by row and action."""
    backtest, chunks = Backtest.of(settings), list(blocks(log, 150))
    learner = Learner(backtest.settings, backtest.lag, chunks, survey_of(chunks))
    choices = [learner.choose(chunk, 150 * place) for place, chunk in enumerate(chunks)]
    return np.concatenate([each.chances for each in choices]).reshape(-1, len(learner.actions))


@pytest.mark.parametrize(("delay", "timed"), [(0, True), (100, True), (100, False)])
def test_no_decision_depends_on_a_row_that_the_delay_holds_back(delay, timed):
    visits, changed = Visits.drawn(400), 200
    times = visits.times if timed else None
    other_rewards = np.concatenate([visits.rewards[:changed], 1 - visits.rewards[changed:]])
    one, other = (
        decisions(visits.log(rewards=rewards, times=times), delay=delay, strategy="thompson")
        for rewards in (visits.rewards, other_rewards)
    )
    first_difference, due = (one != other).any(axis=1).argmax(), changed + delay * timed
    assert due < first_difference <= due + 6


def test_rows_of_one_moment_know_nothing_of_each_other():
    assert (decisions(Visits.drawn(300).log(times=[START] * 300), delay=0) == 1 / ACTIONS).all()


def test_fast_clicks_and_slow_misses_are_learned_at_the_same_age():
    """A click is known at once, but a learner that took it early would see only clicks."""
    visits, wait = Visits.drawn(700), 630
    chances = decisions(visits.log(), strategy="thompson")
    assert chances[: wait + 1] == pytest.approx(1 / ACTIONS)
    row = wait + 1 + np.flatnonzero(np.ptp(chances[wait + 1 :], axis=1) > 1e-6)[0]
    due, twin = visits.take(slice(row - wait)), Bandit(actions=range(ACTIONS), strategy="thompson")
    twin.learn_many(due.contexts, due.actions, due.rewards)
    assert chances[row] == pytest.approx(list(twin.probabilities(visits.contexts[row]).values()))


@pytest.mark.parametrize(
    ("settings", "lag"),
    [
        ({}, 630),
        ({"delay": "1m"}, 60),
        ({"delay": "1m", "window": "1h"}, 3630),
        ({"delay": "inf"}, 630),
    ],
)
def test_the_age_at_which_a_row_is_learned(settings, lag):
    assert Backtest.of(settings).lag == lag


def test_an_unsorted_log_past_memory_gives_the_sorted_ones_result(monkeypatch):
    visits = Visits.drawn(1500)
    expected = evaluate(visits.log(), delay=50)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 20_000)
    monkeypatch.setattr(spool, "SORT_BYTES", 20_000)
    shuffled = visits.take(np.random.default_rng(0).permutation(1500))
    found = evaluate(blocks(shuffled.log(), 100), delay=50)
    assert found.verdict == expected.verdict == "better"
    assert found.headline.value == pytest.approx(expected.headline.value, abs=0.01)


def test_sorting_on_disk_is_stable_and_keeps_every_column(monkeypatch):
    monkeypatch.setattr(spool, "SORT_BYTES", 10_000)
    times, rows = START + np.random.default_rng(0).integers(0, 30, 900) ** 2 // 200, np.arange(900)
    contexts = [{"row": row, "kind": str(row % 3)} for row in range(900)]
    menus = [[10**30, str(row % 5)] if row % 7 else None for row in range(900)]
    (log,), kept = as_log(contexts, rows % 5, rows, times=times, candidates=menus), spool.Spool(0)
    for block in blocks([log], 70):
        kept.add(block)
    kept.sort(survey_of([log]).sample_times)
    found, order = Joined.concat(list(kept)), np.argsort(times, kind="stable")
    kept.close()
    assert found.rewards.tolist() == found.contexts.values[::2].tolist() == order.tolist()
    offered = found.details.candidates
    assert [offered.values[code] for code in offered.codes] == [
        menus[row] and tuple(menus[row]) for row in order
    ]


def test_settings_compared_in_one_pass_give_what_each_gives_alone():
    log = Visits.drawn(800).log()
    outcome = evaluate(iter(log), delay=10, compare=["strategy=greedy,floor=0.2", {"delay": 300}])
    greedy, slow = outcome.compared.values()
    assert greedy.estimates == evaluate(log, delay=10, strategy="greedy", floor=0.2).estimates
    assert slow.estimates == evaluate(log, delay=300).estimates != outcome.estimates
