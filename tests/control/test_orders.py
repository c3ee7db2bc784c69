import pytest

from stream_bandit.pipeline.broker import Outgoing, Partition
from stream_bandit.pipeline.clients.age import Hearing
from stream_bandit.pipeline.clients.live import ServedPolicy
from stream_bandit.pipeline.operators.following import Following
from stream_bandit.snapshot.records import Manifest

both_models = pytest.mark.parametrize("model", ["ridge", "fm"])


def new_reader(streams):
    for topic in ("test.control", "test.snapshots"):
        streams._broker.log(Partition(topic, 0)).compact()
    reader = ServedPolicy(streams._broker.clock)
    reader.adopt(Following(streams._broker, streams._settings.topics).catch_up())
    return reader


def test_optimism_falls_while_the_learner_is_down_and_comes_back(shop):
    streams = shop(horizon="1h")
    streams.visit()
    fresh, streams.stalled = streams.client.policy.optimism, True
    streams.advance(3 * 3600 - 1)
    assert streams.client.policy.optimism == pytest.approx(-0.5)
    assert new_reader(streams).state.optimism == pytest.approx(-0.5)
    streams.stalled = False
    streams.advance(1)
    assert streams.client.policy.optimism == fresh > 0.99


@pytest.mark.parametrize("skew", [-3600, 0, 3600])
def test_age_ignores_skew_and_counts_a_manifest_that_was_held_up(skew):
    hearing = Hearing()
    for sent in (0, 5):
        hearing.note(Manifest(sent, 1, sent + skew, [], b""), sent, from_backlog=sent == 0)
    assert hearing.age(7) == 2
    hearing.note(Manifest(10, 1, 10 + skew, [], b""), 600, from_backlog=False)
    assert hearing.age(600) == 590


@both_models
def test_a_rollback_needs_no_learner_and_leaves_the_checkpoint_alone(shop, model):
    streams, estimates = shop(model=model), {}
    for _ in range(3):
        streams.visit()
        estimates[streams.client.version] = streams.client.policy.estimate({"device": "0"})
    first, second, third = estimates
    streams.stalled = True
    assert [streams.control.rollback(), streams.control.rollback()] == [second, first]
    streams.advance(1)
    assert streams.client.policy.estimate({"device": "0"}) == estimates[first]
    streams.stalled = False
    assert {choice.policy for choice in streams.visit() + streams.visit()} == {first}
    assert streams.counts["examples"] == 100
    streams.control.unpin()
    streams.advance(1)
    assert streams.client.version > third
    assert new_reader(streams).state[::3] == (streams.client.version, False)


def test_a_pin_outlives_the_history_and_compaction(shop):
    streams = shop(history="1h")
    streams.visit()
    pinned = streams.control.pin()
    for _ in range(3):
        streams.visit(seconds=3000)
    assert pinned not in [each.version for each in streams.control.versions()]
    assert new_reader(streams).state[::3] == (pinned, True)


def test_a_version_is_found_or_its_neighbours_are_named(shop):
    streams = shop()
    for _ in range(30):
        streams.visit(4)
    kept = streams.control.versions()
    numbers = [each.version for each in kept]
    missing = next(number for number in range(1, numbers[-1]) if number not in numbers)
    above = min(number for number in numbers if number > missing)
    with pytest.raises(ValueError, match=rf"nearest: {missing - 1} of \S+ and {above} of"):
        streams.control.pin(missing)
    assert streams.control.fetch(above).bandit().summary().examples == 4 * (above - 1)
    assert streams.control.rollback(time=kept[2].published_at + 0.5) == numbers[2]
    streams.control.pin(1)
    with pytest.raises(ValueError, match="no version from before version 1"):
        streams.control.rollback()


def test_the_history_stays_within_its_budget_and_never_empties(shop):
    streams = shop(history="1h", history_every="1s", history_budget=0.05)
    for _ in range(60):
        streams.visit(4, 120)
        assert 0 < sum(each.size for each in streams.control.versions()) <= 50_000
    for _ in range(9):
        streams.advance("20m")
    assert streams.control.versions()[-1].version == streams.client.version


@both_models
def test_a_retired_action_is_gone_under_a_pin_and_its_events_are_counted(shop, model):
    streams = shop(model=model)
    streams.visit(60)
    streams.control.pin()
    streams.send({"id": "late", "action": "a", "context": {}})
    streams.control.retire(["a"])
    streams.send({"id": "late", "reward": 1})
    streams.advance(5)
    assert {choice.action for choice in streams.visit(60)} <= {"b", "c"}
    assert "a" not in streams.policy.totals()
    counts = streams.counts
    assert (counts["impressions"], counts["left_out"], streams.dead_letters) == (121, 1, [])
    streams.control.add(["a", "new"])
    streams.advance(5)
    assert streams.policy.totals()["a"] == streams.client.policy.totals()["new"] == (0, 0)


def test_unknown_and_broken_orders_are_passed_over(shop):
    streams = shop()
    streams.visit()
    pinned = streams.control.pin()
    for key in (b"share", b"pin", b"action/a", b"promoted"):
        streams._broker.append(Outgoing("test.control", b"{", key))
    assert {choice.policy for choice in streams.visit() + streams.visit()} == {pinned}


def test_a_shadow_is_compared_promoted_and_demoted(shop):
    streams = shop(floor=1)
    streams.shadow("keen", floor=0.01, model="fm")
    for _ in range(8):
        streams.visit(200)
    found = streams.control.compare("keen")
    assert (found.contest.verdict, 600 <= found.contest.rows <= 1000) == ("better", True)
    live = streams.client.version
    streams.control.promote("keen")
    streams.advance(1)
    assert streams.client.policy.settings.model == "fm"
    assert streams.visit()[0].policy > 10**9
    streams.control.demote()
    streams.advance(1)
    assert live < streams.client.version < 100
    with pytest.raises(ValueError, match="is the name right"):
        streams.control.promote("other")
