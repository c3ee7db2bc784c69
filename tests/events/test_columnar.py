"""A run of records decodes to just what its records do one by one."""

import json
import random
import struct

import numpy as np
import pytest

from stream_bandit.events import decode
from stream_bandit.events.batches import Span
from stream_bandit.events.columnar import Run
from stream_bandit.events.lines import Lines
from stream_bandit.events.parse import ImpressionParser
from stream_bandit.events.records import PlainRecord, Source
from stream_bandit.events.scanned import Scanned
from stream_bandit.features.batch import ContextBatch
from stream_bandit.ids import Coded
from stream_bandit.settings.fields import FieldSettings

NOW = 1_800_000_000
ODD = [
    *("null", "true", "false", "0", "-0", "-0.0", "7", "007", "1.", ".5", "1e5", "1E-3", "1e999"),
    *("1e61", "2.5", "-", "1e", "tru", "[]", "{}", "[1,]", "[[]]"),
    *('""', '"a"', '"\\u0061"', '"é"', '"\\ud83d\\ude00"', '"\\ud83d"', '"\\x"', '"a\tb"', '"7"'),
    *("9" * 19, "9" * 41, "18446744073709551616", '"2026-03-01T09:00:00Z"', "1772355600123"),
    *(f'"{"long" * 60}"', f'"{"x" * 1001}"', '["a","b"]', "[1e999]", '[{"a":1},{"a":2}]'),
    *('{"a":1,"a":2}', '{"a":{"b":"c"},"a.b":"c"}', '{"\\u0061":1}', '{"":{"":1}}', '{"a":1,}'),
    *('{"a":' * depth + "1" + "}" * depth for depth in (6, 7, 8, 9)),
    f'{{"{"key" * 70}":{{"a":1}}}}',
]
OPTIONAL = "position candidates shelf unit arm action_features candidate_features reward_id other"


def event(draw: random.Random, oddness: float) -> bytes:
    def either(usual: object) -> str:
        return draw.choice(ODD) if draw.random() < oddness else json.dumps(usual)

    def spell(fields: dict[str, str]) -> str:
        kept = [f'"{key}": {text}' for key, text in fields.items() if draw.random() >= oddness]
        return "{" + draw.choice([",", " , "]).join(kept) + "}"

    context = {f"x{draw.randrange(9)}": either(draw.gauss(0, 1)) for _ in range(3)}
    context |= {"city": either(draw.choice(["Oslo", "Köln"])), "user": either({"new": True})}
    fields = {
        "id": either(draw.choice([draw.randrange(10**12), f"e{draw.random()}"])),
        "time": either(NOW - draw.random() * 1e6),
        "action": either(draw.choice([1, "1", "boots"])),
        "context": spell(context) if draw.random() >= oddness else draw.choice(ODD),
        "propensity": either(1 - draw.random()),
        "reward": either(draw.random()),
    }
    fields |= {name: draw.choice(ODD) for name in OPTIONAL.split() if draw.random() < oddness}
    value = bytearray(spell(fields).encode())
    if draw.random() < oddness:
        value[draw.randrange(len(value))] = draw.choice(b'{}[]",:\\\n 0e-\0')
    return bytes(value)


def by_row(column, rows: int) -> list[str]:
    if isinstance(column, ContextBatch):
        pairs = [
            (column.names[code], value)
            for code, value in zip(column.codes, column.values, strict=True)
        ]
        return [repr(pairs[column.starts[row] : column.starts[row + 1]]) for row in range(rows)]
    if isinstance(column, Coded):
        return [repr(column.values[code]) for code in column.codes]
    cells = column.tolist() if isinstance(column, np.ndarray) else column.as_objects()
    return list(map(repr, cells))


def outcome(kind: str, records: list[PlainRecord], all_details: bool) -> dict[str, object]:
    decoder = decode.Decoder(FieldSettings(), all_details=all_details)
    batch, ids, refusals = decoder.decode(Source(kind, 0), records, Span(0, len(records)), NOW)
    found = {"span": batch.span, "rows": batch.rows.tobytes(), "ids": [*ids], "refusals": refusals}
    if kind == "impression":
        columns = {"actions": batch.actions, "contexts": batch.contexts, **vars(batch.details)}
        for name, column in columns.items():
            cells = [] if column is None else by_row(column, len(ids))
            if set(cells) - {"None", "nan", "[]", "{}", "0"}:
                found[name] = cells
    return found


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("kind", "size", "runs"), [("impression", 300, 10), ("reward", 2, 500)])
def test_a_run_decodes_as_its_records_do(monkeypatch, kind, size, runs, seed):
    draw = random.Random(seed)
    stamps = [-1, NOW * 1000, NOW * 1000, (NOW + 4000) * 1000]
    for _ in range(runs):
        records = [
            PlainRecord(at, draw.choice(stamps), draw.choice([None, b"k"]), event(draw, 0.05))
            for at in range(size)
        ]
        monkeypatch.setattr(decode, "SHORTEST_RUN", 1)
        together = outcome(kind, records, seed % 2 == 1)
        monkeypatch.setattr(decode, "SHORTEST_RUN", size + 1)
        assert together == outcome(kind, records, seed % 2 == 1)


def test_ordinary_events_are_all_taken_at_once():
    draw, fields = random.Random(0), FieldSettings()
    lines = Lines(b"".join(event(draw, 0) + b"\r\n" for _ in range(200)), 0)
    shown = Run(lines, "impression", fields, NOW).impressions(ImpressionParser(fields))[0]
    assert len(shown.ids) == len(Run(lines, "reward", fields, NOW).rewards().ids) == 200


def test_numbers_are_the_nearest_doubles():
    draw = random.Random(1)
    texts = [repr(draw.gauss(0, 1) * 10 ** draw.randrange(-25, 25)) for _ in range(50_000)]
    texts += [f"{draw.randrange(10**18)}e-{draw.randrange(25)}" for _ in range(50_000)]
    texts += [f"{2**52 + step}.5" for step in range(100)] + [str(2**53 + n) for n in range(100)]
    texts += ["-0.0", "0.000", "0." + "0" * 30 + "1", f"{2**64}.0", f"{2**64}.5"]
    lines = Lines("".join(f'{{"x":{text}}}\n' for text in texts).encode(), 0)
    scanned = Scanned(lines.text, lines.ends)
    assert scanned.taken.all()
    expected = struct.pack(f"{len(texts)}d", *map(float, texts))
    assert scanned.columns([("x",)])[0].numbers.tobytes() == expected


def test_text_that_is_not_utf8_is_not_scanned():
    lines = Lines(b'{"a":"\xff"}\n', 0)
    assert not Scanned(lines.text, lines.ends).taken.any()
