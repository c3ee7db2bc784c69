"""What fuzzing has found: well-sealed snapshots with numbers that no learner writes."""

import numpy as np
import pytest

from stream_bandit import Bandit, InputError, load
from stream_bandit.model.layout import ENERGY, PEAK, PRIOR_MEAN
from tests.fuzz.targets import CONTEXT, use


def saved_after(change, path):
    bandit = Bandit(strategy="thompson")
    bandit.learn_many([CONTEXT] * 4, ["boots", "coat"] * 2, [0, 1, 1, 0.5])
    with bandit.locked_state() as state:
        change(state.model.arrays)
    bandit.save(path)
    return path


@pytest.mark.parametrize(("at", "value"), [(0, -1.0), (1, 1e100), (2, 1e300)])
def test_impossible_sums_are_refused(at, value, tmp_path):
    path = saved_after(lambda arrays: np.put(arrays.sums, at, value), tmp_path / "policy")
    with pytest.raises(InputError, match='sums of action "boots" are corrupt'):
        load(path)


def test_scores_that_overflow_still_give_a_distribution(tmp_path):
    def change(arrays):
        arrays.stats[PRIOR_MEAN, 1:] = 1e300
        arrays.sums[:] *= 1e100

    bandit = load(saved_after(change, tmp_path / "policy"))
    assert bandit.probabilities(CONTEXT) == {"boots": 0.5, "coat": 0.5}


def test_a_refit_that_overflows_leaves_a_policy_that_can_be_read_again(tmp_path):
    def change(arrays):
        arrays.stats[[ENERGY, PEAK], 2:] = 1e-320

    bandit = load(saved_after(change, tmp_path / "policy"))
    bandit.learn({}, "boots", 1.0)
    bandit.refit()
    bandit.save(tmp_path / "policy")
    use(load(tmp_path / "policy"))


def test_a_half_life_too_short_to_count_in_is_refused():
    with pytest.raises(InputError, match="at least 1ms"):
        Bandit(half_life=5e-324)
