import gzip
import io
import json
import logging
import os
import sys
import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from stream_bandit.errors import InputError
from stream_bandit_connectors.files import delimited, log_events, open_log, read_events
from tests.connectors.files.reading import cells_of, features_of, rows_of, whole

HEADER = "action,reward,x\n"


def test_a_folder_is_its_data_files_in_natural_order(write, tmp_path):
    for name in ("part-10.csv", "part-2.csv", "sub/part-11"):
        write(f"{HEADER}{name},1,1\n", name)
    for name in ("_SUCCESS", ".part-2.csv.crc", "_temporary/a.csv", "README.txt", "plot.png"):
        write("not data", name)
    write("", "part-3.csv")
    expected = ["part-2.csv", "part-10.csv", "sub/part-11"]
    for where in (tmp_path, f"{tmp_path}/*", f"{tmp_path}/**", [tmp_path, tmp_path / "part-2.csv"]):
        assert cells_of(whole(where).actions) == expected
    assert cells_of(whole(f"{tmp_path}/**/*.csv").actions) == expected[:2]
    with pytest.raises(InputError, match="has no file to read"):
        open_log(f"{tmp_path}/*.parquet")


def test_partition_folders_give_columns(tmp_path):
    table = pa.table({"action": [1, 2], "reward": [1, 0], "city": ["São Paulo", None]})
    table = table.append_column("day", [[30, 31]])
    pq.write_to_dataset(table, tmp_path / "run=1", partition_cols=["action", "city", "day"])
    assert rows_of(tmp_path / "run=1") == [
        (None, 1, 1, {("city", "São Paulo"): 1}),
        (None, 2, 0, {}),
    ]


def test_files_may_differ_in_order_spelling_and_types(write, tmp_path):
    write("action,reward,visits,size\na,1,3,S\n", "1.csv")
    write("Size;Visits;Reward;Action\n8;2,5;0;b\n", "2.csv")
    table = {"size": [8], "action": ["c"], "visits": ["4"], "reward": [True]}
    pq.write_table(pa.table(table), tmp_path / "3.parquet")
    write('{"action": "d", "reward": 0, "VISITS": 1}\n', "4.jsonl")
    assert [row[1:] for row in rows_of(tmp_path)] == [
        ("a", 1, {"visits": 3, ("size", "S"): 1}),
        ("b", 0, {"visits": 2.5, ("size", "8"): 1}),
        ("c", 1, {"visits": 4, ("size", "8"): 1}),
        ("d", 0, {"visits": 1}),
    ]


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("action,converted,x\na,1,1\n", "2.csv", 'the reward is "reward" in .*1.csv, but "conv'),
        ("action,reward,time\na,1,5\n", "2.csv", "the time is missing in"),
        ('{"action": "a", "reward": 1, "x": "1"}\n', "2.jsonl", "x has text, unlike"),
        (b"PK\x03\x04", "2.csv", "a zip archive or a workbook"),
    ],
)
def test_a_file_that_does_not_fit_the_others_is_named(write, tmp_path, text, name, cause):
    write(HEADER + "a,1,1\n", "1.csv")
    write(text, name)
    with pytest.raises(InputError, match=cause):
        whole(tmp_path)


def test_columns_and_invalid_rows_are_reported_once(write, tmp_path, caplog):
    write(HEADER + "a,1,1\na,1,1\n", "1.csv")
    write(HEADER + "a,?,1\na,1,1\na,0,1\n", "2.csv")
    log = open_log(tmp_path)
    with caplog.at_level(logging.INFO, "stream_bandit_connectors"):
        for _ in range(2):
            for joined in log:
                log.refuse({1: "too large"} if joined.rewards[1] == 0 else {})
    assert log.rejected == 2
    assert caplog.text.count("action is") == 1
    assert caplog.text.count("2.csv line 2: reward is") == 1
    assert caplog.text.count("2.csv line 4: too large") == 1


def as_parquet():
    pq.write_table(pa.table({"action": [7], "reward": [1], "x": [2]}), sink := io.BytesIO())
    return sink.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        b"action|reward|x\n7|1|2\n",
        gzip.compress(b'{"action": 7, "reward": 1, "x": 2}\n'),
        b"7:-1:0.5 | x:2\n",
        as_parquet(),
    ],
    ids=["csv", "gzipped jsonl", "vw", "parquet"],
)
def test_standard_input_and_pipes_are_told_by_their_first_bytes(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    log = open_log("-")
    assert [len(joined) for _ in range(2) for joined in log] == [1, 1]
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    assert rows_of(f"/dev/fd/{reading}") == [(None, 7, 1, {"x": 2})]
    os.close(reading)


def test_event_files_may_be_a_folder(write, tmp_path):
    write('{"id":"a"}\n', "1.jsonl")
    write("id\nb\n", "2.csv")
    assert [json.loads(event) for _, event in read_events(tmp_path, "reward")] == [
        {"id": "a"},
        {"id": "b"},
    ]


def test_made_ids_last_when_a_folder_grows(write, tmp_path):
    def ids():
        return {impression["id"] for impression, _ in log_events(open_log(tmp_path))}

    write(HEADER + "a,1,1\n", "2.csv")
    before = ids()
    write(HEADER + "b,1,1\n", "1.csv")
    write(HEADER + "a,1,1\n", "3.csv")
    assert before < ids()
    assert len(ids()) == 3


def test_a_terminal_gets_a_progress_bar(write, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    whole(write(HEADER + "a,1,1\n", "[red].csv"))
    assert "[red].csv" in terminal.getvalue()
    assert "22/22 bytes" in terminal.getvalue()


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log.parquet"])
def test_ids_times_and_row_numbers_are_features_only_when_named(tmp_path, name):
    rows = [
        {"action": "a", "reward": 1, "user_id": n % 3, "n": n + 5, "token": f"t{n * 37 % 101}"}
        | {"key": str(uuid.UUID(int=n)), "seen": "2026-03-01 09:00", "sent": 1772355600 + n % 2}
        | {"price": n * 37 % 101 + 0.5, "income": 1000 + n * 37 % 101, "store_id": n % 2}
        for n in range(60)
    ]
    table, path = pa.Table.from_pylist(rows), tmp_path / name
    if name == "log.jsonl":
        path.write_text("\n".join(map(json.dumps, rows)))
    else:
        (pq.write_table if name == "log.parquet" else pa.csv.write_csv)(table, path)
    assert features_of(path)[0] == {"price": 0.5, "income": 1000, ("store_id", "0"): 1}
    assert features_of(path, context="n,user_id")[0] == {"n": 5, ("user_id", "0"): 1}


@pytest.mark.parametrize("cell", ['"[""a"", 7]"', "\"['a', 7]\"", "a|7", '"a, 7"', "a 7", "[a 7]"])
def test_candidates_and_positions_are_details(write, cell):
    log = open_log(write(f"action,reward,candidates,position\n7,1,{cell},2\nb,1,,\nb,1,{cell},1\n"))
    [joined] = log
    assert cells_of(joined.details.candidates) == [("a", 7), None]
    assert (joined.details.positions[0], joined.contexts.names, log.rejected) == (2, [], 1)


def test_the_last_date_settles_day_and_month_for_all(write, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 128)
    path = write("action,reward,time\n" + "a,1,01/03/2026 09:00\n" * 50 + "a,1,13/03/2026\n")
    assert whole(path).times[0] == 1772355600


@pytest.mark.parametrize(
    "times", ["01/03/2026", "01/03/2026 9:00 AM", "13/03/26", "13/03/2026\na,1,03/13/2026"]
)
def test_dates_in_doubt_stop_and_name_the_flag(write, times):
    with pytest.raises(InputError, match=r"(in doubt|has both).*--time-format"):
        whole(write(f"action,reward,time\na,1,{times}\n"))


@pytest.mark.parametrize(
    "time", ["09:00", "1 March", "Sunday", "01 03 2026", "2026-13-03", "1 Mar 2026 09:00 CST", "-5"]
)
def test_a_time_is_never_completed_by_guessing(write, time):
    with pytest.raises(InputError, match="mostly invalid"):
        whole(write(f"action,reward,time\na,1,{time}\n"))
