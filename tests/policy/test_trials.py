import numpy as np
import pytest

from stream_bandit import Bandit
from stream_bandit.policy.dial import TRIAL_SHARE

# Clicks and impressions. Only the leader and the two with few impressions could be the best.
RECORDS = {"leader": (2000, 10_000), "beaten": (200, 10_000), "unlucky": (0, 9), "new": (0, 0)}


def trained(**keywords):
    bandit = Bandit(actions=RECORDS, ridge=1, noise=0.4, floor=0, seed=0, **keywords)
    for action, (clicks, shown) in RECORDS.items():
        bandit.learn_many([{}] * shown, [action] * shown, np.arange(shown) < clicks)
    return bandit


@pytest.mark.parametrize("delay", ["30d", "1000d"])
def test_a_pessimist_tries_what_it_cannot_rule_out_and_the_least_known_most(delay):
    chances = trained(delay=delay).probabilities({})
    assert sum(chances.values()) == pytest.approx(1)
    assert chances["beaten"] == 0
    assert chances["new"] == pytest.approx(10 * chances["unlucky"])
    assert chances["new"] + chances["unlucky"] == pytest.approx(TRIAL_SHARE, rel=1e-3)


@pytest.mark.parametrize("keywords", [{"delay": "inf"}, {"delay": "30d", "strategy": "lcb"}])
def test_a_frozen_or_fixed_policy_holds_no_trials(keywords):
    assert trained(**keywords).probabilities({})["leader"] == 1


def test_trials_weigh_values():
    bandit, values = trained(delay="30d"), dict.fromkeys(RECORDS, 1.0)
    chances = bandit.probabilities({}, values=values | {"new": 0.1})
    assert chances["new"] == 0
    assert chances["unlucky"] > 0.9 * TRIAL_SHARE


def test_trials_are_drawn_as_often_as_their_propensity_says():
    bandit = trained(delay="30d")
    decisions = bandit.choose_many([{}] * 50_000)
    for action, chance in bandit.probabilities({}).items():
        drawn = decisions.actions == action
        assert (decisions.propensities[drawn] == chance).all()
        assert abs(drawn.mean() - chance) <= 4 * np.sqrt(chance / 50_000)
