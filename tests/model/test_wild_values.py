"""One wild value never ruins the model for good, whenever it comes."""

import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit, InputError, load
from stream_bandit.features.batch import ContextBatch
from stream_bandit.features.joined import Joined
from stream_bandit.ids import IdColumn
from tests.support.bandits import estimates, made_log

PROBE = [1.0, -1.0]


def feed(bandit, x, actions, rewards, batch):
    """Return the refused rows."""
    refused = []
    for start in range(0, len(x), batch):
        if batch == 1:
            try:
                bandit.learn(x[start], int(actions[start]), float(rewards[start]))
            except InputError:
                refused.append(start)
            continue
        rows = slice(start, start + batch)
        columns = ContextBatch.build(x[rows])[0], IdColumn.of(actions[rows].tolist()), rewards[rows]
        refused += [start + row for row in bandit.learn_valid(Joined(*columns))]
    bandit.refit()
    return refused


def clean_estimates(x, actions, rewards):
    feed(bandit := Bandit(), x, actions, rewards, len(x))
    return estimates(bandit, PROBE)


@pytest.mark.parametrize("batch", [1, 30])
@pytest.mark.parametrize("size", [1e12, -1e50])
def test_a_wild_first_reward_is_wiped_also_after_a_restart(batch, size, tmp_path, caplog):
    x, actions, rewards = made_log(rows=3000, features=2)
    expected = clean_estimates(x, actions, rewards)
    rewards[0] = size
    feed(bandit := Bandit(), x[:30], actions[:30], rewards[:30], batch)
    bandit.save(tmp_path / "policy")
    bandit = load(tmp_path / "policy")
    assert feed(bandit, x[30:], actions[30:], rewards[30:], batch) == []
    bandit.save(tmp_path / "policy")
    assert_allclose(estimates(load(tmp_path / "policy"), PROBE), expected, atol=0.05)
    [message] = caplog.messages
    assert f"an early reward of size {abs(size):g}" in message


@pytest.mark.parametrize("batch", [1, 3])
def test_a_new_features_wild_first_value_is_wiped_at_once(batch, caplog):
    x, actions, rewards = made_log(rows=1000, features=2)
    x[:600, 1] = 0
    expected = clean_estimates(x, actions, rewards)
    x[600, 1] = 1e15
    bandit = Bandit()
    assert feed(bandit, x, actions, rewards, batch) == []
    assert_allclose(estimates(bandit, PROBE), expected, atol=0.1)
    [message] = caplog.messages
    assert 'context field "1" of size 1e+15' in message


def test_a_batch_refuses_its_own_early_wild_values():
    x, actions, rewards = made_log(rows=2000, features=2)
    expected = clean_estimates(x[2:], actions[2:], rewards[2:])
    rewards[0], x[1, 1] = 1e12, 1e15
    bandit = Bandit()
    assert feed(bandit, x, actions, rewards, 2000) == [0, 1]
    assert_allclose(estimates(bandit, PROBE), expected, atol=1e-8)


@pytest.mark.parametrize(("batch", "most_refused"), [(1, 125), (50, 125), (2000, 0)])
def test_tiny_first_values_do_not_refuse_the_true_scale_for_good(batch, most_refused):
    x, actions, rewards = made_log(rows=2000, features=2)
    rewards[:120] *= 1e-12
    expected = clean_estimates(x, actions, rewards)
    rewards[-1] = 1e12
    *refused, last = feed(bandit := Bandit(), x, actions, rewards, batch)
    assert len(refused) <= most_refused
    assert last == 1999
    assert_allclose(estimates(bandit, PROBE), expected, atol=0.15)


def test_a_burst_of_wild_rewards_does_not_outvote_a_longer_history():
    x, actions, rewards = made_log(rows=1000, features=2)
    rewards[500:900] = 1e12
    assert feed(Bandit(), x, actions, rewards, 50) == list(range(500, 900))
