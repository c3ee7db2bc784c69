"""The bandit as a River policy, and River transformers as a feature step."""

import itertools
import json
import random
import sys
import types

import numpy as np
import pytest
from river import bandit as river_bandit
from river import compose, feature_extraction, stats

from stream_bandit import Bandit, InputError, load
from stream_bandit.features import steps
from stream_bandit_connectors.confluent import Client
from stream_bandit_connectors.memory import MemoryStreams
from stream_bandit_connectors.river import BanditPolicy, freeze
from tests.support.cli import run_cli
from tests.support.kafka import Worker, await_counts, connect, eventually, fresh_name

ARMS, NAME = ["near", "far"], "my_features:step"
SOURCE = """
from river import feature_extraction, preprocessing
from stream_bandit_connectors.river import freeze
pipeline = preprocessing.StandardScaler() | feature_extraction.PolynomialExtender(2)
step = freeze(pipeline, [{"x": 8}, {"x": 10}, {"x": 12}])
"""
RNG = random.Random(0)
# No line in x tells the arms apart, but its square does.
ROWS = [({"x": RNG.uniform(8, 12), "device": "ios"}, RNG.choice(ARMS)) for _ in range(600)]
ROWS = [(x, arm, float((abs(x["x"] - 10) < 1) == (arm == "near"))) for x, arm in ROWS]
models = pytest.mark.parametrize("model", ["ridge", "fm"])


@pytest.fixture
def module(monkeypatch):
    exec(SOURCE, vars(made := types.ModuleType("my_features")))
    monkeypatch.setitem(sys.modules, "my_features", made)
    monkeypatch.setattr(steps, "_allowed", {})
    return made


def favourites(policy):
    return [max(ARMS, key=policy.estimate({"x": x, "device": "ios"}).get) for x in (8, 10, 12)]


def events():
    for n, (context, action, reward) in enumerate(ROWS):
        time = 1_772_355_600 + n
        yield (
            {"id": n, "time": time, "action": action, "context": context},
            {"id": n, "time": time, "reward": reward},
        )


def event_files(folder):
    for kind, rows in zip(("impressions", "rewards"), zip(*events(), strict=True), strict=True):
        (path := folder / f"{kind}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        yield f"--{kind}={path}"
    yield "--until=2026-03-02T00:00:00Z"


@models
def test_the_policy_learns_in_evaluate_offline_and_clones(model):
    history = [(ARMS, {"close": str(abs(x["x"] - 10) < 1)}, arm, r) for x, arm, r in ROWS * 3]
    policy = BanditPolicy(model=model, seed=0, actions=())
    total, used = river_bandit.evaluate_offline(policy, history)
    assert total.get() / used > 0.8
    again, _ = river_bandit.evaluate_offline(policy.clone(), history)
    assert again.get() == total.get()
    twin = policy.clone({"floor": 0.5}, include_attributes=True)
    twin.update("near", None, 1)
    assert (twin.bandit.settings.floor, twin.bandit.summary().examples) == (0.5, used + 1)
    assert (policy.bandit.summary().examples, policy._n) == (used, used)


def test_an_arm_comes_back_as_river_gave_it():
    (policy := BanditPolicy()).update("7", None, 1)
    assert policy.pull([7]) == 7


@models
def test_every_call_applies_the_step_once(module, model):
    stepped, plain = Bandit(transform=NAME, model=model, seed=0), Bandit(model=model, seed=0)
    answers = []
    for policy, prepare in (stepped, dict), (plain, lambda x: module.step(steps.in_order(x))):
        contexts, actions, rewards = zip(*ROWS, strict=True)
        many = [prepare(context) for context in contexts]
        policy.learn_many(many, actions, rewards)
        policy.learn(context=many[0], action="new", reward=1)
        x, policy = many[1], policy.copy()
        answers.append(
            [
                *itertools.chain(*policy.estimate(x).values(), *policy.bounds(x).values()),
                *policy.probabilities(x).values(),
                policy.choose(x).score,
                policy.rank(x, 2)[1].score,
                policy.grid(x, {"a": ARMS}, 1, 1)[0].cards[0].score,
                *policy.choose_many(many[:3]).scores,
                *policy.estimate_many(many[:3])[1].ravel(),
            ]
        )
    np.testing.assert_allclose(*answers, rtol=1e-5)


def test_a_reader_imports_only_what_its_user_names(module, tmp_path, monkeypatch):
    Bandit(transform=NAME).save(path := tmp_path / "shop.policy")
    steps._allowed.clear()
    with monkeypatch.context() as patched:
        patched.setattr(steps, "import_named", pytest.fail)
        with pytest.raises(InputError, match="name it with --transform"):
            load(path)
    assert load(path, transform=NAME).settings.transform.startswith(f"{NAME}@")
    steps._allowed.clear()
    assert "name it with" in run_cli("serve", "--policy", path, "--port=0").err
    assert run_cli("inspect", path, "--transform", NAME).status == 0
    module.step = freeze(module.pipeline, [{"x": 8}, {"x": 10}, {"x": 13}])
    with pytest.raises(InputError, match="has changed"):
        load(path, transform=NAME)


def test_what_cannot_be_the_same_everywhere_is_refused(module):
    with pytest.raises(InputError, match="not a frozen step"):
        Bandit(transform="my_features:pipeline")
    counter = itertools.count()
    for transformer, complaint in [
        (feature_extraction.RBFSampler(), "give it a seed"),
        (compose.FuncTransformer(lambda x: {"n": next(counter)}), "other features each time"),
        (feature_extraction.TargetAgg("x", stats.Mean()), "from a target"),
    ]:
        with pytest.raises(InputError, match=complaint):
            freeze(transformer, [{"x": 1}, {"x": 2}])


def test_a_frozen_step_does_not_depend_on_what_it_has_met():
    sampler = feature_extraction.RBFSampler(n_components=2, seed=1)
    first, second = (freeze(sampler, [{"x": 1}]) for _ in range(2))
    first({"y": 1.0})
    assert first({"x": 2.0, "z": 1.0}) == second({"x": 2.0, "z": 1.0})


def test_fit_replay_and_evaluate_use_the_step_and_reject_what_it_fails_on(module, tmp_path):
    rows = [{"context": {"x": "text"}, "action": "far", "reward": 1, "propensity": 0.5}]
    rows += [rows[0] | {"context": {"a.b": 1, "a": {"b": 2}}}]
    rows += [{"context": x, "action": a, "reward": r, "propensity": 0.5} for x, a, r in ROWS]
    (log := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (valid := tmp_path / "valid.jsonl").write_text("\n".join(map(json.dumps, rows[2:])))
    options = ["--transform", NAME, "--json"]
    run_cli("replay", *event_files(tmp_path), "--out", tmp_path / "replayed", *options)
    fitted = run_cli("fit", log, "--out", tmp_path / "fitted", *options).json()
    assert (fitted["examples"], fitted["rejected"]) == (600, 2)
    for path in ("replayed", "fitted"):
        assert favourites(load(tmp_path / path)) == ["far", "near", "far"]
    judged = run_cli("evaluate", valid, "--policy", tmp_path / "fitted", *options)
    assert judged.json()["estimates"]["snips"]["value"] > 0.9


def test_streams_in_memory_use_the_step(module):
    streams = MemoryStreams(transform=NAME)
    streams.send(*itertools.chain(*events()))
    streams.advance("1h")
    assert favourites(streams.policy) == ["far", "near", "far"]


def test_run_and_the_client_share_the_step(module, brokers, tmp_path, monkeypatch):
    (tmp_path / "my_features.py").write_text(SOURCE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    name = fresh_name()
    run_cli("send", "--brokers", brokers, "--name", name, *event_files(tmp_path))
    with Worker(brokers, name, transform=NAME), connect(brokers) as broker:
        await_counts(broker, name, seconds=60, examples=600)
    with pytest.raises(InputError, match="name it with --transform"):
        Client(brokers, name)
    with Client(brokers, name, transform=NAME) as client:
        eventually(lambda: client.version)
        assert favourites(client.policy) == ["far", "near", "far"]
        assert client.choose({"x": 10, "device": "ios"}).action in ARMS
