"""What the join reads, and when it closes. The window is 10s and the grace 2s."""

import math
from dataclasses import replace

import pytest

from stream_bandit.events.batches import microseconds
from stream_bandit.events.records import IMPRESSION, Source
from stream_bandit.features.batch import ContextBatch
from stream_bandit.join import joiner
from stream_bandit.join.lanes import Probe
from stream_bandit.settings.join import AttributionSettings, JoinSettings
from tests.support.joins import CLICKS, MORE_CLICKS, MORE_SHOWN, SHOWN, Join
from tests.support.rows import TICK, batch, impression, reward


@pytest.mark.parametrize(("probed", "learned"), [(112 - TICK, []), (112, [100])])
def test_an_impression_closes_only_once_its_rewards_are_known_to_be_read(probed, learned):
    join = Join().read(SHOWN, 100)
    join.probe(probed)
    assert join.learned(999) == learned


@pytest.mark.parametrize(
    ("lookahead", "watermark", "learned"), [(3, 112 + TICK, [100]), (3, 112, []), (4, 500, [])]
)
def test_a_watermark_is_believed_only_when_the_lookahead_is_full(lookahead, watermark, learned):
    join = Join(lookahead=lookahead).read(SHOWN, 100).read(CLICKS, *[watermark] * 3)
    join.probe(999, unread=[CLICKS])
    assert join.learned(999) == learned


@pytest.mark.parametrize(("watermark", "learned"), [(102, []), (102 + TICK, [100])])
def test_impressions_close_in_order_while_more_are_unread(watermark, learned):
    join = Join().read(SHOWN, 100, *[watermark] * 3)
    join.probe(999, unread=[SHOWN])
    assert join.learned(999) == learned


def test_a_lane_that_is_out_of_room_closes_its_earliest_batch_and_is_read_again():
    size = Join().read(SHOWN, 100, 101).lanes[SHOWN].size
    join = Join(waiting_bytes=size).read(SHOWN, 100, 101)
    join.probe(999, unread=[SHOWN])
    assert SHOWN not in join.wanted(999)
    assert join.learned(999) == [100]
    assert SHOWN in join.wanted(999)


def test_a_lane_far_out_of_room_closes_as_many_batches_as_make_some():
    size = Join().read(SHOWN, 100, 101).lanes[SHOWN].size
    join = Join(waiting_bytes=size).read(SHOWN, 103, 100, 102, 101)
    join.probe(999, unread=[SHOWN])
    assert join.learned(999) == [100, 101, 102]


def lanes_of_one_batch(count):
    shown = [Source(IMPRESSION, n) for n in range(count)]
    size = Join().read(SHOWN, 100).lanes[SHOWN].size
    return shown, Join([*shown, CLICKS], waiting_bytes=count * size)


@pytest.mark.parametrize(
    ("stamps", "unread", "wanted"),
    [
        pytest.param({}, range(8), [7, 6], id="the first quarter to run out"),
        pytest.param({}, range(7), [6, 5], id="of those with more to read"),
        pytest.param({0: []}, range(8), [0, 7], id="counting one that has run out"),
        pytest.param({0: []}, range(1, 8), [0, 7, 6], id="unless it has nothing to read"),
        pytest.param({7: [101, 120]}, range(8), [6], id="and each only once"),
    ],
)
def test_full_lanes_are_read_early(stamps, unread, wanted):
    shown, join = lanes_of_one_batch(8)
    for n, source in enumerate(shown):
        join.read(source, *stamps.get(n, [108 - n]))
    join.probe(999, unread=[shown[n] for n in unread])
    assert join.wanted(999) == [*(shown[n] for n in wanted), CLICKS]


def test_a_backlog_in_many_lanes_closes_in_order_and_several_batches_at_a_time():
    (shown, join), stamps = lanes_of_one_batch(20), range(100, 500)
    left = {source: list(stamps[n::20]) for n, source in enumerate(shown)}
    join.probe(999, unread=shown * 20)
    closes = []
    while not join.has_closed(join.lanes[CLICKS].reached):
        for source in join.wanted(999):
            join.read(source, *[left[source].pop(0)] if left.get(source) else ())
        assert sum(len(join.lanes[source].waiting) for source in shown) <= 20 * 3 / 2
        closes.append(join.learned(999))
    assert [stamp for close in closes for stamp in close] == list(stamps)
    assert len(closes) < len(stamps) / 2


def test_impressions_stay_in_kafka_until_they_are_nearly_due():
    join = Join().read(SHOWN, 100, 100, 100)
    assert (join.wanted(110 - TICK), join.wanted(110)) == ([], [SHOWN])


@pytest.mark.parametrize(("watermark", "wanted"), [(112, True), (112 + TICK, False)])
def test_with_a_full_lookahead_only_the_rewards_that_are_needed_are_read(watermark, wanted):
    join = Join(lookahead=3).read(SHOWN, 100).read(CLICKS, *[watermark] * 3)
    join.probe(999, unread=[CLICKS])
    assert (CLICKS in join.wanted(999)) == wanted


@pytest.mark.parametrize(("ahead", "wanted"), [(512, True), (512 + TICK, False)])
def test_the_lookahead_goes_to_the_partitions_that_are_behind(ahead, wanted):
    join = Join([SHOWN, CLICKS, MORE_CLICKS]).read(SHOWN, 100)
    join.read(CLICKS, *[500] * 3).read(MORE_CLICKS, *[ahead] * 3)
    join.probe(999, unread=[CLICKS, MORE_CLICKS])
    assert join.wanted(999) == [SHOWN, CLICKS, MORE_CLICKS][: 2 + wanted]


def test_a_repeated_batch_is_counted_once():
    join, others = Join(), {"rejected": [1], "tombstones": [2], "skipped": [3]}
    join.add(CLICKS, batch(0, reward(1, 0), next=4, **others), 0, 0)
    join.add(CLICKS, batch(0, reward(1, 0)), 1, 0)
    join.add(CLICKS, batch(0, *[reward(1, 0)] * 5, **others), 2, 0)
    for position, kind in enumerate(others, 3):
        offset = join.lanes[CLICKS].next
        join.add(CLICKS, batch(offset, reward(1, 0), **{kind: [offset]}), position, 0)
    counts = join.ledger.counts
    assert (counts.rewards, counts.rejected, counts.tombstones, counts.skipped) == (5, 2, 2, 2)


@pytest.mark.parametrize(("first", "learned"), [(0, [100]), (1, [])])
def test_deleted_rewards_refuse_impressions_only_if_they_were_unread(first, learned):
    join = Join().read(SHOWN, 100)
    join.add(CLICKS, batch(first, reward(1, 500), lost_until=microseconds(105)), 0, 0)
    join.probe(999)
    assert (join.learned(999), len(join.refusals)) == (learned, 1 - len(learned))


def test_impressions_that_are_pending_or_left_out_are_counted_and_claim_their_rewards():
    join = Join().read(SHOWN, 100, 100, 101, 102, 103, 103).read(CLICKS, 100, 103)
    join.pending_after = microseconds(102)
    join.leave_out = lambda rows, partitions, milliseconds: milliseconds == 100_000
    join.probe(999)
    assert (join.waiting, join.learned(999), join.waiting) == (6, [101, 102], 0)
    counts = join.ledger.counts
    assert (counts.left_out, counts.pending, counts.duplicates) == (1, 1, 2)
    assert (counts.examples, counts.matched_rewards) == (2, 2)


@pytest.mark.parametrize(("probed", "caught_up"), [(122, True), (122 + TICK, False)])
def test_the_join_is_caught_up_within_ten_seconds_of_what_is_due(probed, caught_up):
    join = Join().read(SHOWN, 100)
    join.probe(probed)
    assert join.caught_up == caught_up


def test_at_the_end_of_the_input_the_join_is_caught_up_once_all_has_closed():
    join = Join().read(SHOWN, 100)
    join.probe(math.inf)
    assert (join.caught_up, join.has_due(math.inf)) == (False, True)
    assert join.learned(math.inf) == [100]
    assert (join.caught_up, join.has_due(math.inf)) == (True, False)


@pytest.mark.parametrize(
    ("probed", "unread", "closed"),
    [(112 - TICK, [], True), (112, [], False), (110 - TICK, [SHOWN], True), (110, [SHOWN], False)],
)
def test_a_probe_is_closed_when_nothing_due_is_waiting_or_unread(probed, unread, closed):
    join = Join().read(SHOWN, 100, 100, 100)
    assert join.has_closed(join.probe(probed, unread)) == closed


@pytest.mark.parametrize(("probed", "refused"), [(510 - TICK, 0), (510, 1)])
def test_an_orphan_is_refused_ten_seconds_after_it_came(probed, refused):
    join = Join().read(SHOWN, 100)
    join.add(CLICKS, batch(0, reward(1, 50)), 0, 500)
    join.probe(probed)
    join.learned(probed)
    join.settle()
    assert len(join.refusals) == refused


@pytest.mark.parametrize(
    ("stamps", "never"), [([101] * 199, False), ([101] * 200, True), ([100] + [101] * 200, False)]
)
def test_two_hundred_rewards_without_one_match_show_wrong_ids(stamps, never):
    join = Join().read(SHOWN, 100)
    join.add(CLICKS, batch(0, *(reward(stamp, stamp) for stamp in stamps)), 0, 0)
    join.probe(999)
    join.learned(999)
    assert (join.never_matched(), join.mismatched) == (never, never)


def test_the_earliest_impression_of_any_partition_is_due_first():
    join = Join([SHOWN, MORE_SHOWN, CLICKS]).read(SHOWN, 100, 300).read(MORE_SHOWN, 200)
    assert (join.has_due(112 - TICK), join.has_due(112)) == (False, True)


def test_one_unread_partition_of_impressions_holds_the_others_back():
    join = Join([SHOWN, MORE_SHOWN, CLICKS]).read(SHOWN, 100)
    join.probe(112, unread=[MORE_SHOWN])
    assert (join.learned(112), join.caught_up) == ([], False)


@pytest.mark.parametrize(("probed", "caught_up"), [(220, True), (220 + TICK, False)])
def test_an_unread_impression_may_be_a_grace_older_than_the_watermark(probed, caught_up):
    join = Join().read(SHOWN, 200, 200, 200)
    join.probe(probed, unread=[SHOWN])
    assert join.caught_up == caught_up


def test_sparse_partitions_that_always_have_a_record_on_its_way_close_by_an_earlier_probe():
    join = Join([SHOWN, MORE_SHOWN, CLICKS]).read(SHOWN, 100, 110)
    join.probe(115)
    join.probe(125, unread=[SHOWN])
    join.probe(999, unread=[SHOWN, MORE_SHOWN])
    assert join.learned(999) == [100]


def test_an_orphan_waits_for_the_partition_that_was_read_through_longest_ago():
    join = Join([SHOWN, MORE_SHOWN, CLICKS]).read(SHOWN, 100).read(MORE_SHOWN, 600, 600, 600)
    join.add(CLICKS, batch(0, reward(1, 50)), 0, 500)
    join.probe(505)
    join.probe(520, unread=[MORE_SHOWN])
    assert (join.learned(520), join.caught_up) == ([100], True)
    join.settle()
    assert join.refusals == []


@pytest.mark.parametrize("kind", [JoinSettings, AttributionSettings])
def test_a_successor_closes_only_the_rows_that_were_left_open(kind):
    join = Join(kind=kind)
    join.reopen(SHOWN, batch(0, impression(1, 100), impression(2, 101)), 0, b"\x40")
    join.lanes[SHOWN].next = 2
    join.observe(Probe(microseconds(999), {SHOWN: 2, CLICKS: 0}))
    join.add_ahead(SHOWN, batch(2, impression(3, 5000)), 1)
    assert join.learned(999) == [101]


def test_an_impression_waits_for_a_probe_from_after_its_transaction():
    join = Join()
    join.observe(Probe(microseconds(999), {SHOWN: 1, CLICKS: 0}, {SHOWN: 0}))
    assert join.read(SHOWN, 100).learned(999) == []
    join.read(CLICKS, 100).probe(1000)
    assert join.learned(1000) == [100]
    assert join.ledger.counts.matched_rewards == 1


def test_an_example_that_the_model_refuses_is_refused_with_its_reward():
    join = Join().read(SHOWN, 100, 100, 101).read(CLICKS, 101)
    join.probe(999)
    join.close(999, lambda examples: {1: "too wild"})
    found = [(each.source, each.offset, each.reason) for each in join.refusals]
    assert found == [(SHOWN, 2, "too wild"), (CLICKS, 0, "its impression was rejected")]
    assert join.ledger.counts.examples == 1


def test_the_very_first_impression_can_be_sent_again_after_a_refusal():
    join = Join().read(SHOWN, 100)
    join.probe(999)
    join.close(999, lambda examples: {0: "too wild"})
    join.read(SHOWN, 100).probe(1000)
    assert join.learned(1000) == [100]


def test_rewards_are_read_at_the_end_of_the_input_though_no_impression_needs_them():
    assert CLICKS in Join().wanted(math.inf)
    join = Join(lookahead=0)
    join.probe(math.inf, unread=[CLICKS])
    assert CLICKS in join.wanted(math.inf)


@pytest.mark.parametrize(("lookahead", "wanted"), [(4, []), (5, [SHOWN])])
def test_the_scout_reads_on_until_its_lookahead_is_full(lookahead, wanted):
    join = Join(kind=AttributionSettings, lookahead=lookahead).read(SHOWN, 100, 200, 200, 200)
    join.probe(999, unread=[SHOWN])
    assert join.wanted_ahead(999) == wanted


@pytest.fixture
def busy(monkeypatch):
    """Makes an attribution whose last round took so much work that two should close together."""
    monkeypatch.setattr(joiner, "_BUSY_WORK", 4)

    def make(second):
        join = Join(kind=AttributionSettings, lookahead=5).read(SHOWN, 100, second, 200, 200, 200)
        join.learned(0)
        join._scout.work = 4
        return join

    return make


@pytest.mark.parametrize(
    ("second", "probed", "learned"),
    [(195, 222 + TICK, []), (195, 222, [100]), (101, 999, [100, 101])],
)
def test_in_a_backlog_a_busy_link_waits_for_more_to_close_together(busy, second, probed, learned):
    join = busy(second)
    join.probe(probed, unread=[SHOWN, SHOWN])
    join.add_ahead(SHOWN, batch(5, impression(1, 200)), 5)
    assert join.learned(probed) == learned
    assert join.learned(probed) == ([] if learned else [100])


@pytest.mark.parametrize(("unread", "learned"), [(1, [100]), (2, [])])
def test_a_busy_link_waits_while_rewards_are_read_and_more_are_to_come(busy, unread, learned):
    join = busy(195)
    join.probe(150, unread=[SHOWN])
    join.probe(999, unread=[SHOWN, *[CLICKS] * unread])
    assert join.read(CLICKS, 100).learned(999) == learned


@pytest.mark.parametrize(("watermark", "wanted"), [(210 - TICK, True), (210, False)])
def test_a_busy_link_reads_the_rewards_of_all_impressions_in_hand(busy, watermark, wanted):
    join = busy(110).read(CLICKS, *[watermark] * 5)
    join.probe(999, unread=[SHOWN, CLICKS])
    assert (CLICKS in join.wanted(999)) == wanted


@pytest.mark.parametrize(("size", "calls"), [(10**6, 1), (5_000, 2), (1, 5)])
def test_what_closes_together_is_learned_in_portions_and_in_order(size, calls):
    join, portions = Join((SHOWN, MORE_SHOWN, CLICKS), portion_bytes=size), []
    for source, keys in (SHOWN, [104, 100, 102]), (MORE_SHOWN, [101, 102, 103]):  # one is repeated
        shown = batch(0, *(impression(key, key) for key in keys))
        contexts = ContextBatch.build([{"key": key} for key in keys])[0]
        join.add(source, replace(shown, contexts=contexts), 0, 0)
    join.read(CLICKS, 101).probe(999)

    def learn(examples):
        portions.append([*zip(examples.contexts.values, examples.rewards, strict=True)])
        return {row: "wild" for row, time in enumerate(examples.times) if time == 103}

    join.close(999, learn)
    learned = [example for portion in portions for example in portion]
    assert learned == [(100, 0), (101, 1), (102, 0), (103, 0), (104, 0)]
    assert (len(portions), join.ledger.counts.examples) == (calls, 4)
    assert join.refusals == [(MORE_SHOWN, 2, "rejected", "wild")]
