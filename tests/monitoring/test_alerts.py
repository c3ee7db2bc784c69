import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from stream_bandit.monitoring import findings
from stream_bandit.monitoring.subjects import WorkerMonitor
from stream_bandit.pipeline.workers.worker import StageView
from stream_bandit.serving.messages import Health
from stream_bandit.serving.metrics import Metrics
from tests.support.monitoring import Traffic, View, samples_of

ROOT = Path(__file__).parents[2]
RULES = ROOT / "deploy" / "alerts.yml"


class Source:
    def report(self):
        return None

    def health(self):
        state = {"policy": 1, "optimism": 1.0, "age": 0.0, "pinned": False}
        counts = {"logged": 0, "waiting": 0, "unlogged": 0}
        return Health(status="ok", problems=[], broker="up", **state, **counts)


@pytest.fixture(scope="module")
def worker_metrics():
    traffic = Traffic()
    for _ in range(2):
        traffic.round()
    view = View(StageView("learner", True, 0, None), traffic.snapshot.manifest)
    return WorkerMonitor("shop", view, lambda: traffic.streams.now).metrics()


def promtool(*arguments, given=None):
    if not shutil.which("promtool"):
        assert os.environ.get("CI") != "true", "this needs promtool, and CI may not skip it"
        pytest.skip("this needs promtool")
    done = subprocess.run(["promtool", *arguments], input=given, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()


def test_promtool_accepts_the_rules_and_the_metrics(worker_metrics):
    promtool("check", "rules", RULES)
    promtool("test", "rules", Path(__file__).with_name("alerts_test.yml"))
    promtool("check", "metrics", given=worker_metrics)


def test_every_metric_that_a_rule_names_exists(worker_metrics):
    exported = {
        name for name, *_ in samples_of(worker_metrics) | samples_of(Metrics(Source()).text())
    }
    named = set(re.findall(r"stream_bandit_\w+", RULES.read_text()))
    assert len(named) > 10
    assert named - exported == set()


def test_the_rules_have_the_limits_of_status():
    for limit in (
        f"lag_seconds) > {findings.LAG_SECONDS}\n",
        f"< {findings.DRIFT_SECONDS}\n",
        *(
            f"> {each} * "
            for each in (findings.LATE_SHARE, findings.ORPHAN_SHARE, findings.REJECTED_SHARE)
        ),
    ):
        assert limit in RULES.read_text()


def test_the_manual_has_every_alert_and_metric(worker_metrics):
    manual = (ROOT / "docs" / "monitoring.md").read_text(encoding="utf-8")
    alerts = re.findall(r"alert: (\w+)", RULES.read_text())
    metrics = re.findall(r"# TYPE stream_bandit_(\w+)", worker_metrics.decode())
    assert [name for name in alerts + metrics if f"`{name}`" not in manual] == []
