"""Files of typed, nested events, from the command line."""

import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from stream_bandit import load
from tests.support.cli import run_cli
from tests.support.kafka import flags

T0 = 1_772_355_600
TYPES = "view=impression,click=1,buy=price,refund=-price"


def write_lines(path, *events):
    path.write_text("".join(f"{json.dumps(event)}\n" for event in events))
    return path


def replay(shown, rewarded, **settings):
    out = shown.with_name("p.policy")
    options = flags(impressions=shown, rewards=rewarded, out=out, until="2026-03-05", **settings)
    return run_cli("replay", *options, "--json")


def test_one_file_of_typed_nested_events_holds_both_kinds(tmp_path):
    common = {"meta": {"ref": "a", "at": T0}, "item": {"sku": "boots"}, "os": "ios", "price": 30}
    names = ("view", "scroll", "scroll", "click", "buy")
    events = write_lines(tmp_path / "e.jsonl", *({"name": name, **common} for name in names))
    fields = "id=meta.ref,time=meta.at,action=item.sku,type=name"
    settings = {"fields": fields, "context_fields": "os", "event_types": TYPES, "combine": "sum"}
    counts = replay(events, events, **settings).json()
    expected = {"examples": 1, "features": 1, "reward_sum": 31, "duplicates": 0, "rejected": 0}
    assert {name: counts[name] for name in expected} == expected


def test_a_table_of_typed_rewards_skips_other_types_however_invalid(tmp_path):
    shown, rewarded = tmp_path / "shown.csv", tmp_path / "events.csv"
    shown.write_text(f"id,time,action,os\n1,{T0},boots,ios\n2,{T0},hat,ios\n3,{T0},hat,web\n")
    rows = ["1,buy,80.5", "1,refund,30", "2,click,", "3,buy,free", ",scroll,", ",scroll,x"]
    rewarded.write_text("id,type,price,time\n" + "".join(f"{row},{T0 + 5}\n" for row in rows))
    types = TYPES.removeprefix("view=impression,")
    counts = replay(shown, rewarded, event_types=types, combine="sum").json()
    assert (counts["examples"], counts["reward_sum"], counts["rejected"]) == (2, 51.5, 2)


def test_a_table_without_a_named_column_is_refused(tmp_path):
    shown, rewarded = tmp_path / "shown.csv", tmp_path / "events.parquet"
    shown.write_text(f"id,time,action\n1,{T0},boots\n")
    pyarrow.parquet.write_table(pa.table({"id": [1], "type": ["buy"], "time": [T0]}), rewarded)
    result = replay(shown, rewarded, event_types="buy=cost")
    assert result.status == 2
    assert 'has no column "cost"' in result.err


@pytest.mark.parametrize("command", ["fit", "replay"])
def test_a_dropped_field_never_reaches_the_policy(command, tmp_path):
    context = {"user": {"mail": "SECRET", "age": 3}, "os": "ios"}
    event = {"id": 1, "time": T0, "action": "boots", "context": context}
    shown = write_lines(tmp_path / "shown.jsonl", event | {"reward": 1})
    if command == "fit":
        run_cli("fit", shown, *flags(drop_context="user.mail", out=tmp_path / "p.policy"))
    else:
        rewarded = write_lines(tmp_path / "r.jsonl", {"id": 1, "time": T0})
        replay(shown, rewarded, drop_context="user.mail")
    assert load(tmp_path / "p.policy").summary().features == 2
