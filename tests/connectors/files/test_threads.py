import threading
from functools import partial
from itertools import count

import pytest

from stream_bandit_connectors.files.threads import ahead, results


def test_results_keep_their_order_when_a_later_task_ends_first():
    second_ended = threading.Event()
    tasks = [lambda: second_ended.wait(30) and "first", lambda: second_ended.set() or "second"]
    assert list(results(iter(tasks))) == ["first", "second"]


@pytest.mark.parametrize("in_a_task", [False, True])
def test_an_error_comes_after_all_that_went_before_it(in_a_task):
    def tasks():
        yield from (partial(str, number) for number in range(5))
        yield partial(int, "bad") if in_a_task else int("bad")

    found = []
    with pytest.raises(ValueError, match="bad"):
        found.extend(results(tasks()))
    assert found == list("01234")


def test_a_reader_that_stops_leaves_the_rest_unread_and_no_thread():
    numbers, threads = count(), set(threading.enumerate())
    items = ahead(numbers, 3)
    assert next(items) == 0
    items.close()
    assert next(numbers) <= 4
    assert set(threading.enumerate()) <= threads
