from stream_bandit.events.batches import FOREVER, microseconds
from stream_bandit.join.lanes import Cursor, ImpressionLane, Lane, Probe, Waiting
from tests.support.rows import batch, impression, reward


def waiting_lane(*stamps_of_batches):
    lane = ImpressionLane(Cursor())
    for position, stamps in enumerate(stamps_of_batches):
        rows = batch(lane.next, *(impression(1, stamp) for stamp in stamps))
        lane.keep(Waiting(rows, position, rows.rows["key"] == 1, lane.next))
        lane.advance(rows, position)
    return lane


def test_the_watermark_is_the_least_of_three_medians():
    lane, marks = Lane(Cursor()), []
    for position, stamps in enumerate([(9, 1, 5, 7), (999,), (0, 8, 9), (10, 12)]):
        lane.advance(batch(lane.next, *(reward(1, stamp) for stamp in stamps)), position)
        marks.append(lane.watermark)
    assert marks == [-FOREVER, -FOREVER, microseconds(5), microseconds(8)]


def test_a_lane_that_never_catches_up_still_reaches_earlier_probes():
    lane = Lane(Cursor())
    lane.observe(Probe(1, {}), 1)
    lane.observe(Probe(2, {}), 5)
    assert (lane.reached, lane.unread) == (None, 5)
    lane.advance(batch(0, reward(1, 0)), 0)
    assert (lane.reached.time, lane.unread) == (1, 4)
    lane.advance(batch(1, reward(1, 0), next=6), 1)
    lane.advance(batch(0, reward(1, 0)), 2)  # a repeat
    assert (lane.reached.time, lane.unread, lane.next) == (2, 0, 6)


def test_a_successor_rereads_untouched_batches_and_gets_the_open_rows_of_the_others():
    lane = waiting_lane([1], [9, 2], [7], [2, 8], [5], [6])
    assert lane.cursor() == Cursor(0, 0)
    assert lane.open_through(microseconds(2)) == 3
    lane.take(microseconds(2), 6)
    assert lane.cursor() == Cursor(4, 6, unfinished={1: b"\x80", 2: b"\x80", 3: b"\x40"})
    assert lane.open_through(microseconds(5)) == 1


def test_a_lanes_size_is_that_of_the_batches_still_waiting():
    lane = waiting_lane([1], [2, 9])
    lane.take(microseconds(2), FOREVER)
    (left,) = lane.waiting
    arrays = left.batch.rows, left.batch.contexts, left.batch.details
    assert lane.size == left.size == sum(each.nbytes for each in arrays) + 4000
    lane.keep(Waiting(left.batch, 2, left.open & False))
    assert (len(lane.waiting), lane.size) == (1, left.size)
