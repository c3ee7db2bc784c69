"""`split`, `serve`, `run`, `status` and `evaluate` as processes on the real broker."""

import json
import subprocess
import sys

from tests.support.kafka import Worker, await_counts, connect, eventually, flags, fresh_name
from tests.support.serving import Caller, Served

ITEMS = ["boots", "coat", "hat"]
JOIN = {"window": "3s", "grace": "1s"}


def test_a_ramp_needs_no_restart_and_the_lift_outlives_the_learner(brokers):
    name = fresh_name()

    def command(*words, **settings):
        given = [*words, *flags(brokers=brokers, name=name, **settings), "--json"]
        run = [sys.executable, "-m", "stream_bandit.cli", *given]
        return json.loads(subprocess.run(run, stdout=subprocess.PIPE, check=True).stdout)

    def arms():
        units = {"units": list(range(100)), "own": ["coat"] * 100, "shown": False}
        answer = caller.post("choose-many", contexts=[{}] * 100, candidates=ITEMS, **units)
        return [each.get("arm") for each in answer["choices"]]

    def visit(units):
        for unit in units:
            chosen = caller.post("choose", context={}, candidates=ITEMS, unit=unit, own="coat")
            assert (chosen["propensity"] is None) == (chosen["arm"] == "baseline")
            if chosen["action"] == "boots":
                caller.post("reward", id=chosen["id"])

    with (
        connect(brokers) as broker,
        Served(*flags(brokers=brokers, name=name, partitions=1)) as server,
    ):
        caller = Caller(server.url)
        assert command("split", "0.3", "--baseline", "own")["test"] == 1
        eventually(lambda: all(arms()))
        visit(range(300))
        with Worker(brokers, name, partitions=1, **JOIN):
            await_counts(broker, name, examples=300)
        assert command("split", "0.7")["test"] == 1
        eventually(lambda: arms().count("bandit") > 50)
        visit(range(200, 700))
        with Worker(brokers, name, partitions=1, **JOIN):
            await_counts(broker, name, examples=800)
    lift = command("status")["lift"]
    assert (lift["verdict"], lift["share"], lift["baseline"]["reward"]) == ("better", 0.7, 0)
    assert lift["bandit"]["impressions"] + lift["baseline"]["impressions"] == 800
    offline = command("evaluate", "--policy", "uniform", **JOIN)["lift"]
    assert abs(offline["difference"]["low"] - lift["difference"]["low"]) < 1e-9
