"""A warm start and the live remainder learn each example once."""

import pytest

from stream_bandit import InputError, load
from stream_bandit.pipeline.training.checkpoint import resumable
from stream_bandit.pipeline.training.replay import replay
from stream_bandit.pipeline.training.topic_history import TopicHistory
from stream_bandit.pipeline.training.warm_start import WarmStart, topics_at
from stream_bandit.settings.period import PeriodSettings
from stream_bandit.settings.pipeline import PipelineSettings
from stream_bandit_connectors.files import open_log
from stream_bandit_connectors.files.history.sending import send_log
from stream_bandit_connectors.memory import MemoryBroker, MemoryStreams
from tests.support.cli import run_cli
from tests.support.histories import (
    T0,
    assert_learned,
    event_files,
    events,
    history,
    joined_log,
    outside,
    produce,
)
from tests.support.kafka import Worker, await_counts, connect, flags, fresh_name

NOW, PAIRS = T0 + 86_400, history()
SKIP = f"{T0 + 2_000}/{T0 + 3_000}"


@pytest.fixture
def policy(tmp_path):
    return tmp_path / "seed.policy"


def make(policy, *command):
    return run_cli(*command, "--out", policy, "--json").json()


def live(policy, pairs, at_once=10**6):
    streams, sent = MemoryStreams(warm_start=policy, partitions=3), events(pairs)
    for first in range(0, len(sent), at_once):
        streams.send(*sent[first : first + at_once])
        streams.advance(0)
    streams.advance("1h")
    assert streams.counts["orphan_rewards"] == streams.counts["rejected"] == 0
    return streams


def replayed_after(policy, broker):
    settings = PipelineSettings.of(name="shop", warm_start=policy)
    (warm_start := WarmStart(settings)).compare(topics_at(broker, settings, NOW))
    return replay(TopicHistory(broker, settings, NOW), settings, warm_start=warm_start).bandit


@pytest.mark.parametrize("at_once", [150, 10**6])
def test_after_a_replay_with_pending_impressions_and_a_skipped_stretch(tmp_path, policy, at_once):
    files = event_files(tmp_path, PAIRS)
    assert make(policy, "replay", *files, "--until", T0 + 7_000, "--skip", SKIP)["pending"]
    streams = live(policy, PAIRS, at_once)
    assert_learned(streams.policy, outside(PAIRS, 2_000, 3_000))
    assert streams.policy.provenance.skipped == load(policy).provenance.skipped


@pytest.mark.parametrize("alike", [False, True])
def test_after_a_fit_of_rows_that_the_topics_hold(tmp_path, policy, alike):
    pairs = history(alike=alike)
    make(policy, "fit", joined_log(tmp_path, pairs[200:400] + pairs[800:1_000]))
    assert_learned(live(policy, pairs).policy, pairs)


@pytest.mark.parametrize("alike", [False, True])
@pytest.mark.parametrize("without", [(), ("time",)])
def test_a_log_from_elsewhere_hides_no_event_of_its_times(tmp_path, policy, alike, without):
    old, pairs = history(seed=1, alike=alike), history(alike=alike)
    make(policy, "fit", joined_log(tmp_path, old, without))
    assert_learned(live(policy, pairs).policy, old + pairs)


@pytest.mark.parametrize("seed", [0, 1])
def test_one_event_is_enough_to_tell_the_policys_own_log_from_another(tmp_path, policy, seed):
    old, pairs = history(8_000, seed), PAIRS[:120]
    make(policy, "fit", joined_log(tmp_path, old))
    assert_learned(live(policy, pairs, at_once=1).policy, old + (pairs if seed else []))


@pytest.mark.parametrize("alike", [False, True])
def test_a_log_without_times_is_found_where_send_put_it(tmp_path, policy, alike):
    old, broker = history(seed=1, alike=alike), MemoryBroker(lambda: NOW)
    make(policy, "fit", log := joined_log(tmp_path, old, ("time", "id")))
    produce(broker, "shop", PAIRS)
    send_log(broker, PipelineSettings.of(name="shop"), open_log(log), NOW)
    assert_learned(replayed_after(policy, broker), old + PAIRS)


def test_a_log_without_times_that_is_scattered_over_the_topics_is_refused(tmp_path, policy):
    make(policy, "fit", joined_log(tmp_path, PAIRS[:1_000], ("time",)))
    with pytest.raises(InputError, match="fit it with --time"):
        live(policy, PAIRS)


def test_a_sample_of_the_topics_says_what_is_lost(tmp_path, policy, caplog):
    make(policy, "fit", joined_log(tmp_path, PAIRS[::2]))
    live(policy, PAIRS)
    assert "has learned only some of the" in caplog.text


def test_an_old_event_written_after_a_replay_of_the_topics_is_learned(policy):
    broker, settings = MemoryBroker(lambda: NOW), PipelineSettings.of(name="shop")
    produce(broker, "shop", PAIRS)
    period = PeriodSettings(until=T0 + 7_000)
    replay(TopicHistory(broker, settings, NOW), settings, period).bandit.save(policy)
    produce(broker, "shop", backfill := history(300, seed=1))
    assert_learned(replayed_after(policy, broker), PAIRS + backfill)


def test_replay_goes_on_from_a_policy(tmp_path, policy):
    files = event_files(tmp_path, PAIRS)
    first = make(policy, "replay", *files, "--until", T0 + 5_000, "--skip", SKIP)
    second = make(policy, "replay", *files, "--until", NOW, "--warm-start", policy)
    assert second["warm_start_examples"] == first["examples"]
    assert_learned(load(policy), outside(PAIRS, 2_000, 3_000))


@pytest.mark.parametrize("other", [{"window": "1h"}, {"combine": "sum"}, {"half_life": "1d"}])
def test_settings_of_another_meaning_are_refused(tmp_path, policy, other):
    make(policy, "replay", *event_files(tmp_path, PAIRS[:200]))
    with pytest.raises(InputError, match=f"was learned with {next(iter(other))}"):
        MemoryStreams(warm_start=policy, **other)


def test_only_a_learner_that_has_learned_nothing_takes_a_policy(tmp_path, policy):
    make(policy, "fit", joined_log(tmp_path, PAIRS[:50]))
    streams, settings = MemoryStreams(), PipelineSettings.of(name="test", warm_start=policy)
    seed = WarmStart(settings).seed
    assert resumable(streams._newest(), settings, seed) is None
    streams.send(*events(PAIRS[:200]))
    with pytest.raises(InputError, match=r"already has a policy.*replay --skip"):
        resumable(streams._newest(), settings, seed)


def test_run_starts_warm_on_real_topics_and_restarts_unharmed(brokers, tmp_path, policy):
    where = flags(brokers=brokers, name=(name := fresh_name()))
    wanted, later = outside(PAIRS, 2_000, 3_000), history(1_700, seed=1)[1_600:]
    with connect(brokers) as broker:
        produce(broker, name, PAIRS)
        assert make(policy, "replay", *where, "--until", T0 + 7_000, "--skip", SKIP)["pending"]
        for more in ([], later):
            produce(broker, name, more)
            with Worker(brokers, name, warm_start=policy) as worker:
                worker.await_log("learning from")
                await_counts(broker, name, examples=len(wanted + more), pending=0)
                assert worker.stop() == 0
    assert make(tmp_path / "run", "inspect", *where)["examples"] == len(wanted + later)
    assert_learned(load(tmp_path / "run"), wanted + later)
    make(policy, "fit", joined_log(tmp_path, later))
    with Worker(brokers, name, warm_start=policy) as worker:
        assert worker.process.wait(90) == 2
        assert "already has a policy" in worker.log
