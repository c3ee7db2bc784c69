import numpy as np

from stream_bandit.join.matching import SEEN_ROW
from stream_bandit.join.table import Table, newest, older


def test_the_table_finds_what_a_list_would_through_growth_and_forgetting():
    rng, table, keys = np.random.default_rng(0), Table(SEEN_ROW), []
    for _ in range(60):
        rows = np.zeros(rng.integers(0, 900), SEEN_ROW)
        # Keys that share their low bits fall in one bucket.
        rows["key"] = rng.integers(0, 40, len(rows)) << rng.choice([0, 30], len(rows))
        rows["stamp"] = np.arange(len(keys), len(keys) + len(rows))
        table.append(rows)
        keys += rows["key"].tolist()
        table.first += rng.integers(0, min(len(table), 500) + 1)
        for row in rows[:5]:
            found, serial = [], newest(table.view, row)
            while serial >= 0:
                found.append(int(table.between(serial, serial + 1)["stamp"][0]))
                serial = older(table.view, serial)
            expected = [s for s in range(table.first, len(keys)) if keys[s] == row["key"]]
            assert found[::-1] == expected
    assert len(table) <= 2 * len(table.view.buckets)
    assert len(table.view.rows) < 1.2 * len(table) + 3000


def test_marks_hide_no_key_that_the_table_holds():
    rng, table = np.random.default_rng(1), Table(SEEN_ROW, 2**40)
    rows = np.zeros(3_000, SEEN_ROW)
    rows["key"] = rng.integers(0, 2**64, len(rows), np.uint64) & ~np.uint64(0xFF00)
    for part in np.split(rows[:2_500], 5):
        table.append(part)
        table.first += 100
    found = [newest(table.view, row) for row in rows]
    assert found == [-1] * 500 + list(range(table.first, table.end)) + [-1] * 500


def test_an_empty_table_makes_room():
    table = Table(SEEN_ROW, 7)
    table.reserve(5_000)
    assert len(table.between(7, 5_007)) == 5_000


def test_a_row_does_not_point_back_to_a_forgotten_one():
    table, rows = Table(SEEN_ROW), np.zeros(2, SEEN_ROW)
    table.append(rows)
    table.first = 2
    with np.errstate(all="raise"):
        table.append(rows)
    assert table.between(2, 4)["back"].tolist() == [0, 1]
