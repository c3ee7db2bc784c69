import time

from stream_bandit import load
from stream_bandit_connectors.kafka import Client, Control
from tests.support.cli import run_cli
from tests.support.kafka import Worker, eventually, fresh_name


def test_control_on_kafka(brokers, tmp_path):
    name, timing = fresh_name(), {"window": "500ms", "grace": "500ms", "horizon": "20s"}

    def command(*arguments):
        return run_cli(*arguments, "--brokers", brokers, "--name", name, "--json")

    with Client(brokers, name) as client, Control(brokers, name) as control:

        def visit():
            for _ in range(10):
                choice = client.choose({}, ["a", "b", "c"])
                client.reward(choice.id, float(choice.action == "a"))
            time.sleep(0.1)
            return choice

        with (
            Worker(brokers, name, "--gate", gate_examples=100, **timing),
            Worker(brokers, name, shadow="greedy", strategy="greedy", **timing),
        ):
            eventually(lambda: visit() and len(control.versions()) >= 3)
            assert eventually(lambda: visit() and command("compare", "greedy").out)
        eventually(lambda: client.policy.optimism < 0.7)

        kept = command("versions").json()
        old = command("rollback").json()["pinned"]
        assert old < kept["served"]
        eventually(lambda: visit().policy == old)
        assert command("retire", "a").json()["retired"] == ["a"]
        with Client(brokers, name) as late:
            assert (late.version, late.policy.optimism < 0.7) == (old, True)
            assert set(late.policy.probabilities({}, ["a", "b"])) == {"b"}
        shown = command("inspect", "--version", old, "--out", tmp_path / "old").json()
        assert shown["version"] == shown["pinned"] == old
        assert load(tmp_path / "old").summary().examples == shown["examples"]
        assert "the nearest" in command("pin", 10**6).err

        assert command("unpin").json()["pinned"] is None
        assert command("promote", "greedy").json()["promoted"] == "greedy"
        eventually(lambda: client.policy.settings.strategy == "greedy")
        assert command("demote").json()["promoted"] is None
        with Worker(brokers, name, **timing):
            eventually(lambda: client.version > kept["newest"] and client.version < 10**9)
            assert not control.standing().gate
            assert "a" not in control.view().newest.bandit().totals()
