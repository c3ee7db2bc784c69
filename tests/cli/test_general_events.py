"""Files of typed, nested events, from the command line."""

import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from stream_bandit import load
from stream_bandit.pipeline.broker import Partition
from stream_bandit.pipeline.topics.reading import read_until
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.files.history.sending import send_events
from stream_bandit_connectors.memory import MemoryBroker
from tests.support.cli import run_cli
from tests.support.kafka import flags, fresh_name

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


def test_send_holds_back_the_impressions_that_would_take_a_pending_ones_reward(tmp_path):
    def shown(user, at):
        context = {"user": user, "mail": "SECRET"}
        return {"time": T0 + at, "action": "boots", "context": context}

    impressions = [shown(1, 0), shown(1, 1_000), shown(2, 1_000), shown(1, 1_500), shown(1, 2_000)]
    orders = [{"user": 1, "time": T0 + 2_200}, {"user": 2, "time": T0 + 1_001, "reward": "?"}]
    files = (
        write_lines(tmp_path / "i.jsonl", *impressions),
        write_lines(tmp_path / "r.jsonl", *orders),
    )
    settings = PipelineSettings.of(
        name="shop", partitions=1, join_on="context.user=user", drop_context="user,mail"
    )
    broker, topic = MemoryBroker(lambda: T0 + 3_000), Partition("shop.impressions", 0)
    sent = send_events(broker, settings, *files, ColumnSettings(), T0 + 3_000)
    assert sent._asdict() == {
        "impressions": 2, "rewards": 2, "pending": 3, "rejected": 1, "left_out": 0,
    }  # fmt: skip
    written = [json.loads(each.value) for each in read_until(broker.consumer({topic: 0}), topic, 2)]
    assert [(each["time"] - T0, each["context"]) for each in written] == [
        (0, {"user": 1}),
        (1_000, {"user": 2}),
    ]


def test_a_general_topic_is_learned_from_on_kafka(brokers, tmp_path):
    events = [
        {"type": name, "meta": {"id": row, "at": T0 + row}, "sku": "a", "os": "ios", "price": price}
        for row in range(50)
        for name, price in [("view", 0), ("scroll", 0), ("click", 0), ("buy", 30), ("refund", 10)]
    ]
    name = fresh_name()
    options = flags(
        brokers=brokers,
        name=name,
        impressions_topic=f"{name}.events",
        rewards_topic=f"{name}.events",
        fields="id=meta.id,time=meta.at,action=sku",
        context_fields="os",
        event_types=TYPES,
        combine="sum",
    )
    file = write_lines(tmp_path / "e.jsonl", *events)
    sent = run_cli(
        "send", *options, *flags(impressions=file, rewards=file, until=T0 + 9_000), "--json"
    )
    assert (sent.json()["rewards"], sent.json()["rejected"]) == (150, 0)
    assert run_cli("run", *options, "--delay", "inf").status == 0
    learned = run_cli("inspect", *flags(brokers=brokers, name=name), "--json").json()
    assert (learned["examples"], learned["reward_sum"]) == (50, 50 * 21)


def test_orders_in_parquet_are_attributed_to_impressions_in_csv(tmp_path):
    shown, rewarded = tmp_path / "shown.csv", tmp_path / "orders.parquet"
    shown.write_text(f"user_id,time,item_id,os\n7,{T0},1,ios\n7,{T0},2,ios\n007,{T0},1,web\n")
    items = [
        {"sku": sku, "price": price} for sku, price in [(1, 80.0), (1, 80.0), (2, 9), (3, 500)]
    ]
    orders = [{"id": 1, "type": "buy", "user": {"id": 7}, "time": T0 + 60, "items": items}] * 2
    pyarrow.parquet.write_table(pa.Table.from_pylist(orders), rewarded)
    settings = {"join_on": "user_id=user.id,action=items.sku", "event_types": "buy=items.price"}
    counts = replay(shown, rewarded, combine="sum", **settings).json()
    assert (counts["examples"], counts["reward_sum"], counts["rejected"]) == (3, 169, 0)
