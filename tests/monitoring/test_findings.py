"""Each fault is named with its remedy, and a healthy stream has none."""

from contextlib import closing

import pytest
from msgspec.structs import replace

from stream_bandit.monitoring import report_of
from stream_bandit.monitoring.subjects import TopicMonitor
from stream_bandit.snapshot.records import GateNote
from tests.support.monitoring import Traffic


@pytest.fixture
def traffic():
    traffic = Traffic()
    traffic.round()
    return traffic


def test_a_healthy_stream_has_no_finding(traffic):
    traffic.round()
    assert (traffic.report().status, traffic.findings()) == ("ok", {})


def test_without_a_snapshot_the_learner_never_started():
    report = report_of("shop", None, 0).as_dict()
    assert (report["healthy"], report["findings"][0]["code"]) == (False, "never_started")


def test_a_checkpoint_that_cannot_be_read_is_a_finding_and_no_failure(traffic):
    report = report_of("shop", replace(traffic.snapshot.manifest, extra=b""), 0)
    assert [finding.code for finding in report.findings] == ["unreadable"]


def test_a_silent_learner_has_stalled(traffic):
    assert list(traffic.findings(later=3600)) == ["stalled"]


def test_impressions_that_wait_out_the_delay_are_no_lag():
    traffic = Traffic(delay="1h")
    traffic.round(wait=1800)
    report = traffic.report().as_dict()
    assert (report["pending"], report["lag"]["events"], report["status"]) == (200, 0, "ok")


def test_impressions_that_no_decoder_reads_are_lag(traffic, monkeypatch):
    monkeypatch.setattr(traffic.streams._workers[0]._decoder, "step", lambda _: False)
    traffic.round(150, wait=600)
    traffic.round(50, wait=1)  # not due
    lag = traffic.report().as_dict()["lag"]
    assert lag == {"events": 150, "seconds": pytest.approx(604 + 5 - 61, abs=1)}
    assert list(traffic.findings()) == ["lagging"]


@pytest.mark.parametrize("rewarded_rounds", [0, 1])
def test_missing_rewards_are_a_problem_until_they_return(rewarded_rounds):
    traffic = Traffic()
    for _ in range(rewarded_rounds):
        traffic.round()
    traffic.round(rates={"boots": 0})
    assert list(traffic.findings()) == ["no_rewards"]
    traffic.round()
    assert not traffic.findings()


def test_a_learner_that_holds_back_says_so_and_commits_nothing():
    traffic = Traffic()
    before = traffic.snapshot
    traffic.round(1000, prefix="other-")
    assert list(traffic.findings()) == ["holding_back"]
    assert traffic.snapshot.version == before.version
    assert traffic.streams.counts["examples"] == 0


def test_late_rewards_name_the_window_that_would_catch_them(traffic):
    traffic.round(after=90)
    assert "--window 90s" in traffic.findings()["late_rewards"].advice


def test_rewards_long_after_the_window_name_one_too(traffic):
    traffic.round(after=200)
    traffic.round()
    assert "--window 5m" in traffic.findings()["orphan_rewards"].advice


def test_orphans_and_rejections_are_warned_of_and_then_forgotten(traffic):
    traffic.round(60, prefix="other-")
    traffic.round(20, context="not an object", rates={"boots": 0})
    traffic.round()
    assert set(traffic.findings()) == {"orphan_rewards", "rejected"}
    for _ in range(12):
        traffic.round(20)
    assert not traffic.findings()


def test_a_pin_is_noted_while_it_is_in_force(traffic):
    streams = traffic.streams
    topics = streams._settings.topics
    with closing(TopicMonitor(streams._broker, topics, lambda: streams.now)) as monitor:
        version = streams.control.pin()
        (finding,) = monitor.report().findings
        assert (finding.level, f"Version {version} was pinned" in finding.what) == ("note", True)
        streams.control.unpin()
        assert not monitor.report().findings


@pytest.mark.parametrize(("held", "status"), [(None, "ok"), (9, "warning")])
def test_a_gate_is_a_warning_only_while_it_holds_a_version(traffic, held, status):
    manifest = replace(traffic.snapshot.manifest, gate=GateNote(7, held, 0.1))
    report = report_of("shop", manifest, traffic.streams.now)
    assert (report.status, "version 7" in report.findings[0].what) == (status, True)


@pytest.mark.parametrize("model", ["ridge", "fm"])
def test_drift_is_found_when_the_world_changes_and_not_before(model):
    traffic = Traffic(model=model)
    for _ in range(6):
        traffic.round(1000)
    assert not traffic.findings()
    for _ in range(2):
        traffic.round(1000, rates={"boots": 0.05, "coat": 0.2})
    assert "fell below" in traffic.findings()["drift"].what
