"""What holds for a bandit whichever reward model it has."""

from collections import Counter

import numpy as np
import pytest

from stream_bandit import Bandit, load
from stream_bandit.errors import InputError
from stream_bandit.snapshot.reader import SnapshotReader
from stream_bandit.snapshot.writer import SnapshotWriter
from tests.support.bandits import estimates
from tests.support.cli import run_cli
from tests.support.histories import PROBE, event_files, history, joined_log
from tests.support.shop import Shop

pytestmark = pytest.mark.parametrize("model", ["ridge", "fm"])


def trained(model, rows=1_500, **settings):
    bandit = Bandit(model=model, seed=0, **settings)
    bandit.learn_many(*Shop(items=4).log(rows))
    return bandit


def test_a_new_bandit_chooses_evenly(model):
    chances = Bandit(model=model, actions="a,b,c,d").probabilities(PROBE)
    assert chances == pytest.approx(dict.fromkeys("abcd", 0.25))


def test_a_loop_soon_finds_the_action_for_each_context(model):
    bandit, hits = Bandit(model=model, actions=["ios", "web"], seed=0), []
    for step in range(300):
        context = {"device": ["ios", "web"][step % 2]}
        action = bandit.choose(context).action
        hits.append(action == context["device"])
        bandit.learn(context, action, float(hits[-1]))
    assert np.mean(hits[100:]) > 0.95


@pytest.mark.parametrize("strategy", ["ucb", "thompson", "greedy", "lcb"])
def test_draws_follow_the_reported_probabilities(model, strategy):
    bandit = trained(model, rows=60, strategy=strategy, floor=0.2)
    chances, drawn = bandit.probabilities(PROBE), bandit.choose_many([PROBE] * 4_000)
    assert drawn.propensities == pytest.approx([chances[action] for action in drawn.actions])
    shares = {action: count / 4_000 for action, count in Counter(drawn.actions.tolist()).items()}
    assert shares == pytest.approx(chances, abs=0.03)


def test_the_delay_decides_whether_a_newcomer_is_tried(model):
    chances = []
    for delay in (0, "inf"):
        bandit = Bandit(model=model, delay=delay, floor=0)
        bandit.learn_many([{}] * 2_000, ["old"] * 2_000, np.arange(2_000) % 4 == 0)
        chances.append(bandit.probabilities({}, ["old", "new"])["new"])
    assert chances == [1, 0]


def test_many_estimates_are_those_of_each_context(model):
    bandit, contexts = trained(model), [PROBE, {}, {"device": "tv", "other": "new"}]
    actions, means, widths = bandit.estimate_many(contexts)
    for row, context in enumerate(contexts):
        each = [bandit.estimate(context)[action] for action in actions]
        np.testing.assert_allclose(each, np.column_stack([means[row], widths[row]]), rtol=1e-6)


def test_a_loaded_bandit_and_a_copy_go_on_as_the_original_does(model, tmp_path):
    bandit = trained(model, strategy="thompson")
    bandit.save(tmp_path / "policy")
    outcomes = []
    for each in (load(tmp_path / "policy"), bandit.copy(), bandit):
        contexts, actions, rewards = Shop(1, items=6).log(700)
        each.learn_many(contexts, actions, rewards)
        outcomes.append(([each.choose(context) for context in contexts[:30]], each.totals()))
    assert outcomes[0] == outcomes[1] == outcomes[2]


def test_a_follower_of_the_changes_has_the_learners_model(model):
    bandit, writer, reader, followed = Bandit(model=model), SnapshotWriter(), SnapshotReader(), None
    for sequence in range(8):
        contexts, actions, rewards = Shop(sequence, items=10 * sequence + 2).log(200)
        contexts = [each | {"day": f"d{sequence}"} for each in contexts]
        bandit.learn_many(contexts, actions, rewards)
        bandit.choose(PROBE)
        for record in writer.records(bandit, sequence=sequence, published_at=0, extra=b""):
            reader.add(*record)
        followed = reader.latest().bandit(followed)
        np.testing.assert_allclose(estimates(followed, PROBE), estimates(bandit, PROBE), atol=1e-8)
        assert followed.summary().features == bandit.summary().features
    assert len(writer.records(bandit, sequence=8, published_at=0, extra=b"")) == 1


def test_bad_input_changes_nothing(model):
    bandit = trained(model)
    before = bandit.totals(), bandit.estimate(PROBE)
    for call in (
        lambda: bandit.learn({"x": float("nan")}, "new", 1),
        lambda: bandit.learn_many([{}, {}], ["new", 0], [1, float("inf")]),
        lambda: bandit.choose({"x": object()}, ["new"]),
        lambda: bandit.choose({}, ["new", None]),
        lambda: bandit.choose({}, []),
    ):
        with pytest.raises(InputError):
            call()
    assert (bandit.totals(), bandit.estimate(PROBE)) == before


def test_an_id_comes_back_as_it_was_first_given(model):
    bandit = Bandit(model=model)
    bandit.learn_many([{}] * 3, [7, "7", "007"], [1, 0, 1])
    assert bandit.totals() == {7: (2, 1.0), "007": (1, 1.0)}
    assert bandit.choose({}, ["7", 7]).action == 7


def test_a_field_of_ids_is_dropped_and_named(model, caplog):
    contexts, actions, rewards = Shop(items=4).log(11_000)
    plain, bandit = Bandit(model=model), Bandit(model=model)
    plain.learn_many(contexts, actions, rewards)
    users = [each | {"user": f"u{row}"} for row, each in enumerate(contexts)]
    bandit.learn_many(users, actions, rewards)
    assert (bandit.summary().dropped_fields, bandit.summary().features) == (("user",), 4)
    assert "--hash-features" in caplog.text
    found = estimates(bandit, PROBE | {"user": "u1"})
    np.testing.assert_allclose(found, estimates(plain, PROBE), atol=1e-3)


def test_fit_equals_replay_and_inspect_reads_it(model, tmp_path):
    pairs, fitted, replayed = history(600), tmp_path / "fitted", tmp_path / "replayed"
    common = "--model", model, "--json", "--out"
    run_cli("fit", joined_log(tmp_path, pairs), *common, fitted).json()
    run_cli(
        "replay", *event_files(tmp_path, pairs), "--until", "2030-01-01", *common, replayed
    ).json()
    np.testing.assert_allclose(*(estimates(load(p), PROBE) for p in (fitted, replayed)), atol=1e-8)
    report = run_cli("inspect", fitted, "--json").json()
    assert (report["examples"], report["actions"], report["features"]) == (600, 3, 3)
