"""A split test from the order to the lift, on in-memory streams."""

import json
import random
from collections import Counter

import pytest

import stream_bandit
from stream_bandit import Bandit, InputError
from stream_bandit.monitoring import live_page, metrics_text, report_of
from stream_bandit.pipeline.broker import Partition
from stream_bandit.pipeline.operators.following import Following
from stream_bandit.pipeline.operators.split import draw_evenly
from stream_bandit_connectors.files import open_log
from stream_bandit_connectors.memory import MemoryStreams
from tests.support.monitoring import samples_of

ITEMS = ["boots", "coat", "hat", "tent"]


def splitting(share, baseline=None, **settings):
    streams = MemoryStreams(window="1m", seed=0, **settings)
    order(streams, share, baseline)
    return streams


def order(streams, *given, **options):
    split = streams.control.split(*given, **options)
    streams.advance(1)
    return split


def treated(streams):
    choices = streams.client.choose_many([{}] * 1_000, ITEMS, units=range(1_000), shown=False)
    return {unit for unit, choice in enumerate(choices) if choice.arm == "bandit"}


def logged(streams):
    consumer = streams._broker.consumer({(partition := Partition("test.impressions", 0)): 0})
    events = []
    while records := consumer.poll([partition], 0).get(partition):
        events += [json.loads(record.value) for record in records]
    return events


def visit(streams, units, own=None):
    """Only boots are liked."""
    for unit in units:
        choice = streams.client.choose({}, ITEMS, unit=unit, own=own)
        if choice.action == "boots":
            streams.client.reward(choice.id)
    streams.advance("2m")


def report(streams):
    orders = Following(streams._broker, streams._settings.topics).catch_up().orders
    return report_of("shop", streams._newest(), streams.now, orders)


def test_a_ramp_moves_units_one_way_and_a_restart_draws_them_anew():
    streams = splitting(0.2)
    few = treated(streams)
    assert treated(streams) == few
    assert order(streams, 0.7).test == 1
    many = treated(streams)
    assert few < many
    assert (len(few), len(many)) == pytest.approx((200, 700), abs=45)
    assert order(streams, 0.2, restart=True).test == 2
    assert len(few & treated(streams)) == pytest.approx(40, abs=20)
    assert len(few & treated(splitting(0.2, name="other"))) == pytest.approx(40, abs=20)


def test_a_share_of_one_ends_the_test():
    streams = splitting(0)
    assert streams.client.choose({}, ITEMS, unit=7).arm == "baseline"
    order(streams, 1)
    assert streams.client.choose({}, ITEMS, unit=7).arm is None


def test_the_unit_is_logged_and_never_learned_and_dropped_fields_are_not_logged():
    streams = splitting(0, drop_context="email")
    context = {"device": "ios", "email": "ann@example.org"}
    first = streams.client.choose(context, ITEMS, unit="ann", id="e1")
    assert streams.client.choose(context, ITEMS, unit="ann", id="e1") == first
    streams.client.rank(context, 1, ITEMS)
    streams.client.grid(context, {"new": ITEMS}, 1, 1)
    events = logged(streams)
    assert [events[0][key] for key in ("unit", "arm", "share")] == ["ann", "baseline:1", 0]
    assert [event["context"] for event in events] == [{"device": "ios"}] * 3
    streams.advance("2m")
    assert streams.policy.summary().features == 1


@pytest.mark.parametrize("model", ["ridge", "fm"])
def test_a_random_baseline_stays_even_whatever_is_learned(model):
    streams = splitting(0, model=model)
    visit(streams, range(200))
    streams.control.retire(["tent"])
    streams.advance(1)
    choices = [streams.client.choose({}, unit=unit) for unit in range(300)]
    assert {each.propensity for each in choices} == {1 / 3}
    assert min(Counter(each.action for each in choices)[item] for item in ITEMS[:3]) > 70
    assert [each.propensity for each in streams.client.rank({}, 2, ITEMS, unit=1)] == [1 / 3, 1 / 2]
    (shelf,) = streams.client.grid({}, {"a": ITEMS, "b": ITEMS}, 1, 1, unit=1)
    assert (shelf.propensity, shelf.cards[0].propensity) == (1 / 2, 1 / 3)


def test_a_random_page_comes_as_often_as_its_propensities_say():
    rng, shelves = random.Random(0), {"a": [1, 2, 3], "b": [1, 2], "c": [3]}
    pages, chances = Counter(), {}
    for _ in range(20_000):
        page, chance = draw_evenly(shelves, 2, 2, True, rng), 1.0
        for _, of_shelf, cards in page:
            for factor in (of_shelf, *(each for _, each in cards)):
                chance *= factor
        pages[str(page)] += 1 / 20_000
        chances[str(page)] = chance
    assert sum(chances.values()) == pytest.approx(1)
    assert dict(pages) == pytest.approx(chances, abs=0.01)


def test_the_callers_own_choice_is_logged_with_no_propensity():
    streams = splitting(0, "own")
    client = streams.client
    assert client.choose({}, ITEMS, unit=1, own="sock").action == "sock"
    cards = client.rank({}, 2, ITEMS, unit=1, own=ITEMS[::-1])
    assert [each.action for each in cards] == ["tent", "hat"]
    (shelf,) = client.grid({}, {"a": ITEMS}, 1, 1, unit=1, own={"a": ITEMS}, titles={"a": "New"})
    assert (shelf.title, shelf.cards[0].action) == ("New", "boots")
    assert not {"propensity", "shelf_propensity", "policy"} & set().union(*logged(streams))
    assert client.choose({}, ITEMS, unit=1).arm is None  # with no `own`, it is in neither arm
    streams.advance("2m")
    assert (streams.counts["examples"], streams.counts["rejected"]) == (5, 0)


@pytest.mark.parametrize("share", [0, 0.999999])
@pytest.mark.parametrize("bad", [{"own": ""}, {"unit": 1.5}, {"context": {"x": float("nan")}}])
def test_both_arms_refuse_the_same_requests(share, bad):
    streams = splitting(share, "own")
    with pytest.raises(InputError):
        streams.client.choose(**{"context": {}, "candidates": ITEMS, "unit": 1, "own": "hat"} | bad)
    assert not logged(streams)


def test_a_policy_as_the_baseline_outlasts_learning_ramps_and_pins(tmp_path):
    old = Bandit(strategy="greedy")
    old.learn_many([{}] * 40, ITEMS * 10, [0, 1, 0, 0] * 10)
    old.save(path := tmp_path / "old.policy")
    streams = splitting(0.5, path)
    visit(streams, range(200))
    version = streams.control.pin()
    streams.control.unpin()
    assert order(streams, 0, path).test == order(streams, 0).test == 1
    streams._broker.log(Partition("test.control", 0)).compact()
    baseline = Following(streams._broker, streams._settings.topics).catch_up().orders.baseline
    assert baseline.bandit().summary().examples == 40
    choice = streams.client.choose({}, ITEMS, unit=1)
    assert (choice.action, choice.propensity) == ("coat", pytest.approx(0.9925))
    assert order(streams, 0, version).test == 2
    assert streams.client.choose({}, ITEMS, unit=1).policy == version


@pytest.mark.parametrize(
    ("given", "cause"),
    [((90,), "share is 90"), ((0.5, "randm"), "baseline is"), ((0.5, 99), "version 99")],
)
def test_a_bad_order_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        MemoryStreams().control.split(*given)


def test_the_lift_is_reported_everywhere():
    streams = splitting(0.5)
    assert "split_waiting" in {each.code for each in report(streams).findings}
    visit(streams, range(100))
    visit(streams, range(100, 1_000))
    found = report(streams)
    lift = found.as_dict()["lift"]
    assert lift["verdict"] == "better"
    assert lift["bandit"]["impressions"] + lift["baseline"]["impressions"] == 1_000
    assert lift["baseline"]["reward"] == pytest.approx(0.25, abs=0.06)
    assert "The bandit earns more than the baseline" in live_page(found)
    assert samples_of(metrics_text(found))["stream_bandit_lift_low",] == lift["difference"]["low"]


def test_losing_to_the_baseline_is_a_warning_until_the_test_ends():
    streams = splitting(0.5, "own")
    visit(streams, range(1_000), own="boots")
    assert "below_baseline" in {each.code for each in report(streams).findings}
    order(streams, 1)
    assert "below_baseline" not in {each.code for each in report(streams).findings}


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_evaluate_measures_the_learners_lift_and_estimates_without_own_choices(tmp_path, form):
    streams = splitting(0.5, "own")
    visit(streams, range(600), own="coat")
    keys = "action", "propensity", "unit", "arm", "share", "reward"
    events = [each | {"reward": int(each["action"] == "boots")} for each in logged(streams)]
    table = [",".join(keys), *(",".join(str(each.get(k, "")) for k in keys) for each in events)]
    (path := tmp_path / f"log.{form}").write_text(
        "\n".join(table if form == "csv" else map(json.dumps, events))
    )
    outcome, live = stream_bandit.evaluate(open_log(path), "uniform"), streams.lift
    assert outcome.lift == live
    assert (outcome.rows, outcome.estimated_propensities) == (live.bandit.impressions, False)
    assert live.summary in outcome.report()
    assert not next(iter(open_log(path))).contexts.names


def test_a_unit_and_a_share_of_another_meaning_stay_features(tmp_path):
    (path := tmp_path / "log.csv").write_text("action,reward,unit,share\na,1,kg,3\nb,0,lb,4\n")
    (chunk,) = open_log(path)
    assert (chunk.details.units, len(chunk.contexts.names)) == (None, 3)


def test_impressions_of_an_action_that_was_since_retired_count_in_the_lift():
    streams = splitting(0.5)
    treated_units = sum(
        streams.client.choose({}, ITEMS, unit=unit).arm == "bandit" for unit in range(400)
    )
    streams.control.retire(["tent"])
    streams.advance("2m")
    assert streams.policy.summary().examples < 400
    assert streams.lift.bandit.impressions == treated_units
    assert streams.lift.baseline.impressions == 400 - treated_units
