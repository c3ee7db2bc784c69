"""The printed ACLs on a real broker with an authorizer. tests/support/acls.py tries every one."""

import threading

import pytest

from stream_bandit.errors import OperationError
from stream_bandit.pipeline.acl import on_topics
from stream_bandit_connectors.cluster.broker import ClusterBroker
from tests.support.acls import (
    QUICK_FLAGS,
    guarded_broker,
    printed,
    refusal_without,
    use_client,
    use_replay,
    use_run,
)
from tests.support.cli import run_cli
from tests.support.kafka import CLIENTS, eventually, fresh_name
from tests.support.serving import Caller, Served

pytestmark = pytest.mark.kafka


def clients():
    return {thread for thread in threading.enumerate() if thread.name.startswith("kafka-io")}


@pytest.fixture(scope="module")
def guarded():
    """A client left open would go on calling this broker, and fill other tests' logs."""
    before = clients()
    with guarded_broker() as broker:
        yield broker
    eventually(lambda: clients() <= before)


@pytest.fixture(scope="module", params=CLIENTS)
def client(request):
    return request.param


@pytest.fixture(scope="module")
def learned(guarded, client):
    """A bandit that has learned two examples, with only the ACLs of `run`."""
    name = guarded.new_bandit()
    guarded.grant("run", printed(name, "run"))
    use_run(guarded, name, client)
    return name


def test_run_needs_only_the_printed_acls(guarded, learned):
    assert guarded.admin.ends(f"{learned}.dead-letters")[0] > 0
    assert guarded.admin.starts(f"{learned}.decoded-impressions")[0] > 0
    assert guarded.admin.starts(f"{learned}.join-journal")[0] > 0
    assert guarded.admin.partitions(f"{learned}.decoded-rewards") == 2


def test_replay_needs_only_to_read(guarded, client):
    acls = printed(name := guarded.new_bandit(), "replay")
    assert {acl.resource for acl in acls} == {"topic"}
    assert {acl.operation for acl in acls} == {"Read", "DescribeConfigs"}
    guarded.grant("other", acls)
    assert use_replay(guarded, name, client)["reward_sum"] == 5


def test_serve_needs_only_the_printed_acls(guarded, learned, client):
    guarded.grant("serve", printed(learned, "serve"))
    before = sum(guarded.admin.ends(f"{learned}.rewards"))
    with Served(f"--name={learned}", *guarded.flags("serve", client)) as server:
        caller = Caller(server.url)
        decision = caller.post("choose", context={"device": "ios"})
        caller.post("reward", id=decision["id"])
        caller.connection.close()
        assert server.stop() == 0
        assert "1 decisions logged, 0 not logged" in server.log
    assert decision["policy"] is not None
    assert sum(guarded.admin.ends(f"{learned}.rewards")) == before + 1


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("status", ""),
        ("versions", ""),
        ("inspect", "--version=1"),
        ("pin", "1"),
        ("unpin", ""),
        ("split", "0.5 --baseline=1"),
        ("fit", "--window=1s --grace=0s"),
        ("dead-letters", "--out=letters.jsonl"),
        ("dead-letters --resend", "mended.jsonl"),
        ("send", "log.csv"),
        ("send --catalogue", "items.csv"),
    ],
)
@pytest.mark.parametrize("client", CLIENTS[:1], indirect=True)
def test_other_commands_need_only_their_printed_acls(
    guarded, learned, client, command, arguments, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text("action,reward\nboots,1\n")
    (tmp_path / "items.csv").write_text("id,colour\ncoat,blue\n")
    (tmp_path / "mended.jsonl").write_text('{"kind": "reward", "timestamp": -1, "value": "{}"}\n')
    guarded.grant("other", printed(learned, command))
    words = [*command.split(), *arguments.split(), f"--name={learned}"]
    outcome = run_cli(*words, *guarded.flags("other", client))
    assert outcome.status == 0, outcome.err


@pytest.mark.parametrize(
    ("command", "wanted"),
    [
        ("run", "Delete on topic N.join-journal"),
        ("run", "DescribeConfigs on topic N.rewards"),
        ("run", "Read on group N.learner"),
        ("run", "Write on transactional-id N.decoders."),
        ("replay", "Read on topic N.rewards"),
    ],
)
def test_a_missing_acl_is_named(guarded, client, command, wanted):
    index = [str(acl) for acl in printed("N", command)].index(wanted)
    missing, error = refusal_without(guarded, command, client, index)
    assert f"Kafka does not allow this login {missing}" in error


def test_a_write_that_is_refused_after_the_start_stops_the_worker(guarded, client, monkeypatch):
    monkeypatch.setattr(ClusterBroker, "denied", lambda *_: [])
    index = [str(acl) for acl in printed("N", "run")].index("Write on topic N.snapshots")
    assert "`stream-bandit topics` lists" in refusal_without(guarded, "run", client, index)[1]


def test_a_client_that_may_not_write_is_refused_before_it_chooses(guarded, client):
    name = guarded.new_bandit()
    guarded.grant("serve", printed(name, "serve")[1:] + on_topics([f"{name}.impressions"], "Read"))
    with pytest.raises(OperationError, match=f"this login Write on topic {name}.impressions;"):
        use_client(guarded, name, client)


def test_a_topic_that_run_may_not_create_is_named_with_the_way_out(guarded, client):
    name = fresh_name()
    options = [f"--name={name}", *QUICK_FLAGS]
    guarded.grant("run", printed(name, "run"))
    status, _, error = run_cli("topics", "--create", *options, *guarded.flags("run", client))
    assert status == 1
    assert f"Create on topic {name}.impressions; an administrator can run" in error
    guarded.grant("other", printed(name, "topics --create"))
    creating = ("topics", "--create", "--json", *options, *guarded.flags("other", client))
    listed = run_cli("topics", "--json", *options).json()["topics"]
    assert run_cli(*creating).json()["created"] == [topic["name"] for topic in listed]
    assert run_cli(*creating).json()["created"] == []
    for topic in listed:
        assert topic["config"].items() <= guarded.admin.config(topic["name"]).items()
