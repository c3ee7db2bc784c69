"""Servers in processes of their own, and calls to them."""

import http.client
import json
import re
import socket
import sys
import threading
from contextlib import closing, contextmanager
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from stream_bandit.pipeline.broker import Outgoing
from stream_bandit.serving.server import Server
from stream_bandit.settings.serving import ServingSettings
from stream_bandit.snapshot.writer import SnapshotWriter
from tests.support.kafka import Program, eventually


class Answer(NamedTuple):
    status: int
    body: Any


class Caller:
    """One connection, kept open."""

    def __init__(self, url, **headers):
        self.url, self._headers = url, headers
        self.connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=120)

    def ask(self, path, body=None, **headers):
        data = json.dumps(body) if isinstance(body, dict) else body
        method = "GET" if body is None else "POST"
        self.connection.request(method, path, data, self._headers | headers)
        reply = self.connection.getresponse()
        text = reply.read().decode()
        is_json = reply.headers["content-type"] == "application/json"
        return Answer(reply.status, json.loads(text) if is_json else text)

    def post(self, call, **body):
        status, answer = self.ask(f"/v1/{call}", body)
        assert status == 200, answer
        return answer

    def health(self):
        return self.ask("/healthz").body


class Served(Program):
    """A server on a free port, which it must name in its log."""

    def __init__(self, *arguments, module=("stream_bandit.cli", "serve", "--port=0")):
        super().__init__([sys.executable, "-Xfaulthandler", "-m", *module, *map(str, arguments)])

    @property
    def url(self):
        def find():
            self.assert_alive()
            return re.search(r"serving on (http://[\d.:]+)", self.log)

        return eventually(find, 240, lambda: self.log)[1]


class Publisher:
    """Stands in for the learner."""

    def __init__(self, producer, topic):
        self._producer, self._topic = producer, topic
        self._writer, self._sequence = SnapshotWriter(), 0

    def publish(self, bandit, now):
        self._sequence += 1
        stamp = {"sequence": self._sequence, "published_at": now, "extra": b""}
        for key, value in self._writer.records(bandit, **stamp):
            self._producer.send(Outgoing(self._topic, value, key, 0))
        self._producer.flush()


@contextmanager
def serving(source, **settings):
    """A server on a thread of this process, and a caller of it."""
    with closing(source), closing(Server(ServingSettings(port=0, **settings))) as server:
        thread = threading.Thread(target=server.run, args=[source])
        thread.start()
        try:
            caller = Caller(server.url)
            eventually(lambda: is_listening(server.url), 240)
            with closing(caller.connection):
                yield caller
        finally:
            server.stop()
            thread.join()


def is_listening(url):
    with socket.socket() as probe:
        return not probe.connect_ex((urlsplit(url).hostname, urlsplit(url).port))
