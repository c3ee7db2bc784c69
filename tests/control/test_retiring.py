import numpy as np
import pytest

from stream_bandit import Bandit, as_log, evaluate, load
from stream_bandit.snapshot.writer import SnapshotWriter

ACTIONS = ["a", "b", 7, "d"]
pytestmark = pytest.mark.parametrize("model", ["ridge", "fm"])


def taught(model, rows=900, *, paged=False, **settings):
    rng, bandit = np.random.default_rng(0), Bandit(model=model, actions=ACTIONS, **settings)
    places, contexts = rng.integers(4, size=rows), rng.normal(size=(rows, 3))
    columns = {}
    if paged:
        bandit.stock({action: {"price": place} for place, action in enumerate(ACTIONS)})
        columns["shelves"] = rng.choice(["new", "sale"], rows).tolist()
    rewards = rng.random(rows) < np.array([0.1, 0.8, 0.3, 0.5])[places]
    bandit.learn_many(contexts, [ACTIONS[at] for at in places], rewards * 1.0, **columns)
    return bandit


@pytest.mark.parametrize("paged", [False, True])
def test_no_call_chooses_a_retired_action(model, paged):
    bandit, x = taught(model, paged=paged), [0.1, 0.2, 0.3]
    bandit.choose(x)
    bandit.retire(["b", "7", "never seen"])
    values = dict.fromkeys(ACTIONS, 2.0)
    for offer in (None, ACTIONS, {action: {"price": 1} for action in ACTIONS}):
        chances = bandit.probabilities(x, offer, values=values)
        assert set(chances) == set(bandit.bounds(x, offer)) == {"a", "d"}
        assert sum(chances.values()) == pytest.approx(1)
        decision = bandit.choose(x, offer, values=values)
        assert decision.propensity == chances[decision.action]
        assert set(bandit.choose_many([x] * 20, offer).actions) <= {"a", "d"}
        assert {card.action for card in bandit.rank(x, 4, offer)} == {"a", "d"}
    (shelf,) = bandit.grid(x, {"new": ["b", 7], "sale": ACTIONS}, 2, 4)
    assert {card.action for card in shelf.cards} == set(bandit.totals()) == {"a", "d"}
    with pytest.raises(ValueError, match="all of the candidates are retired"):
        bandit.choose(x, ["b", 7])


@pytest.mark.parametrize("paged", [False, True])
def test_later_examples_do_not_bring_it_back_also_after_loading(model, paged, tmp_path):
    bandit = taught(model, paged=paged)
    bandit.retire(["b"])
    bandit.save(tmp_path / "policy")
    loaded, before = load(tmp_path / "policy"), bandit.summary().examples
    for each in (bandit, loaded):
        each.learn([1, 1, 1], "b", 1)
        each.learn_many([[1, 1, 1]] * 300, ["b", "a", "d"] * 100, [1, 0, 1] * 100)
        each.refit()
        assert "b" not in each.totals()
        assert each.summary().examples == before + 200
    assert loaded.estimate([1, 0, 2]) == bandit.estimate([1, 0, 2])


def test_the_others_forecast_as_before_and_its_records_go(model):
    bandit, writer = taught(model, rows=1024), SnapshotWriter()
    before = bandit.estimate([1, 0, 2])
    first = dict(writer.records(bandit, sequence=0, published_at=0, extra=b""))
    bandit.retire(["b"])
    del before["b"]
    assert bandit.estimate([1, 0, 2]) == before
    after = dict(SnapshotWriter().records(bandit, sequence=0, published_at=0, extra=b""))
    assert sum(map(len, after.values())) < sum(map(len, first.values()))
    changed = dict(writer.records(bandit, sequence=1, published_at=0, extra=b""))
    left = {key: value for key, value in (first | changed).items() if value is not None}
    assert left | {b"manifest": b""} == after | {b"manifest": b""}


def test_a_forgotten_or_added_action_comes_back_new(model):
    bandit = taught(model)
    bandit.forget(["a"])
    bandit.retire(["b"])
    bandit.add(["b"])
    assert set(bandit.probabilities([0, 0, 0], ["a", "b"])) == {"a", "b"}
    assert bandit.totals()["a"] == bandit.totals()["b"] == (0, 0.0)


def test_all_actions_can_go_and_learning_starts_again(model):
    bandit = taught(model, paged=True)
    bandit.retire(ACTIONS)
    bandit.refit()
    assert bandit.estimate([0, 0, 0]) == {}
    bandit.learn([0, 0, 0], "e", 1)
    bandit.refit()
    assert bandit.probabilities([0, 0, 0]) == {"e": 1.0}


def test_a_new_action_gets_a_bounded_trial_under_pessimism(model):
    bandit = taught(model, delay="700d", floor=0)
    bandit.add(["new"])
    assert bandit.optimism < -0.9
    assert 0.005 < bandit.probabilities([0, 0, 0])["new"] <= 0.2 + 0.03


def test_evaluation_leaves_retired_candidates_out(model):
    bandit = taught(model)
    bandit.retire(["b"])
    log = as_log(
        [[0, 0, 0]] * 200,
        ["a", "b"] * 100,
        [0, 1] * 100,
        [0.5] * 200,
        candidates=[["a", "b"]] * 200,
    )
    assert evaluate(log, bandit).estimates["ips"].value == 0


def test_age_chooses_as_a_longer_delay_does(model):
    aged, delayed = taught(model, 40, delay="1h"), taught(model, 40, delay="30d")
    twin, fresh = aged.copy(), aged.probabilities([1, 2, 3])
    aged.set_age(30 * 86_400 - 3_600)
    assert aged.probabilities([1, 2, 3]) == delayed.probabilities([1, 2, 3]) != fresh
    assert aged.rank([1, 2, 3], 1, ["a"]) == delayed.rank([1, 2, 3], 1, ["a"])
    assert twin.probabilities([1, 2, 3]) == fresh
