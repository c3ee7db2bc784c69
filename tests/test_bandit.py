import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from stream_bandit import Bandit, InputError
from stream_bandit.snapshot.writer import SnapshotWriter
from tests.support.bandits import estimates, made_log


def everything(bandit):
    records = SnapshotWriter().records(bandit, sequence=0, published_at=0, extra=b"")
    return records, bandit.position


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e200, 10**400, b"1", 1j])
@pytest.mark.parametrize(
    "call",
    [
        lambda bandit, bad: bandit.learn({"x": bad}, "a", 1.0),
        lambda bandit, bad: bandit.learn({"new": 1, "x": bad}, "new", 1.0),
        lambda bandit, bad: bandit.learn(np.array([bad]), "a", 1.0),
        lambda bandit, bad: bandit.learn({"x": 1}, "a", bad),
        lambda bandit, bad: bandit.learn({"new": 1}, "new", bad, time=99_999),
        lambda bandit, bad: bandit.learn({"x": 1}, "a", 1.0, weight=bad),
        lambda bandit, bad: bandit.learn({"x": 1}, "a", 1.0, time=bad),
        lambda bandit, bad: bandit.learn_many([{"new": 1}, {"x": bad}], ["new", "a"], [1, 1]),
        lambda bandit, bad: bandit.learn_many([{"new": 1}, {}], ["new", "a"], [1, bad]),
        lambda bandit, bad: bandit.learn_many([{}, {}], ["new", "a"], [1, 1], weights=[1, bad]),
        lambda bandit, bad: bandit.learn_many([{}, {}], ["new", bad], [1, 1]),
        lambda bandit, bad: bandit.choose({"x": bad}),
        lambda bandit, bad: bandit.choose({"x": bad}, ["new"]),
        lambda bandit, bad: bandit.choose({}, ["new"], values={"new": bad}),
        lambda bandit, bad: bandit.choose_many([{"x": bad}], ["new"]),
        lambda bandit, bad: bandit.estimate({"x": bad}),
    ],
)
def test_a_bad_value_is_refused_and_changes_nothing(call, bad):
    bandit = Bandit(half_life="1h")
    for _ in range(2):
        bandit.learn({"x": 1}, "a", 1, time=0)
    before = everything(bandit)
    with pytest.raises(InputError):
        call(bandit, bad)
    assert everything(bandit) == before


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Bandit(flor=1), "did you mean floor"),
        (lambda: Bandit(floor=2), "floor is 2"),
        (lambda: Bandit().choose({}), "no actions"),
        (lambda: Bandit().choose({}, []), "candidates is empty"),
        (lambda: Bandit().choose({}, "ab"), "list of ids"),
        (lambda: Bandit(actions=[1]).choose({}, [True]), "a candidate is True"),
        (lambda: Bandit(actions=[1]).choose("text"), "expected an object"),
        (lambda: Bandit(actions=[1]).choose({}, values={2: 1}), "no number for the candidate 1"),
        (lambda: Bandit(actions=[1]).learn({}, 1.0, 1), "action is 1.0"),
        (lambda: Bandit().learn({}, 1, 1, weight=-1), "weight is -1"),
        (lambda: Bandit().learn({}, 1, 1, wieght=1), "not a keyword"),
        (lambda: Bandit().learn({}, 1, 1, propensity=0), "propensity is 0"),
        (lambda: Bandit().learn_many([{}], [1, 2], [1]), "2 actions for 1 contexts"),
        (lambda: Bandit().learn_many([{}, {}], [1, 2], [1, "x"]), 'row 1: reward is "x"'),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_ids_follow_the_contract():
    long = 2**63 + 1
    bandit = Bandit(actions=[7, "007", "8"])
    for action in ("7", np.int32(7), 8, long, str(long), long + 1):
        bandit.learn({}, action, 1)
    bandit.learn_many([{}] * 2, np.array([long, 7], np.uint64), [1, 1])
    counts = {report.action: report.count for report in bandit.describe_actions()}
    assert counts == {7: 3, "007": 0, "8": 1, long: 3, long + 1: 1}
    assert bandit.choose({}, ["7", 7]).propensity == 1
    assert bandit.choose({}, ["7"]).action == 7
    assert bandit.choose_many([{}], [str(long)]).actions.tolist() == [long]


def test_an_empty_batch_is_no_change():
    bandit = Bandit(actions=["a"])
    before = everything(bandit)
    bandit.learn_many([], [], [])
    assert len(bandit.choose_many([])) == 0
    assert everything(bandit) == before


def test_reconfigure_gives_the_bandit_that_had_those_settings():
    x, actions, rewards = made_log()
    changed, fresh = Bandit(), Bandit(ridge=3, delay="inf", actions=["new"])
    for bandit in (changed, fresh):
        bandit.learn_many(x, actions, rewards)
        bandit.choose(x[0])
    changed.reconfigure(fresh.settings)
    assert_allclose(estimates(changed, x[0]), estimates(fresh, x[0]))
    assert changed.probabilities(x[0]) == fresh.probabilities(x[0])
    with pytest.raises(InputError, match="half_life is 60"):
        changed.reconfigure(replace(fresh.settings, half_life=60))


def test_actions_are_described_by_their_strongest_effect():
    x = made_log(features=2)[0]
    rewards = x[:, 0] + 5 * x[:, 1]
    bandit = Bandit()
    bandit.learn_many([{"weak": a, "strong": 1000 * b} for a, b in x], ["a"] * len(x), rewards)
    [report] = bandit.describe_actions(top=1)
    assert report.low < report.mean < report.high
    assert report.mean == pytest.approx(rewards.mean())
    assert report.strongest == [("strong", pytest.approx(0.005, rel=0.01))]


def test_one_thread_learns_while_others_choose():
    bandit = Bandit(actions=[0], ridge=1, noise=1, strategy="greedy")

    def learn():
        for step in range(200):
            # Both rows or neither: a reader between them would see a mean other than zero.
            contexts = [{f"f{step % 40}": 1, "x": 1}] * 2
            bandit.learn_many(contexts, [step % 30] * 2, [1, -1])

    def choose(learning):
        while not learning.done():
            assert abs(bandit.choose({"x": 1}).score) < 1e-9
            assert sum(bandit.probabilities({"f1": 1}).values()) == pytest.approx(1)

    with ThreadPoolExecutor(3) as pool:
        learning = pool.submit(learn)
        for task in [learning, pool.submit(choose, learning), pool.submit(choose, learning)]:
            task.result()
    assert bandit.summary().examples == 400


def test_importing_the_package_and_its_settings_leaves_numba_alone():
    code = "import sys, stream_bandit.settings.bandit; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_estimate_many_gives_the_estimates_of_each_context():
    bandit = Bandit(actions=["unseen"])
    bandit.learn_many([{"a": 1, "b": "x"}, {"a": 3}, {"b": "y"}], ["boots", 7, 7], [1, 0, 2])
    contexts = [{"a": 2, "b": "y"}, {}, {"new": 5, "a": -1}]
    actions, means, widths = bandit.estimate_many(contexts * 10_000)
    for context, mean, width in zip(contexts, means[-3:], widths[-3:], strict=True):
        expected = bandit.estimate(context)
        assert actions == list(expected)
        assert np.allclose(np.column_stack([mean, width]), list(expected.values()), 1e-12, 0)


@pytest.mark.parametrize("model", ["ridge", "fm"])
def test_a_candidates_bad_features_are_refused_before_any_have_been_learned(model):
    bandit = Bandit(model=model)
    for call in (bandit.choose, bandit.bounds, lambda *request: bandit.rank({}, 1, request[1])):
        with pytest.raises(ValueError, match="price"):
            call({}, {"boots": {"price": 1}, "coat": {"price": float("nan")}})
    assert bandit.summary().actions == 0


@pytest.mark.parametrize("model", ["ridge", "fm"])
@pytest.mark.parametrize("way", ["candidates", "many", "chosen", "ranked"])
def test_features_reach_learning_however_they_were_given(model, way):
    items = {number: {"genre": "ab"[number % 2]} for number in range(30)}
    told, other = (Bandit(model=model, floor=1, seed=0) for _ in range(2))
    for _ in range(300):
        action = told.choose({}, list(items)).action
        if way == "chosen":
            other.choose({}, {action: items[action]})
        elif way == "ranked":
            other.rank({}, 1, {action: items[action]})
        if way == "many":
            other.learn_many([{}], [action], [action % 2], candidates=[items])
        else:
            other.learn({}, action, action % 2, candidates=items if way == "candidates" else None)
        told.learn({}, action, action % 2, action_features=items[action])
    told.refit(), other.refit()
    new = {"x": {"genre": "a"}, "y": {"genre": "b"}}
    bounds = other.bounds({}, new)
    assert bounds["y"][1] > bounds["x"][1] + 0.5
    assert bounds["y"] == pytest.approx(told.bounds({}, new)["y"])
