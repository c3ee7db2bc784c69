import subprocess

import pytest

from stream_bandit.cli.main import COMMANDS, load_command
from stream_bandit.settings.topics import ConnectionSettings
from tests.support.cli import run_cli


def listed(*flags):
    return run_cli("topics", "--name=shop", "--json", *flags).json()


def test_every_command_that_talks_to_kafka_has_its_acls():
    talking = {name for name in COMMANDS if ConnectionSettings in load_command(name).setting_groups}
    assert {command.split()[0] for command in listed()["acls"]} == talking


def test_the_list_follows_the_settings_of_run():
    found = listed("--impressions-topic=events", "--rewards-topic=events", "--for=serve")
    names = [topic["name"] for topic in found["topics"]]
    assert names.count("events") == 1
    assert "shop.decoded-impressions" not in names
    assert [(acl["operation"], acl["name"]) for acl in found["acls"].pop("serve")] == [
        ("Write", "events"),
        ("Read", "shop.snapshots"),
        ("Read", "shop.control"),
    ]
    assert not found["acls"]


def test_a_shadow_writes_only_its_own_topics_and_readers_may_follow_it():
    acls = listed("--shadow=fm")["acls"]
    written = {acl["name"] for acl in acls["run"] if acl["operation"] == "Write"}
    assert all(name.startswith("shop.shadow-fm.") for name in written)
    assert {"shop.snapshots", "shop.shadow-fm.snapshots"} <= {acl["name"] for acl in acls["serve"]}


def test_copies_of_contexts_expire_but_not_before_they_are_due():
    found = listed("--delay=60d", "--keep-copies=2d")["topics"]
    days = {
        topic["name"]: int(topic["config"].get("retention.ms", 0)) / 86_400_000 for topic in found
    }
    assert (days["shop.decoded-impressions"], days["shop.dead-letters"]) == (62, 2)
    assert days["shop.decoded-rewards"] < 0


def test_the_tables_name_every_topic_and_every_acl():
    words, found = run_cli("topics", "--name=shop").out.replace("*", "").split(), listed()
    assert {topic["name"] for topic in found["topics"]} <= set(words)
    assert {acl["name"] for acls in found["acls"].values() for acl in acls} <= set(words)


def test_a_principal_stays_one_word_in_the_shell():
    principal = "User:CN=it's a $(shop), O=`x`"
    script = run_cli("topics", "--name=shop", "--for=dead-letters", f"--grant={principal}").out
    echoing = "BROKERS=b:1\n" + script.replace("kafka-acls.sh", r"printf '%s\n'")
    words = subprocess.check_output(["sh", "-c", echoing, "sh", "--more"], text=True).splitlines()
    assert words == [
        *("--bootstrap-server", "b:1", "--more", "--add", f"--allow-principal={principal}"),
        *("--topic=shop.dead-letters", "--operation=Read"),
    ]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "give --name"),
        ("--name=shop --for=runn", '--for is "runn", expected one of: run, serve'),
        ("--name=shop --grant=User:shop", "as in --for run"),
        ("--name=shop --for=run --grant=shop", "such as User:shop"),
        ("--name=shop --create", "give --brokers"),
        ("--name=shop --create --for=run", "makes no ACLs"),
    ],
)
def test_a_mistake_is_explained(flags, cause):
    status, out, err = run_cli("topics", *flags.split())
    assert (status, out) == (2, "")
    assert cause in err
