"""Taking a part of a history, from topics and from files."""

import numpy as np
import pytest

from stream_bandit import load
from stream_bandit.features.joined import Joined
from stream_bandit.pipeline.training.logs import TopicLog
from stream_bandit.pipeline.training.replay import replay
from stream_bandit.pipeline.training.topic_history import TopicHistory
from stream_bandit.settings.columns import ColumnSettings
from stream_bandit.settings.period import PeriodSettings
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.files import open_log
from stream_bandit_connectors.files.history.sending import send_events, send_log
from stream_bandit_connectors.memory import MemoryBroker
from tests.support.cli import run_cli
from tests.support.histories import (
    T0,
    assert_learned,
    event_files,
    history,
    joined_log,
    outside,
    produce,
)
from tests.support.kafka import connect, flags, fresh_name

NOW, SHOP, PAIRS = T0 + 86_400, PipelineSettings.of(name="shop"), history()
PERIOD = {"since": T0 + 4_000, "skip": f"{T0 + 6_000}/{T0 + 8_000}"}
TAKEN = outside(outside(PAIRS, 0, 4_000), 6_000, 8_000)


@pytest.fixture
def broker():
    return MemoryBroker(lambda: NOW, poll_records=100)


def assert_accounted(counts, taken):
    assert (counts["examples"], counts["left_out"]) == (len(taken), len(PAIRS) - len(taken))
    assert counts["rejected"] == counts.get("orphan_rewards", 0) == 0


def test_since_seeks_and_leaves_no_orphan(broker):
    produce(broker, "shop", PAIRS)
    topics = TopicHistory(broker, SHOP, NOW, PERIOD["since"])
    bandit, counts = replay(topics, SHOP, PeriodSettings(**PERIOD))
    assert_learned(bandit, TAKEN)
    assert_accounted(counts.as_dict(), TAKEN)
    assert topics.passed_over > 350


def test_files_and_logs_leave_out_the_same_rows(tmp_path):
    options = [*flags(**PERIOD), "--out", tmp_path / "p", "--json"]
    replayed = ["replay", *event_files(tmp_path, PAIRS), "--until", NOW]
    for command in (replayed, ["fit", joined_log(tmp_path, PAIRS)]):
        assert_accounted(run_cli(*command, *options).json(), TAKEN)
        assert_learned(load(tmp_path / "p"), TAKEN)


def test_send_leaves_out_impressions_with_their_rewards(tmp_path):
    files, period = event_files(tmp_path, PAIRS)[1::2], PeriodSettings(**PERIOD, until=NOW)
    for send in (
        lambda to: send_events(to, SHOP, *files, ColumnSettings(), NOW, period),
        lambda to: send_log(to, SHOP, open_log(joined_log(tmp_path, PAIRS)), NOW, period),
    ):
        broker = MemoryBroker(lambda: NOW)
        assert send(broker).left_out == len(PAIRS) - len(TAKEN)
        bandit, counts = replay(TopicHistory(broker, SHOP, NOW), SHOP)
        assert_learned(bandit, TAKEN)
        assert counts.orphan_rewards == 0


def test_topics_are_a_log_with_details_that_reads_the_same_twice(broker):
    pairs = [(shown | {"slot": 2, "offers": ["a", 7]}, click) for shown, click in PAIRS[:900]]
    produce(broker, "shop", pairs)
    settings = PipelineSettings.of(name="shop", fields="position=slot,candidates=offers")
    log = TopicLog(broker, settings, PeriodSettings(), now=T0 + 5_000)
    first = Joined.concat(list(log))
    produce(broker, "shop", history(50, seed=1))
    np.testing.assert_array_equal(Joined.concat(list(log)).times, first.times)
    assert len(first) == len(pairs) - log.counts.pending == len(outside(PAIRS, 4_370, 10**6))
    details = first.details
    assert (set(details.propensities), set(details.positions)) == ({0.25}, {2})
    assert details.candidates.values == [("a", 7)]


@pytest.mark.parametrize(
    ("options", "without", "message"),
    [
        (["--skip", "2026-03-02"], (), "expected FROM/TO"),
        (["--skip", "2026-03-02/2026-03-01"], (), "FROM must be before TO"),
        (["--since", "2026-03-02", "--until", "2026-03-01"], (), "not before until"),
        (["--since", "2026-04-01"], (), "leave none"),
        (["--since", "2026-03-01"], ("time",), "no time column"),
    ],
)
def test_a_period_that_cannot_be_taken_is_refused(tmp_path, options, without, message):
    outcome = run_cli("fit", joined_log(tmp_path, PAIRS[:20], without), *options)
    assert outcome.status == 2
    assert message in outcome.err


def test_fit_takes_a_period_of_real_topics(brokers, tmp_path):
    with connect(brokers) as kafka:
        produce(kafka, name := fresh_name(), PAIRS)
    options = flags(brokers=brokers, name=name, until=T0 + 9_000, out=tmp_path / "p", **PERIOD)
    taken = outside(TAKEN, 9_000, 10**6)
    assert_accounted(run_cli("fit", *options, "--json").json(), taken)
    assert_learned(load(tmp_path / "p"), taken)
