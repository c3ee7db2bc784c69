"""Workers and topics on the real broker."""

import contextlib
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid

from stream_bandit.cli.connect import open_broker
from stream_bandit.pipeline.topics.snapshots import SnapshotFollower
from stream_bandit.pipeline.training.checkpoint import counts_of
from stream_bandit.settings.topics import ConnectionSettings

CLIENTS = ("kafka-python", "confluent")


def fresh_name():
    return f"t{uuid.uuid4().hex[:10]}"


def connect(brokers, client="kafka-python", **properties):
    return open_broker(ConnectionSettings(brokers=brokers, client=client, kafka=properties))


def flags(**settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def eventually(find, seconds=90, otherwise=lambda: ""):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline, f"not within {seconds}s\n{otherwise()}"
        time.sleep(0.05)
    return found


@contextlib.contextmanager
def dead_address():
    """A port of our own on which nothing listens."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


class Program:
    """A process, and what it has logged."""

    def __init__(self, command, env=None):
        self._log = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen(command, stderr=self._log, env=env)

    @property
    def log(self):
        with open(self._log.name) as file:
            return file.read()

    def assert_alive(self):
        assert self.process.poll() is None, f"exit {self.process.returncode}\n{self.log}"

    def await_log(self, text, seconds=90):
        eventually(lambda: text in self.log, seconds, lambda: self.log)

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        try:
            return self.process.wait(40)
        except subprocess.TimeoutExpired:
            self.process.send_signal(signal.SIGABRT)  # faulthandler logs where each thread is
            return self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self.process.kill()
        self.process.wait()
        if failure:
            print(self.log[-2_000:])
        self._log.close()


class Worker(Program):
    """`stream-bandit run` in a process of its own."""

    def __init__(self, brokers, name, *arguments, env=None, **settings):
        options = flags(brokers=brokers, name=name, **{"log_every": "1s", **settings})
        command = [
            sys.executable,
            "-Xfaulthandler",
            "-m",
            "stream_bandit.cli",
            "run",
            *options,
            *arguments,
        ]
        super().__init__(command, env)


def await_counts(broker, name, seconds=90, unless=lambda: False, **expected):
    """The first snapshot with these counts, `unless` the wait has become pointless."""
    eventually(lambda: broker.partitions(f"{name}.snapshots"), seconds)
    counts = {}
    with contextlib.closing(SnapshotFollower(broker, f"{name}.snapshots")) as follower:

        def find():
            snapshot = follower.poll(0.1)
            counts.update(counts_of(snapshot) if snapshot else {})
            return (expected.items() <= counts.items() and snapshot) or unless()

        return eventually(find, seconds, lambda: f"{counts} lacks {expected}")
