"""The HTTP server and the Kafka producer with nothing between them: no JSON, and no model."""

import os
import sys

from benchmarks.peer_server import listen
from stream_bandit.cli.connect import open_broker
from stream_bandit.pipeline.broker import Outgoing
from stream_bandit.settings.topics import ConnectionSettings

_START = {"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]}


def main(brokers: str, client: str, topic: str) -> None:
    producer = open_broker(ConnectionSettings(brokers=brokers, client=client)).producer([topic])

    async def app(scope, receive, send) -> None:
        if scope["type"] == "http":
            body = (await receive()).get("body")
            producer.send(Outgoing(topic, body, os.urandom(16).hex().encode()))
            await send(_START)
            await send({"type": "http.response.body", "body": b"{}"})

    listen(app)


if __name__ == "__main__":
    main(*sys.argv[1:])
