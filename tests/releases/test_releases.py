"""What each release has stored still opens. If one of these fails, mend the code, not the files."""

import json
from importlib.metadata import version
from types import SimpleNamespace

import pytest

from stream_bandit import load
from stream_bandit.pipeline.broker import Outgoing
from stream_bandit.pipeline.clients.chooser import Chooser
from stream_bandit.pipeline.clients.live import ServedPolicy
from stream_bandit.pipeline.operators.following import Following
from stream_bandit.pipeline.topics.layout import Layout
from stream_bandit.pipeline.training.checkpoint import checkpoint_of, counts_of
from stream_bandit.pipeline.workers.stage import decoder_stage, learner_stage
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit.telemetry.lift import lift_of
from tests.releases.stored import FOLDER, MODELS, answers_of, arms_of, load_topics


@pytest.fixture(
    params=sorted(FOLDER.glob("*/*.json")), ids=lambda at: f"{at.parent.name}-{at.stem}"
)
def path(request):
    return request.param


@pytest.fixture
def stored(path):
    """The topics on a clock that the test moves, with what must come of them."""
    stored = SimpleNamespace(**json.loads(path.read_text())["topics"])
    stored.settings = PipelineSettings.of(**stored.settings)
    stored.broker = load_topics(path.with_suffix(".topics.json.gz"), lambda: stored.time)
    return stored


def test_this_release_has_its_fixtures():
    assert {each.stem for each in (FOLDER / version("stream-bandit")).glob("*.json")} == {*MODELS}


def test_a_policy_file_gives_its_answers_and_goes_on_learning(path):
    expected = json.loads(path.read_text())["policy"]
    bandit = load(path.with_suffix(".policy"))
    assert answers_of(bandit, expected["contexts"]) == [
        each | {"figures": pytest.approx(each["figures"], abs=1e-5)} for each in expected["answers"]
    ]
    bandit.learn({"device": "ios"}, "boots", 1.0)
    assert bandit.summary().examples == expected["examples"] + 1


def test_a_client_obeys_the_stored_orders(stored):
    served = ServedPolicy(stored.broker.clock)
    served.adopt(Following(stored.broker, stored.settings.topics).catch_up())
    client = Chooser(stored.settings.fields, lambda: served.current, None)
    assert client.version == stored.pinned
    assert arms_of(client, len(stored.arms)) == stored.arms
    assert list(client.policy.probabilities({}, [*stored.retired, "boots"])) == ["boots"]


def test_a_learner_resumes_from_the_topics_and_ends_as_if_it_had_never_stopped(stored):
    broker, settings = stored.broker, stored.settings
    Layout(settings).prepare(broker)
    decoder = decoder_stage(broker, settings, broker.clock)
    learner = learner_stage(broker, settings, broker.clock)
    # Without the learned inputs, starting afresh cannot pass for resuming.
    for group in broker.groups.values():
        broker.trim(group.offsets)
    for reward in stored.later_rewards:
        broker.append(Outgoing(settings.topics.source("reward"), json.dumps(reward).encode()))
    for _ in range(5):
        while decoder.step(0):
            pass
        learner.current().flush()
        stored.time += 60

    view = Following(broker, settings.topics).catch_up()
    counts, lift = counts_of(view.newest), lift_of(checkpoint_of(view.newest).telemetry.tests)
    assert {name: counts[name] for name in stored.final_counts} == stored.final_counts
    summary = view.newest.bandit().summary()
    assert (summary.examples, summary.reward_sum) == (
        stored.final_examples,
        stored.final_reward_sum,
    )
    assert [lift.bandit.impressions, lift.baseline.impressions] == stored.final_arm_sizes
    assert view.newest.version > view.served.version == stored.pinned
