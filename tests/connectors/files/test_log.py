import json
import random
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_bandit.errors import InputError
from stream_bandit.features.context import flatten
from stream_bandit_connectors.files import delimited, log_events, open_log
from tests.connectors.files.reading import features_of, rows_of

CLEAN = (
    "time,action,click,price,device\n"
    "2026-03-01T09:00:00Z,7,1,1234.5,ios\n"
    "2026-03-13T09:00:00Z,8,0,2.25,android\n"
)
ROWS = [
    (1772355600.0, 7, 1.0, {"price": 1234.5, ("device", "ios"): 1.0}),
    (1773392400.0, 8, 0.0, {"price": 2.25, ("device", "android"): 1.0}),
]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def rejected_in(path):
    chunks = []
    with suppress(InputError):  # raised at the end, if most rows are invalid
        chunks.extend(open_log(path).chunks())
    return [tuple(each) for chunk in chunks for each in chunk.rejected]


SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "spaces": CLEAN.replace(",", " , "),
    "header case": CLEAN.replace("time,action,click", "Time,ACTION,Is Click"),
    "title": "Clicks, March\nDate,2026-04-01\n\n" + CLEAN,
    "empty rows": CLEAN.replace("ios\n", "ios\n\n,,,,\n  \n") + "\n,,\n",
    "words for clicks": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",no,"),
    "whole floats for ids": CLEAN.replace(",7,", ",7.0,").replace(",8,", ",8.0,"),
    "zones": CLEAN.replace("T09:00:00Z", " 10:00:00+01:00"),
    "UTC spelled out": CLEAN.replace("T09:00:00Z", " 09:00:00 UTC").replace("-", "/"),
    "month names": CLEAN.replace("2026-03-01T", "1 Mar 2026 ").replace("2026-03-13T", "13-Mar-26 "),
    "dotted dates": CLEAN.replace("2026-03-01T", "1.3.2026 ").replace("2026-03-13T", "13.03.26 "),
    "year first": CLEAN.replace("2026-03-01T", "2026/3/1 ").replace("2026-03-13T", "2026.03.13 "),
    "day first": CLEAN.replace("2026-03-01T", "01/03/2026 ").replace("2026-03-13T", "13/03/2026 "),
    "month first": CLEAN.replace("2026-03-01T09:00:00Z", "3/1/26 9:00 AM").replace(
        "2026-03-13T09:00:00Z", "3/13/26 2:30 PM GMT+0530"
    ),
    "milliseconds": CLEAN.replace("2026-03-01T09:00:00Z", "1772355600000"),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_reads_as_the_clean_one(write, text):
    assert rows_of(write(text)) == ROWS
    assert rejected_in(write(text)) == []


@pytest.mark.parametrize(("suffix", "codec"), [("gz", "gzip"), ("bz2", "bz2"), ("ZST", "zstd")])
def test_a_compressed_file_reads_as_the_plain_one(tmp_path, suffix, codec):
    path = tmp_path / f"log.csv.{suffix}"
    with pa.output_stream(str(path), compression=codec) as stream:
        stream.write(CLEAN.encode())
    assert rows_of(path) == ROWS


def twins(tmp_path, nested):
    contexts = [{"price": 1234.5, "device": "ios"}, {"price": 2.25, "device": "android"}]
    rows = [
        {"time": time, "action": action, "click": bool(reward), "position": 1}
        | ({"context": context} if nested else context)
        for (time, action, reward, _), context in zip(ROWS, contexts, strict=True)
    ]
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "log.parquet")
    return tmp_path / "log.jsonl", tmp_path / "log.parquet"


@pytest.mark.parametrize("nested", [False, True])
def test_json_lines_and_parquet_read_as_their_csv_twin(tmp_path, nested):
    for path in twins(tmp_path, nested):
        assert rows_of(path) == ROWS
        assert features_of(path, context="pri*") == [{"price": 1234.5}, {"price": 2.25}]


def test_parquet_types_keep_their_meaning(tmp_path):
    table = {
        "timestamp": pa.array([datetime(2026, 3, 1, 9)], pa.timestamp("ns")),
        "arm": pa.array(["7"]).dictionary_encode(),
        "reward": [Decimal("1.5")],
        "born": [datetime(1990, 1, 1)],
        "store_id": [12],
    }
    pq.write_table(pa.table(table), tmp_path / "log.parquet")
    assert rows_of(tmp_path / "log.parquet") == [(1772355600.0, "7", 1.5, {("store_id", "12"): 1})]


def test_a_csv_may_hold_its_contexts_as_json(write):
    path = write('action,reward,context\na,1,"{""visits"": 3}"\na,0,{oops\n')
    assert features_of(path) == [{"visits": 3.0}]
    assert [line for line, _ in rejected_in(path)] == [3]


def test_ids_keep_their_zeros_and_all_their_digits(write):
    path = write("action,reward,zip\n007,1,02134\n7,1,10001\n9007199254740993001,1,\n1.2E+18,1,\n")
    assert [row[1] for row in rows_of(path)] == ["007", 7, 9007199254740993001]
    assert features_of(path)[:2] == [{("zip", "02134"): 1}, {("zip", "10001"): 1}]
    assert "lost its last digits" in rejected_in(path)[0][1]


def test_bookkeeping_is_a_feature_only_when_named(write):
    path = write(",id,ts,position,pscore,item,reward,click,x\n0,e1,5,2,0.5,a,1,1,3\n")
    assert features_of(path) == features_of(path, context="*") == [{"x": 3}]
    assert features_of(path, context="position") == [{"position": 2}]
    assert features_of(path, context="none") == [{}]
    assert features_of(path, categories="x") == [{("x", "3"): 1}]


def test_a_column_that_starts_empty_takes_its_type_from_its_first_values(write, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    path = write("action,reward,x,y\n" + "a,0,,\n" * 1000 + "a,1,2.5,red\n")
    assert features_of(path) == [{}] * 1000 + [{"x": 2.5, ("y", "red"): 1}]


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("a,yes please,0.5,1,1", 'reward is "yes please", expected a number'),
        ("a,,0.5,1,1", "reward is empty"),
        ("a,inf,0.5,1,1", "expected a finite number"),
        (",1,0.5,1,1", "action is empty"),
        ("a,1,0,1,1", "expected a probability"),
        ("a,1,0.5,March 2026,1", "--time-format"),
        ("a,1,0.5,1,soon", 'x is "soon", expected a number'),
        ("a,1,0.5,1,NaN", "expected a finite number"),
        ('a,1,"0,5",1,"1,234"', "thousands or decimals"),
        ("a,1", "has 2 cells, expected 5"),
    ],
)
def test_an_invalid_row_is_skipped_with_its_line_and_reason(write, row, reason):
    path = write(f"action,reward,propensity,time,x\na,1,0.5,1,1\n{row}\na,0,,2,NA\n")
    [(line, found)] = rejected_in(path)
    assert (line, len(rows_of(path))) == (3, 2)
    assert reason in found


@pytest.mark.parametrize(
    ("delimiter", "cells", "rewards"),
    [
        (",", ["12.5", "80", '"1,200"'], [12.5, 80, 1200]),
        (",", ['"1,499.99"', "80", '"-1,200"'], [1499.99, 80, -1200]),
        (";", ["12,5", "1,250", "1.200"], [12.5, 1.25, 1200]),
        (",", ["12", "80", '"1,200"'], [12, 80]),
        (";", ["12,5", "0.25", "1.200"], [12.5, 0.25]),
        (";", ["12.5", "80", "1,200"], [12.5, 80]),
        ("\t", ["12,5", "80", "1.200"], [12.5, 80]),
    ],
)
def test_thousands_are_read_only_where_the_file_shows_its_decimal_mark(
    write, delimiter, cells, rewards
):
    path = write("".join(f"action{delimiter}{cell}\n" for cell in ["reward", *cells]))
    assert [row[2] for row in rows_of(path)] == rewards


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_lines_stay_true_across_blocks_blank_lines_and_broken_cells(write, monkeypatch, seed, end):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 128)
    rng = random.Random(seed)
    lines, valid, invalid = ["Title", "action,reward,note"], [], []
    for _ in range(300):
        row, found = rng.choice(
            [
                (["a,1,x"], valid),
                (['a,1,"two', 'lines"'], valid),
                (["a,maybe,x"], invalid),
                (["a,1,x,y"], invalid),
                (['"two', 'lines"'], invalid),
                ([""], []),
            ]
        )
        found.append(len(lines) + 1)
        lines += row
    valid += range(len(lines) + 1, len(lines) + 101)
    path = write(end.join(lines + ["a,1,x"] * 100) + end)
    assert [line for chunk in open_log(path).chunks() for line in chunk.lines] == valid
    assert [line for line, _ in rejected_in(path)] == invalid


def test_a_time_format_settles_day_and_month(write):
    path = write("action,reward,time\na,1,01/03/2026 09:00\n")
    assert rows_of(path, time_format="%d/%m/%Y %H:%M")[0][0] == 1772355600


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "log.csv", "is empty"),
        ("action,reward\n", "log.csv", "has no rows"),
        ("offer,reward\na,1\n", "log.csv", "name it with --action"),
        ("action,click,converted\na,1,0\n", "log.csv", "may be any of"),
        ("action,reward,x,x\na,1,1,1\n", "log.csv", '2 columns are named "x"'),
        ("action,reward,x\na,1,$5\n", "log.csv", "numbers with a unit"),
        ('action,reward,x\na,1,"open\na,1,b\na,1,c\n', "log.csv", "line 2: a quote is left open"),
        ("action,reward\na,1\na,?\na,?\n", "log.csv", "mostly invalid, 2 of 3 rows"),
        (CLEAN.encode("utf-16"), "log.csv", "not UTF-8"),
        ('[{"action": 1}]', "log.json", "one object on each line"),
        ("1:0:0.5 | a\r2:0:0.5 | b\r", "log.vw", "CR alone"),
        ("oops\n", "log.jsonl", "mostly invalid"),
        (CLEAN, "log.parquet", "cannot be read"),
        (CLEAN, "log.csv.gz", "cannot be read"),
    ],
)
def test_an_unusable_file_names_the_cause_before_any_event(write, content, name, cause):
    with pytest.raises(InputError, match=cause):
        next(log_events(open_log(write(content, name))))


def test_events_have_the_features_and_the_rejects_that_fit_has(write):
    path = write("action,reward,x,y\na,1,2,red\na,1,nan,red\nb,0,,blue\n")
    log = open_log(path)
    events = list(log_events(log))
    contexts = [json.loads(json.dumps(impression["context"])) for impression, _ in events]
    assert [dict(zip(*flatten(each), strict=True)) for each in contexts] == features_of(path)
    assert [reward for _, reward in events] == [
        {"id": events[0][0]["id"], "reward": 1},
        {"id": events[1][0]["id"], "reward": 0},
    ]
    assert log.rejected == 1


def test_made_ids_are_stable_and_shared_with_no_other_file(write):
    def ids(text):
        return {impression["id"] for impression, _ in log_events(open_log(write(text)))}

    assert len(ids(CLEAN)) == 2
    assert ids(CLEAN) == ids(CLEAN)
    assert not ids(CLEAN) & ids(CLEAN.replace("ios", "web"))


@pytest.mark.parametrize(("time", "advice"), [("46082.375", "day numbers"), ("20260301", "%Y%m%d")])
def test_a_date_written_as_a_number_is_not_read_as_1970(write, time, advice):
    with pytest.raises(InputError, match=advice):
        rows_of(write(f"time,action,click\n{time},7,1\n,7,0\n"))


def test_numbers_saved_as_json_text_are_categories_and_it_says_so(write, caplog):
    path = write('{"action": 1, "reward": 1, "price": "2.5"}', "log.jsonl")
    assert features_of(path) == [{("price", "2.5"): 1}]
    assert 'the numbers in "price" are saved as text' in caplog.text
