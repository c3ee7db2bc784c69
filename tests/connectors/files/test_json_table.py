import json
import random

import pytest

from stream_bandit.errors import InputError
from stream_bandit_connectors.files import json_table, lines, open_log
from tests.connectors.files.reading import cells_of, rows_of, whole

ODD = [None, "text", "", 2.5, 1.0, 10**30, True, [1], ["a"], {"deep": 1}]


def random_log(rng, nested):
    for number in range(400):
        context = {"x": rng.choice([1, 0.5]), "ok": number % 3 == 0, "city": rng.choice("ab")}
        context |= {
            "store_id": rng.choice([1, 2.0]),
            "tags": ["a"],
            "user": {"age": 3},
            "gap": None,
        }
        row = {"action": rng.choice([7, 2**62]), "reward": 1, "time": "2026-03-01T09:00:00Z"}
        row["candidates"] = [7, 2**62]
        if number > 20 and rng.random() < 0.06:
            spoiled = rng.choice([row, context])
            spoiled[rng.choice([*spoiled, "new"])] = rng.choice(ODD)
        text = json.dumps(row | ({"context": context} if nested else context))
        yield rng.choice(["", "{", text + text]) if rng.random() < 0.01 else text


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_lines_read_into_columns_mean_what_they_do_as_objects(write, monkeypatch, seed, nested):
    def read():
        chunks = list(open_log(path).chunks())
        places = [(chunk.lines.tolist(), chunk.rejected) for chunk in chunks]
        in_columns = any(not isinstance(chunk.contexts, list) for chunk in chunks)
        return in_columns, (rows_of(path), cells_of(whole(path).details.candidates), places)

    monkeypatch.setattr(lines, "BLOCK_BYTES", 1500)
    path = write("\n".join(random_log(random.Random(seed), nested)), "log.jsonl")
    in_columns, fast = read()
    monkeypatch.setattr(json_table, "_shape_of", lambda rows, depth: None)
    assert in_columns
    assert read() == (False, fast)


def test_a_field_that_starts_late_keeps_its_role(write, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 100)
    early = '{"action": 1, "reward": 1}\n' * 20
    log = open_log(write(early + '{"action": 1, "reward": 1, "prob": 0.5}', "log.jsonl"))
    assert [list(log)[-1].details.propensities[-1] for _ in range(2)] == [0.5, 0.5]
    with pytest.raises(InputError, match='has no "time" in its first 20 lines'):
        whole(write(early + '{"action": 1, "reward": 1, "time": 5}', "log.jsonl"))


@pytest.mark.parametrize(
    ("late", "in_columns"),
    [({}, True), ({"x": None}, False), ({"x": "text"}, False), ({"new": 1}, False)],
)
def test_a_sample_stands_for_the_first_block_only_if_that_is_regular(
    write, monkeypatch, late, in_columns
):
    rows = [{"action": row % 3, "reward": 1, "x": row % 5 / 2} for row in range(1_200)]
    rows[-1] |= late
    path = write("\n".join(map(json.dumps, rows)), "log.jsonl")
    chunks, fast = list(open_log(path).chunks()), rows_of(path)
    assert [line for chunk in chunks for line in chunk.lines] == list(range(1, 1_201))
    assert isinstance(chunks[-1].contexts, list) != in_columns
    monkeypatch.setattr(json_table, "_shape_of", lambda rows, depth: None)
    assert rows_of(path) == fast


def test_an_odd_line_takes_only_its_neighbours_out_of_the_columns(write, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 4_000)
    monkeypatch.setattr(json_table, "_HALVED_FROM_BYTES", 200)
    texts = [json.dumps({"action": 1, "reward": 1, "x": row % 7}) for row in range(400)]
    texts[250], texts[300] = "{", ""
    chunks = list(open_log(write("\n".join(texts), "log.jsonl")).chunks())
    kept = [line for line in range(1, 401) if line not in (251, 301)]
    assert [line for chunk in chunks for line in chunk.lines] == kept
    assert [each.line for chunk in chunks for each in chunk.rejected] == [251]
    assert sum(len(chunk) for chunk in chunks[1:] if isinstance(chunk.contexts, list)) < 6
