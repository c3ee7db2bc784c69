"""Vowpal Wabbit behind FastAPI, on the same HTTP server and Kafka producer as `serve`."""

import json
import random
import socket
import sys
import uuid
from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from vowpalwabbit import Workspace

from benchmarks.peers.wabbit import vw_features
from stream_bandit.cli.connect import open_broker
from stream_bandit.pipeline.broker import Outgoing
from stream_bandit.serving.connection import Connection
from stream_bandit.settings.topics import ConnectionSettings


class Question(BaseModel):
    context: dict[str, float]


class Answer(BaseModel):
    id: str
    action: int
    propensity: float
    policy: int


def main(model: str, brokers: str, client: str, topic: str) -> None:
    workspace = Workspace(f"-i {model} -t --quiet")
    producer = open_broker(ConnectionSettings(brokers=brokers, client=client)).producer([topic])

    @asynccontextmanager
    async def lifespan(_: FastAPI):
        yield
        producer.flush()

    app = FastAPI(lifespan=lifespan)

    @app.post("/v1/choose")
    async def choose(question: Question) -> Answer:  # a plain def would go through a thread
        chances = workspace.predict(vw_features(question.context))
        (action,) = random.choices(range(len(chances)), chances)
        answer = {"id": uuid.uuid4().hex, "action": action, "propensity": chances[action]}
        answer["policy"] = 1
        event = json.dumps(answer | {"context": question.context}, separators=(",", ":"))
        producer.send(Outgoing(topic, event.encode(), answer["id"].encode()))
        return Answer(**answer)

    listen(app)


def listen(app: Any) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"serving on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    quick = {"access_log": False, "proxy_headers": False, "server_header": False}
    config = uvicorn.Config(app, loop="uvloop", http=Connection, log_level="error", **quick)
    uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(*sys.argv[1:])
