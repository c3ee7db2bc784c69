"""Published figures, on logs that are not part of the repository."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from pyarrow import csv
from scipy.special import expit

from stream_bandit import Bandit

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="the reference logs are absent")


def contexts(log, part):
    views = scipy.sparse.csr_array(
        (log[f"{part}_views"].astype(float), log[f"{part}_items"], log[f"{part}_indptr"]),
        (len(log[f"{part}_indptr"]) - 1, len(log["click_bias"])),
    )
    views.data /= np.repeat(views.sum(axis=1), np.diff(views.indptr))
    return views


def trained(log, **settings):
    bandit = Bandit(actions=range(len(log["click_bias"])), floor=0, seed=0, **settings)
    bandit.learn_many(contexts(log, "log"), log["log_action"], log["log_click"])
    bandit.refit()
    return bandit


def click_rate_and_disappointment(bandit, log):
    decisions = bandit.choose_many(contexts(log, "test"))
    affinity = (log["click_factors"][decisions.actions] * log["test_taste"]).sum(axis=1)
    affinity += log["click_bias"][decisions.actions]
    rate = 100 * expit(5 * expit(2 * expit(0.3 * affinity) - 2) - 6).mean()
    return rate, 100 * decisions.scores.mean() - rate


@pytest.mark.parametrize(
    ("name", "greedy", "pessimistic", "learned"),
    [
        ("items10-eps1", (1.790, 0.07), (1.790, -0.03), 1.79),
        ("items50-eps0.01", (1.377, 2.34), (1.569, 1.41), 2.00),
        ("items250-eps0", (0.933, 6.27), (1.150, 3.97), 2.04),
    ],
)
def test_click_logs_give_the_reference_figures(name, greedy, pessimistic, learned):
    log = dict(np.load(DATA / "clicks" / f"{name}.npz"))
    bandit = trained(log, ridge=15, noise=1, strategy="greedy")
    assert click_rate_and_disappointment(bandit, log) == pytest.approx(greedy, abs=0.005)
    bandit.reconfigure(replace(bandit.settings, strategy="lcb", alpha=0.1))
    assert click_rate_and_disappointment(bandit, log) == pytest.approx(pessimistic, abs=0.005)

    rate, disappointment = click_rate_and_disappointment(trained(log, delay="inf"), log)
    assert rate > 0.97 * learned
    assert abs(disappointment) < 0.3


def test_open_bandit_table_has_its_known_counts():
    table = csv.read_csv(DATA / "open-bandit" / "random-men.csv")
    bandit = Bandit()
    columns = [name for name in table.column_names if name.startswith("user")]
    bandit.learn_many(table.select(columns), table["item_id"], table["click"])
    now = bandit.summary()
    assert (now.examples, now.actions, now.features, now.reward_sum) == (10_000, 34, 59, 46)
