import json
import re
import time

import pytest

from stream_bandit.monitoring.server import serve_monitor
from stream_bandit.monitoring.subjects import WorkerMonitor
from stream_bandit.pipeline.workers.worker import StageView
from tests.support.cli import run_cli
from tests.support.kafka import Worker, await_counts, connect, eventually, flags, fresh_name
from tests.support.monitoring import Traffic, View, fetch, samples_of


def health_of(view, now=0):
    with serve_monitor(WorkerMonitor("shop", view, lambda: now), "127.0.0.1", 0) as url:
        assert fetch(url)[0] == fetch(url + "metrics")[0] == 200
        return fetch(url + "healthz")[0]


@pytest.mark.parametrize(
    ("stage", "status"),
    [
        (StageView("learner", False, 0, None), 200),
        (StageView("decoder", True, 0, None), 200),
        (StageView("decoder", True, 300, None), 503),
        (StageView("learner", False, 0, "no broker answers"), 503),
    ],
)
def test_a_worker_is_healthy_unless_it_is_stuck_or_cut_off(stage, status):
    assert health_of(View(stage)) == status


@pytest.mark.parametrize(
    ("prefix", "later", "status"), [("", 0, 200), ("", 3600, 503), ("x", 0, 503)]
)
def test_a_learner_that_is_silent_or_holds_back_is_unhealthy(prefix, later, status):
    (traffic := Traffic()).round(1000, prefix=prefix)
    view = View(StageView("learner", True, 0, None), traffic.snapshot.manifest)
    assert health_of(view, traffic.streams.now + later) == status


def test_the_port_refuses_a_foreign_name_an_unknown_path_and_a_second_listener():
    monitor = WorkerMonitor("shop", View(StageView("decoder", True, 0, None)), time.time)
    with serve_monitor(monitor, "127.0.0.1", 0) as url:
        assert fetch(url, Host="shop.example")[0] == 403
        assert fetch(url, Host="localhost:9000")[0] == 200
        assert fetch(url + "nothing")[0] == 404
        port = int(url.rstrip("/").rpartition(":")[2])
        with pytest.raises(ValueError, match="cannot listen"):
            serve_monitor(monitor, "127.0.0.1", port).__enter__()


@pytest.mark.parametrize("command", [["inspect", "absent.policy"], ["experiment", "absent"]])
def test_an_error_is_json_too(command):
    outcome = run_cli(*command, "--log-format", "json")
    line = json.loads(outcome.err)
    assert (outcome.status, line["level"], "absent" in line["message"]) == (2, "error", True)


def test_status_metrics_and_json_logs_of_a_real_run(brokers, tmp_path):
    where = flags(brokers=brokers, name=(name := fresh_name()))
    assert run_cli("status", *where, "--json").json()["findings"][0]["code"] == "never_started"
    assert run_cli("status", *where, "--check").status == 1
    rows = (f"{1_772_355_600 + n},{'ab'[n % 2]},{int(n % 3 == 0)}" for n in range(300))
    (log := tmp_path / "log.csv").write_text("time,action,reward\n" + "\n".join(rows))
    with (
        connect(brokers) as broker,
        Worker(brokers, name, metrics_port=0, log_format="json") as run,
    ):
        run.await_log("learning from")
        assert run_cli("send", log, *where).status == 0
        await_counts(broker, name, examples=300)
        url = re.search(r'"url": "(http://127.0.0.1:\d+/)"', run.log)[1]
        learned = ("stream_bandit_examples_total",)
        eventually(lambda: samples_of(fetch(url + "metrics")[1]).get(learned) == 300)
        eventually(lambda: fetch(url + "healthz")[0] == 200)
        eventually(lambda: run_cli("status", *where, "--check").status == 0)
        assert run_cli("status", *where).out.startswith(f"{name}: all is well")
        assert run.stop() == 0
        lines = [json.loads(line) for line in run.log.splitlines()]
    assert [line["examples"] for line in lines if "examples" in line][-1] == 300
