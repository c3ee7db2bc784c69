import importlib.util
import json
import os

import pytest

from stream_bandit.errors import OperationError
from stream_bandit.experiments.pessimism import study
from stream_bandit.experiments.runner import run_jobs, stored_result
from stream_bandit.experiments.study import Job
from tests.support.cli import run_cli

TINY = study.Grid(items=(4,), epsilons=(0, 1), sizes=(50, 100), runs=1, learners_size=50)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(study, "QUICK", TINY)
    return tmp_path / "results" / "pessimism-quick"


def experiment(*flags):
    return run_cli("experiment", "--quick", "--workers", 1, *flags)


def test_a_study_writes_its_tables_and_figures(folder):
    status, out, err = experiment()
    assert status == 0
    assert "gains:" in out
    assert "100% done" in err
    assert (folder / "gains.csv").read_text().startswith("setting,policy,over,tests,mean")
    assert [path.read_bytes()[1:4] for path in folder.glob("*.png")] == [b"PNG"] * 4


def test_a_second_run_does_only_what_is_missing_or_named(folder):
    first = experiment("--no-figures", "--json").json()
    gone, cut, *_ = sorted(folder.glob("jobs/textbook-*"))
    gone.unlink()
    cut.write_bytes(cut.read_bytes()[:100])
    second = experiment("--no-figures", "--json").json()
    third = experiment("--no-figures", "--json", "--redo", "default-*").json()
    assert [run["jobs"] - run["resumed"] for run in (first, second, third)] == [12, 2, 4]
    assert first["tables"] == second["tables"] == third["tables"]


def test_a_result_of_other_arguments_is_not_reused(tmp_path):
    (job,) = run_jobs([Job("a", json.loads, {"s": '[{"x": 1}]'})], tmp_path, workers=1)
    assert stored_result(job, tmp_path).rows[0]["x"] == 1
    assert stored_result(Job("a", json.loads, {"s": "[]"}), tmp_path) is None


def test_several_workers_store_every_result(tmp_path):
    jobs = [Job(f"job{n}", json.loads, {"s": json.dumps([{"x": n}])}) for n in range(5)]
    assert len(list(run_jobs(jobs, tmp_path, workers=2))) == 5
    assert [stored_result(job, tmp_path).rows[0]["x"] for job in jobs] == list(range(5))


def test_a_worker_that_dies_is_an_error_and_not_a_hang(tmp_path):
    with pytest.raises(OperationError, match="--workers"):
        list(run_jobs([Job(name, os._exit, {"status": 1}) for name in "ab"], tmp_path, workers=2))


def test_without_matplotlib_the_install_command_comes_before_the_work(folder, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name == "matplotlib" else find(name)
    )
    status, _, err = experiment()
    assert (status, folder.exists()) == (2, False)
    assert "pip install '.[figures]'" in err


@pytest.mark.parametrize(
    ("arguments", "cause"), [(["optimism"], "pessimism, "), (["--redo", "x"], "matches no job")]
)
def test_a_mistake_is_named(arguments, cause):
    status, _, err = experiment(*arguments)
    assert status == 2
    assert cause in err
