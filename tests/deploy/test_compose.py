"""The commands, settings and health checks of compose.yaml, as plain processes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support.kafka import Program, await_counts, connect, eventually, fresh_name
from tests.support.serving import Caller

SERVICES = yaml.safe_load((Path(__file__).parents[2] / "compose.yaml").read_text())["services"]


class Service(Program):
    """On a free port of loopback, in place of its container's network."""

    def __init__(self, name, port_variable, brokers, variables):
        self._service = service = SERVICES[name]
        own = {
            key: re.sub(r"\$\{(\w+).*\}", lambda match: variables[match[1]], value)
            for key, value in service["environment"].items()
        }
        self._declared_url = f"http://127.0.0.1:{own[port_variable]}"
        own |= {"STREAM_BANDIT_BROKERS": brokers, "STREAM_BANDIT_HOST": "127.0.0.1"}
        command = [sys.executable, "-m", "stream_bandit.cli", *service["command"]]
        super().__init__(command, os.environ | own | {port_variable: "0"})

    @property
    def url(self):
        def find():
            self.assert_alive()
            return re.search(r"http://127\.0\.0\.1:\d+", self.log)

        return eventually(find, 240, lambda: self.log)[0]

    def is_healthy(self):
        form, program, flag, code = self._service["healthcheck"]["test"]
        assert (form, program) == ("CMD", "python")
        assert self._declared_url in code
        command = [sys.executable, flag, code.replace(self._declared_url, self.url)]
        return not subprocess.run(command, capture_output=True).returncode


def test_a_call_with_the_token_reaches_the_learner(brokers):
    variables = {
        "STREAM_BANDIT_NAME": (name := fresh_name()),
        "STREAM_BANDIT_WINDOW": "1h",
        "STREAM_BANDIT_TOKEN": "s3cret",
    }
    with (
        connect(brokers) as broker,
        Service("learner", "STREAM_BANDIT_METRICS_PORT", brokers, variables) as learner,
        Service("server", "STREAM_BANDIT_PORT", brokers, variables) as server,
    ):
        eventually(lambda: learner.is_healthy() and server.is_healthy())
        assert Caller(server.url).ask("/v1/choose", {"context": {}}).status == 401
        caller = Caller(server.url, Authorization="Bearer s3cret")
        choice = caller.post("choose", context={"device": "ios"}, candidates=["boots", "coat"])
        assert caller.post("reward", id=choice["id"])["stored"]
        await_counts(broker, name, pending=1, rejected=0)
        assert (server.stop(), learner.stop()) == (0, 0)


def test_no_port_is_open_to_other_machines():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert {port.partition(":")[0] for port in ports} == {"127.0.0.1"}
