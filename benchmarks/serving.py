"""`serve` beside Vowpal Wabbit behind FastAPI, under wrk, each logging to a real broker.

Run it with `scripts/bench serving`. It needs wrk, Java, and Linux for /proc.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from benchmarks.contestants import VowpalWabbit
from benchmarks.world import Size, World
from stream_bandit import Bandit
from stream_bandit.cli.output import print_table
from stream_bandit.pipeline.layout import prepare_inputs, prepare_snapshots
from stream_bandit.settings.topics import TopicSettings
from tests.support.broker import LocalBroker
from tests.support.kafka import connect, flags, fresh_name
from tests.support.serving import Caller, Publisher, Served

SIZE = Size(100, 32, 32)
CLIENTS = ("kafka-python", "confluent")
OURS, PEER = "stream-bandit", "Vowpal Wabbit + FastAPI"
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
  print(all.requests, all.duration, latency:percentile(50), latency:percentile(99),
    e.connect + e.read + e.write + e.status + e.timeout)
end
"""


def cpu_seconds(server: Served) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def load(server: Served, folder: Path, seconds: int, connections: int) -> dict[str, float]:
    options = ["-t1", f"-c{connections}", f"-d{seconds}s", "-s", folder / "script.lua"]
    command = ["wrk", *options, f"{server.url}/v1/choose", "--", folder / "bodies"]
    before = cpu_seconds(server)
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    count, micros, median, tail, errors = map(float, printed.splitlines()[-1].split())
    return {
        "answered": count,
        "errors": errors,
        "per_second": count / micros * 1e6,
        "p50_ms": median / 1000,
        "p99_ms": tail / 1000,
        "cpu_us": (cpu_seconds(server) - before) / max(count, 1) * 1e6,
    }


def prepare(folder: Path, seed: int) -> Bandit:
    """Teach both the same log, and write what wrk and the peer read."""
    world, bandit = World(SIZE, 10_000, seed), Bandit(actions=list(range(SIZE.actions)))
    bandit.learn_many(world.contexts, world.actions, world.rewards)
    wabbit = VowpalWabbit(world, 0, "mtr")
    wabbit.study(len(world.events))
    wabbit.workspace.save(folder / "model.vw")
    bodies = (json.dumps({"context": context}) + "\n" for context in world.contexts[:1_000])
    (folder / "bodies").write_text("".join(bodies))
    (folder / "script.lua").write_text(SCRIPT)
    return bandit


def compare(
    address: str, client: str, bandit: Bandit, folder: Path, given: argparse.Namespace
) -> list[dict[str, Any]]:
    with ExitStack() as stack:
        broker = stack.enter_context(connect(address))
        topics = {name: TopicSettings(name=fresh_name(), retention="1h") for name in (OURS, PEER)}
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
        }
        learned = Caller(servers[OURS].url).health()["policy"] is not None
        runs: dict[str, list[dict[str, float]]] = {name: [] for name in servers}
        for seconds in [2] + [given.seconds] * given.rounds:  # the first warms the broker too
            for name, server in servers.items():
                runs[name].append(load(server, folder, seconds, given.connections))
        rows = []
        for name, server in servers.items():
            server.stop()
            row: dict[str, Any] = {"server": name, "client": client}
            for key in ("per_second", "p50_ms", "p99_ms", "cpu_us"):
                row[key] = statistics.median(run[key] for run in runs[name][1:])
            answered, errors = (sum(run[k] for run in runs[name]) for k in ("answered", "errors"))
            row["valid"] = learned and not errors and sum(broker.ends(logs[name])) >= answered
            rows.append(row)
    return [row | {"ratio": row["per_second"] / rows[-1]["per_second"]} for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--brokers", help="use this broker, and start none")
    parser.add_argument("--client", choices=CLIENTS, action="append")
    for name, default in ("rounds", 3), ("seconds", 5), ("connections", 16), ("seed", 0):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    if not shutil.which("wrk"):
        sys.exit("this benchmark needs wrk: apt-get install wrk")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        address = given.brokers or stack.enter_context(LocalBroker()).address
        bandit, rows = prepare(folder, given.seed), []
        for client in given.client or CLIENTS:
            rows += compare(address, client, bandit, folder, given)
    if given.json:
        print(json.dumps({"size": str(SIZE), "connections": given.connections, "rows": rows}))
    else:
        header = "server", "client", "a second", "p50 ms", "p99 ms", "CPU µs", "valid", "× peer"
        print_table([list(row.values()) for row in rows], header)
    if not all(row["valid"] for row in rows):
        sys.exit("a run had errors, or its log lacks decisions, so its figures do not count")


if __name__ == "__main__":
    main()
