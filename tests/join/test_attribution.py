"""Rewards that name no impression. The window is 10m and the grace 30s."""

import json
import logging
import random
from types import SimpleNamespace

import pytest

from stream_bandit.errors import InputError
from stream_bandit.events.batches import FOREVER, Span
from stream_bandit.events.decode import Decoder
from stream_bandit.events.records import IMPRESSION, REWARD, Source
from stream_bandit.join import scout
from stream_bandit.join.joiner import Capacity, Joiner
from stream_bandit.join.lanes import Cursor, Probe
from stream_bandit.pipeline.broker import Outgoing
from stream_bandit.pipeline.training import rereading
from stream_bandit.pipeline.training.history import HistoryJoin
from stream_bandit.pipeline.training.learning import Delivery, learn_step
from stream_bandit.pipeline.training.replay import replay
from stream_bandit.pipeline.training.seed import Seed
from stream_bandit.pipeline.training.topic_history import TopicHistory
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.memory import MemoryBroker, MemoryStreams
from tests.support.simulation import Simulation
from tests.support.timelines import (
    COMBINE,
    Rules,
    assert_matches_offline,
    timeline,
)

T0 = 1_772_355_600


def shown(action, at, user="ann", **fields):
    return {"user": user, "time": T0 + at, "action": action, "context": {}, **fields}


def ordered(at, user="ann", **fields):
    return {"user": user, "time": T0 + at, **fields}


def played(*events, join_on="user", **settings):
    streams = MemoryStreams(join_on=join_on, **settings)
    streams.send(*events, shown("much later", 86_400, "zed"))
    streams.advance("1d")
    return streams


def rewarded(streams):
    """With this ridge, the actions whose mean is above zero are those that got a reward."""
    return {action for action, (mean, _) in streams.policy.estimate({}).items() if mean > 0}


def fates(streams):
    names = ("matched_rewards", "duplicate_rewards", "organic_rewards", "rejected", "duplicates")
    return {name: streams.counts[name] for name in names if streams.counts[name]}


@pytest.mark.parametrize(
    ("credit", "at", "winners"),
    [
        ("last", -30.001, set()),
        ("last", -30, {"a"}),
        ("last", 99, {"a"}),  # b follows the order, though within the grace
        ("last", 100, {"b"}),
        ("last", 700, {"b"}),
        ("last", 700.001, set()),
        ("first", 600, {"a"}),
        ("first", 600.001, {"b"}),
    ],
)
def test_an_order_credits_one_impression_in_its_window(credit, at, winners):
    streams = played(shown("a", 0), shown("b", 100), ordered(at), credit=credit, ridge=1)
    assert rewarded(streams) == winners
    assert fates(streams) == {"matched_rewards" if winners else "organic_rewards": 1}
    assert streams.dead_letters == []


def test_a_duplicate_impression_takes_no_credit():
    events = shown("a", 0, id=1), shown("b", 50, id=2), shown("a", 90, id=1), ordered(100)
    assert rewarded(played(*events, ridge=1)) == {"b"}


def test_an_order_sent_again_after_another_impression_counts_once():
    first, again = ordered(10, reward_id="o1"), ordered(30, reward_id="o1")
    streams = played(shown("a", 0), first, shown("b", 20), again, ridge=1)
    assert rewarded(streams) == {"a"}
    assert fates(streams) == {"matched_rewards": 1, "duplicate_rewards": 1}


@pytest.mark.parametrize(("credit", "spoiled"), [("last", "b"), ("first", "a")])
def test_a_rejected_order_takes_only_its_own_impression_with_it(credit, spoiled):
    events = {action: shown(action, at) for action, at in (("a", 0), ("b", 100), ("c", 210))}
    streams = played(*events.values(), ordered(200, reward="lots"), credit=credit, ridge=1)
    letters = [json.loads(letter.value) for letter in streams.dead_letters]
    assert [letter["action"] for letter in letters if "action" in letter] == [spoiled]
    streams.send(events[spoiled])
    assert streams.counts["examples"] == 3  # alone, it is still no zero
    streams.send(ordered(200), events[spoiled])
    assert rewarded(streams) == {spoiled}


def test_the_lines_of_a_wild_order_are_refused_with_their_impressions():
    usual = [
        e for n in range(2000) for e in (shown("a", 0, n), ordered(0, n, items=[{"sku": "a"}]))
    ]
    wild = ordered(9, items=[{"sku": "a"}, {"sku": "b"}], reward=1e12)
    streams = played(*usual, shown("a", 9), shown("b", 9), wild, join_on="user,action=items.sku")
    assert sorted(letter.kind for letter in streams.dead_letters) == ["impression"] * 2 + ["reward"]
    assert streams.policy.summary().reward_sum == 2000


def test_long_runs_of_organic_orders_are_only_counted(caplog):
    streams = MemoryStreams(join_on="user")
    for n in range(3000):
        streams.send(shown("a", n, n), ordered(n, n if n in (5, 2000) else f"other-{n}"))
        if n % 250 == 0:
            streams.advance(0)
    streams.send(shown("a", 86_400))
    streams.advance("1d")
    assert fates(streams) == {"matched_rewards": 2, "organic_rewards": 2998}
    assert (streams.counts["examples"], streams.dead_letters) == (3001, [])
    assert "holding back" not in caplog.text


def test_fields_that_never_match_teach_no_zeros(caplog):
    caplog.set_level(logging.WARNING)
    streams = played(*(e for n in range(300) for e in (shown("a", n, n), ordered(n, f"u{n}"))))
    assert streams.policy.summary().examples == 0
    assert "by the fields of join_on" in caplog.text


def test_other_types_of_event_are_counted():
    events = shown("a", 0), ordered(1, type="click"), ordered(2, type="scroll")
    assert played(*events, event_types="click=1").counts["skipped"] == 1


def on_topics(events, rng, **settings):
    """`events` are (kind, stamp in milliseconds, value)."""
    settings = PipelineSettings.of(name="h", **settings)
    broker = MemoryBroker(lambda: 2e9, poll_records=rng.choice([1, 7, 1000]))
    for kind in (IMPRESSION, REWARD):
        broker.create(f"h.{kind}s", rng.randint(1, 4), {})
    for kind, stamp, value in events:
        partition = rng.randrange(broker.partitions(f"h.{kind}s"))
        broker.append(Outgoing(f"h.{kind}s", value, None, partition, stamp))
    return TopicHistory(broker, settings, 2e9), settings


@pytest.mark.parametrize("credit", ["last", "first"])
def test_a_replay_equals_the_offline_attribution(credit, monkeypatch):
    monkeypatch.setattr(rereading, "_FILE_BYTES", 5_000)
    monkeypatch.setattr(scout, "_SMALLEST_REBUILD", 0)
    for seed in range(30):
        rng = random.Random(seed)
        rules = Rules(combine=rng.choice(list(COMBINE)), credit=credit)
        events = timeline(rng, rules, 100)
        arrivals = sorted(events, key=lambda event: event.stamp + rng.randrange(rules.grace))
        records = [(event.kind, event.stamp, event.value) for event in arrivals]
        bandit, counts = replay(*on_topics(records, rng, **rules.settings()))
        assert_matches_offline(bandit, counts.as_dict(), events, rules)


def test_through_faults_a_run_equals_the_offline_attribution():
    for seed in range(60):
        Simulation(seed, attribute=True).run().check()


def stamped(events, stamp=None):
    return [
        (
            IMPRESSION if "action" in event else REWARD,
            round(1000 * (stamp or event["time"])),
            json.dumps(event).encode(),
        )
        for event in events
    ]


def winners_of(records, seed):
    history, settings = on_topics(records, random.Random(seed), join_on="user")
    return [
        (joined.actions.values[code], reward)
        for joined in HistoryJoin(history, settings, history.clock, Seed())
        for code, reward in zip(joined.actions.codes, joined.rewards, strict=True)
        if reward
    ]


def test_where_records_are_stamped_alike_their_own_times_decide():
    events = [*(shown(f"a{n}", n) for n in range(20)), ordered(12.5)]
    random.Random(0).shuffle(events)
    assert winners_of(stamped(events, T0 + 5000), 0) == [("a12", 1)]


def test_a_tie_is_settled_alike_in_any_partitions():
    records = stamped([*(shown(f"a{n}", 0) for n in range(9)), ordered(5)])
    (winners,) = {tuple(winners_of(records, seed)) for seed in range(8)}
    assert len(winners) == 1


def test_a_replay_whose_fields_never_match_is_refused():
    events = [e for n in range(300) for e in (shown("a", n, n), ordered(n, f"u{n}"))]
    with pytest.raises(InputError, match="join_on"):
        replay(*on_topics(stamped(events), random.Random(0), join_on="user"))


class Bench:
    """A join that is fed by hand, with one partition of rewards."""

    def __init__(self, partitions=1, delay=630, **capacity):
        settings = PipelineSettings.of(name="h", join_on="user")
        sources = [Source(REWARD, 0), *(Source(IMPRESSION, n) for n in range(partitions))]
        cursors = {source: Cursor() for source in sources}
        self.joiner = Joiner(settings.join, delay, cursors, Capacity(**capacity))
        self.batches, self.ends = {each: [] for each in sources}, dict.fromkeys(sources, 0)
        self.learned, self.most_scouted, self.work = [], 0, 0
        self._decoder = Decoder(settings.fields)

    def write(self, *events, partition=0):
        source = Source(stamped(events[:1])[0][0], partition)
        first = self.ends[source]
        self.ends[source] += len(events)
        records = [
            SimpleNamespace(offset=first + n, timestamp=stamp, key=None, value=value)
            for n, (_, stamp, value) in enumerate(stamped(events))
        ]
        span = Span(first, self.ends[source])
        self.batches[source].append(self._decoder.decode(source, records, span, 2e9).batch)

    def poll(self, sources, timeout):
        return self._next(sources, self.joiner.lanes)

    def poll_ahead(self, sources, timeout):
        return self._next(sources, self.joiner._scout.lanes)

    def run(self, at):
        now, scout = T0 + at, self.joiner._scout
        self.joiner.observe(Probe(min(now * 10**6, FOREVER), dict(self.ends)))
        while (step := learn_step(self, self.joiner, self.learn, now, 0)) != (False, None):
            self.most_scouted = max(self.most_scouted, len(scout._by_link))
            self.work += scout.work if step.earliest_closed else 0

    def _next(self, sources, lanes):
        places = [(source, lanes[source].position) for source in sources]
        return [
            Delivery(source, self.batches[source][at], at)
            for source, at in places
            if at < len(self.batches[source])
        ]

    def learn(self, joined):
        self.learned += joined.rewards.tolist()
        return {}


def test_a_history_that_is_still_being_written_waits_for_its_later_impressions():
    bench = Bench()
    bench.run(9000)
    bench.write(ordered(200))
    bench.write(shown("a", 0))
    bench.run(9001)
    bench.write(shown("b", 100))
    for at in range(9002, 9007):
        bench.run(at)
    assert bench.learned == [0, 1]


def test_a_long_delay_and_a_quiet_partition_cost_no_memory(monkeypatch):
    monkeypatch.setattr(scout, "_SMALLEST_REBUILD", 0)
    bench = Bench(partitions=2, delay=100_000, lookahead=100, waiting_bytes=100_000)
    bench.write(shown("a", 99_000), partition=1)
    for first in range(0, 100_000, 500):
        bench.write(*(shown("a", at, at) for at in range(first, first + 500, 5)))
    bench.run(150_000)
    assert len(bench.learned) == 10_001
    assert bench.most_scouted < 2_500


def test_a_bot_is_not_looked_through_again_for_each_batch():
    bench, count = Bench(lookahead=100), 40_000
    for first in range(0, count, 100):
        bench.write(*(shown("a", n / 20) for n in range(first, first + 100)))
        bench.write(*(ordered(n / 20 + 0.01) for n in range(first, first + 100, 2)))
    bench.run(10_000)
    assert bench.learned == [1, 0] * (count // 2)
    assert bench.work < 10 * count


def test_a_bot_does_not_keep_steady_traffic_waiting():
    bench = Bench()
    for second in range(700):
        bench.write(*(shown("a", second + n / 20) for n in range(20)))
        bench.write(ordered(second + 0.5))
        if second <= 660:
            bench.run(second + 1)
        else:  # every step has something to read
            bench.joiner.observe(Probe((T0 + second + 1) * 10**6, dict(bench.ends)))
            learn_step(bench, bench.joiner, bench.learn, T0 + second + 1, 0)
    assert len(bench.learned) == 70 * 20 + 1
