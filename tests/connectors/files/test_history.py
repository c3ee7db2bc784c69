"""Event files give the same batches by any path, and in any order."""

import json
import random
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from stream_bandit.events.batches import IMPRESSION_ROW, ImpressionBatch, Span
from stream_bandit.events.records import KINDS, Refusal, Source
from stream_bandit.features.batch import ContextBatch
from stream_bandit.ids import IdColumn
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.fields import FieldSettings
from stream_bandit_connectors.files import delimited
from stream_bandit_connectors.files import lines as json_lines
from stream_bandit_connectors.files.history import ordering, store, tabular
from stream_bandit_connectors.files.history.files import FileHistory
from tests.events.test_columnar import NOW, by_row

ROWS = 600
HEADERS = {
    "impression": "id,time,action,propensity,position,page,shelf,candidates,city,x",
    "reward": "id,time,reward",
}


def tables(draw: random.Random, oddness: float) -> dict[str, list[str]]:
    def spell(*cells: object) -> str:
        odd = ["", "soon", "1e99", "-1", "a,b", str(NOW + 10**6)]
        return ",".join(draw.choice(odd) if draw.random() < oddness else str(c) for c in cells)

    times = [NOW - 10**5 + row * 1.001 for row in range(ROWS)]
    return {
        "impression": [
            spell(f"e{row}", time, row % 3, 0.5, row % 4, row // 4, "top", "0|1|2", "Oslo", row % 7)
            for row, time in enumerate(times)
        ],
        "reward": [spell(f"e{row}", time + 5, row % 2) for row, time in enumerate(times)],
    }


def open_history(write, lines: dict[str, list[str]]) -> closing[FileHistory]:
    paths = [write("\n".join([HEADERS[kind], *lines[kind]]), f"{kind}.csv") for kind in KINDS]
    return closing(FileHistory(*paths, ColumnSettings(), FieldSettings(), NOW, candidates=True))


def read(write, lines: dict[str, list[str]]) -> dict[object, list]:
    found: dict[object, list] = {}
    with open_history(write, lines) as history:
        for kind in KINDS:
            for batch in history.batches(kind):
                columns = {"rows": batch.rows}
                if kind == "impression":
                    columns |= {"actions": batch.actions, "contexts": batch.contexts}
                    columns |= {n: c for n, c in vars(batch.details).items() if c is not None}
                for name, column in columns.items():
                    found.setdefault((kind, name), []).extend(by_row(column, len(batch.rows)))
                span = batch.span
                found.setdefault((kind, "rejected"), []).extend(span.rejected)
                found.setdefault((kind, "offsets"), []).extend(range(span.first, span.next))
        return found | {"clock": [history.clock]}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(ordering, "BUCKET_BYTES", 4000)


@pytest.mark.parametrize("seed", range(3))
def test_a_table_gives_the_events_that_its_json_does(write, monkeypatch, caplog, seed):
    lines = tables(random.Random(seed), 0.01)
    direct, warnings = read(write, lines), list(caplog.messages)
    caplog.clear()
    monkeypatch.setattr(tabular.TableDecoder, "decode", lambda *_: None)
    assert direct["impression", "rejected"]
    assert (read(write, lines), caplog.messages) == (direct, warnings)


def test_shuffled_files_give_the_events_in_time_order(write):
    lines = tables(draw := random.Random(0), 0)
    in_order = read(write, lines)
    assert in_order["impression", "offsets"] == list(range(ROWS))
    assert read(write, {kind: draw.sample(each, ROWS) for kind, each in lines.items()}) == in_order


def test_a_refusal_names_the_line_that_the_event_had_before_sorting(write, caplog):
    lines = {kind: each[::-1] for kind, each in tables(random.Random(0), 0).items()}
    with open_history(write, lines) as history:
        history.report([Refusal(Source("impression", 0), 0, "rejected", "no good")])
    assert caplog.messages[-1].endswith(f"line {ROWS + 1}: no good")


@pytest.mark.parametrize("memory", [0, 50_000])
@pytest.mark.parametrize("shuffled", [False, True])
def test_events_are_the_same_from_memory_and_from_disk(write, monkeypatch, memory, shuffled):
    lines = tables(draw := random.Random(1), 0.01)
    if shuffled:
        lines = {kind: draw.sample(each, ROWS) for kind, each in lines.items()}
    from_memory = read(write, lines)
    monkeypatch.setattr(store, "MEMORY_BYTES", memory)
    assert read(write, lines) == from_memory


def test_what_is_kept_in_memory_stays_within_its_budget(write, monkeypatch):
    def held(memory):
        monkeypatch.setattr(store, "MEMORY_BYTES", memory)
        tracemalloc.start()
        try:
            with closing(FileHistory(shown, rewards, ColumnSettings(), FieldSettings(), NOW)):
                return tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    monkeypatch.setattr(json_lines, "BLOCK_BYTES", 50_000)
    unread = {f"f{number}": 1 for number in range(20)}
    events = (
        {"id": row, "time": NOW - 5, "action": 1, "context": {"user": f"u{row}"}} | unread
        for row in range(5_000)
    )
    shown = write("\n".join(map(json.dumps, events)), "shown.jsonl")
    rewards = write('{"id": 1, "time": 5}', "rewards.jsonl")
    held(0)  # imports and compiles
    assert 100_000 < held(500_000) - held(0) < 500_000


@pytest.mark.parametrize("values", [[[0.1, 1e50], [3, 2]], [[1, 0], [0, 1]], [[0.5, 1], [0.1, 1]]])
def test_a_matrix_comes_back_from_the_file_as_it_was(monkeypatch, values):
    monkeypatch.setattr(store, "MEMORY_BYTES", 0)
    contexts = ContextBatch.build(np.array(values))[0]
    rows = np.zeros(2, IMPRESSION_ROW)
    batch = ImpressionBatch(Span(0, 2), rows, IdColumn.of("ab"), contexts)
    with closing(store.Store()) as batches:
        first = batches.put(batch)
        assert batches.get(first).contexts.matrix.tolist() == values
        for stored in (batches.put(batch), first):
            assert batches.get(stored).to_bytes() == batch.to_bytes()
