"""`serve` beside Vowpal Wabbit behind FastAPI, under wrk, each logging to a real broker."""

import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers.wabbit import VowpalWabbit
from benchmarks.rows import Limit, Plan, Row
from benchmarks.traffic import megabytes, real_broker
from benchmarks.world import Size, World
from stream_bandit import Bandit
from stream_bandit.pipeline.topics.layout import prepare_inputs, prepare_snapshots
from stream_bandit.settings.topics import TopicSettings
from tests.support.kafka import CLIENTS, connect, flags, fresh_name
from tests.support.serving import Caller, Publisher, Served

SIZE = Size(100, 32, 32)
OURS, PEER = "stream-bandit", "Vowpal Wabbit + FastAPI"
FLOOR = "uvicorn and the producer alone"
CONNECTIONS, WARM_SECONDS, ROUND_SECONDS = 16, 1, 2
# Requests are made once, so that wrk takes little of the processor.
SCRIPT = """
local requests, at = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function done(all, latency)
  local e = all.errors
  print(all.requests, all.duration, latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout)
end
"""


class Load(NamedTuple):
    answered: float
    errors: float
    per_second: float
    p99_ms: float


def measure(plan: Plan) -> Iterator[Row]:
    if not shutil.which("wrk"):
        raise SystemExit("the suite `serving` needs wrk: apt-get install wrk")
    with tempfile.TemporaryDirectory() as folder, real_broker() as address:
        bandit = prepare(Path(folder), plan.seed)
        for client in CLIENTS:
            yield from compare(address, client, bandit, Path(folder), plan.rounds)


def load(server: Served, folder: Path, seconds: int) -> Load:
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{seconds}s", "-s", folder / "script.lua"]
    command = ["wrk", *options, f"{server.url}/v1/choose", "--", folder / "bodies"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    count, micros, tail, errors = map(float, printed.splitlines()[-1].split())
    return Load(count, errors, count / micros * 1e6, tail / 1000)


def prepare(folder: Path, seed: int) -> Bandit:
    """Teach both the same log, and write what wrk and the peer read."""
    world, bandit = World(SIZE, 10_000, seed), Bandit(actions=list(range(SIZE.actions)))
    bandit.learn_many(world.contexts, world.actions, world.rewards)
    wabbit = VowpalWabbit(world, 0)
    wabbit.study(len(world.events))
    wabbit.workspace.save(folder / "model.vw")
    bodies = (json.dumps({"context": context}) + "\n" for context in world.contexts[:1_000])
    (folder / "bodies").write_text("".join(bodies))
    (folder / "script.lua").write_text(SCRIPT)
    return bandit


def compare(address: str, client: str, bandit: Bandit, folder: Path, rounds: int) -> list[Row]:
    with ExitStack() as stack:
        broker = stack.enter_context(connect(address))
        names = OURS, PEER, FLOOR
        topics = {name: TopicSettings(name=fresh_name(), retention="1h") for name in names}
        logs = {name: each.source("impression") for name, each in topics.items()}
        for each in topics.values():
            prepare_inputs(broker, each)
        prepare_snapshots(broker, topics[OURS])
        with closing(broker.producer([topics[OURS].snapshots])) as producer:
            Publisher(producer, topics[OURS].snapshots).publish(bandit, time.time())
        peer = folder / "model.vw", address, client, logs[PEER]
        ours = flags(brokers=address, name=topics[OURS].name, client=client)
        servers = {
            OURS: stack.enter_context(Served(*ours)),
            PEER: stack.enter_context(Served(*peer, module=["benchmarks.peer_server"])),
            FLOOR: stack.enter_context(
                Served(address, client, logs[FLOOR], module=["benchmarks.limits.serving"])
            ),
        }
        valid = Caller(servers[OURS].url).health()["policy"] is not None
        runs: dict[str, list[Load]] = {name: [] for name in servers}
        for seconds in [WARM_SECONDS] + [ROUND_SECONDS] * rounds:
            for name, server in servers.items():
                runs[name].append(load(server, folder, seconds))
        peak = megabytes(servers[OURS], "VmHWM")
        for name, server in servers.items():
            server.stop()
            valid &= not any(run.errors for run in runs[name])
            if name != FLOOR:  # which does not wait for its last records
                valid &= sum(broker.ends(logs[name])) >= sum(run.answered for run in runs[name])
    rate, theirs, most = (statistics.median(run.per_second for run in runs[n][1:]) for n in names)
    tail = statistics.median(run.p99_ms for run in runs[OURS][1:])
    work, size = f"serve, {client}", str(SIZE)
    return [
        Row(work, size, rate, valid, {PEER: theirs}, peak_megabytes=peak),
        Row(f"{work}: decisions", size, rate, valid, target=10_000, limit=Limit(FLOOR, most)),
        Row(f"{work}: p99", size, tail, valid, target=10, unit=" ms", less_is_better=True),
    ]
