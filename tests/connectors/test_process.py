"""A client in a process that forks, and that exits without closing it."""

import subprocess
import sys

import pytest

from tests.support.kafka import connect, fresh_name

PROGRAM = """
import os, signal, sys
from stream_bandit.errors import OperationError
from stream_bandit_connectors.{connector} import Client

client = Client({brokers!r}, {name!r}, partitions=1, kafka={{"linger.ms": 2_000}})
if not (child := os.fork()):
    signal.alarm(30)
    for call in (lambda: client.choose({{}}, ["a"]), lambda: client.reward("e1"), client.flush):
        try:
            call()
        except OperationError as error:
            print(error)
    client.close()
    sys.exit()
assert os.waitpid(child, 0)[1] == 0
client.reward("e1")
"""


@pytest.mark.parametrize("connector", ["kafka", "confluent"])
def test_a_forked_client_refuses_and_an_exit_loses_nothing(brokers, connector):
    program = PROGRAM.format(connector=connector, brokers=brokers, name=(name := fresh_name()))
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("before the process forked")) == (0, 3), done.stderr
    with connect(brokers) as broker:
        assert (broker.ends(f"{name}.impressions"), broker.ends(f"{name}.rewards")) == ([0], [1])
