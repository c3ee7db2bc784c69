import socket
import subprocess
import sys

import pytest
from kafka import KafkaProducer

from tests.support.broker import SCRIPT, LocalBroker


def append(address):
    producer = KafkaProducer(bootstrap_servers=address)
    try:
        return producer.send("kept", b"record").get(30).offset
    finally:
        producer.close()


@pytest.mark.kafka
def test_a_restart_keeps_the_data_and_a_stop_frees_the_port(tmp_path):
    with LocalBroker(tmp_path / "data") as broker:
        address = broker.address
        assert append(address) == 0
        broker.restart()
        assert append(address) == 1
    host, port = address.split(":")
    socket.create_server((host, int(port))).close()


def test_missing_java_is_one_line(tmp_path):
    done = subprocess.run([sys.executable, SCRIPT], env={"PATH": tmp_path}, capture_output=True)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
    assert b"Java is not installed" in done.stderr
