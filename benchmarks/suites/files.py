"""`fit` and `replay` as whole commands, beside Vowpal Wabbit on its own text format."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.rows import Limit, Plan, Row
from stream_bandit import Bandit, load

# Actions, features and rows.
SIZES = [(10, 8, 1_000_000), (100, 32, 1_000_000)]
FORMATS = {"csv": "CSV", "jsonl": "JSON Lines", "parquet": "Parquet"}
FIRST_TIME, SECONDS_APART = 1_770_000_000, 0.01
PEER = "Vowpal Wabbit"
# Its wheel has no program, and this is the same parser and driver.
_PEER_PROGRAM = (
    "import sys, vowpalwabbit; model = vowpalwabbit.Workspace(arg_list=sys.argv[1:]);"
    "print(model.get_weighted_examples(), model.get_sum_loss()); model.finish()"
)
_SECONDS_FOR_A_SIZE = 55


class Log(NamedTuple):
    folder: Path
    actions: np.ndarray
    contexts: np.ndarray
    rewards: np.ndarray


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def write_log(folder: Path, actions: int, features: int, rows: int, seed: int) -> Log:
    """The same events as a joined log and as two event files, in each format."""
    random = np.random.default_rng(seed)
    contexts = random.normal(size=(rows, features)).round(4)
    shown = random.integers(1, actions + 1, rows)
    rewards = random.binomial(1, np.where((contexts[:, 0] > 0) == (shown % 2 == 0), 0.18, 0.02))
    names = [f"x{number}" for number in range(features)]
    table = pl.DataFrame(
        {
            "id": pl.int_range(rows, eager=True).cast(pl.String).str.pad_start(12, "e"),
            "time": (FIRST_TIME + np.arange(rows) * SECONDS_APART).round(3),
            "action": shown,
            "reward": rewards,
            "propensity": np.full(rows, 1 / actions),
        }
        | dict(zip(names, contexts.T, strict=True))
    )
    clicks = table.filter(pl.col("reward") > 0).select("id", "time", "reward")
    tables = {
        "log": table.drop("id", "time"),
        "impressions": table.drop("reward"),
        "rewards": clicks.with_columns(pl.col("time") + random.integers(1, 60, len(clicks))),
    }
    for name, each in tables.items():
        each.write_csv(folder / f"{name}.csv")
        each.write_parquet(folder / f"{name}.parquet")
        if name == "impressions":
            each = each.with_columns(context=pl.struct(names)).drop(names)
        each.write_ndjson(folder / f"{name}.jsonl")
    line = "{}:{}:{} | " + " ".join(f"{name}:{{}}" for name in names)
    table.select(pl.format(line, "action", -pl.col("reward"), "propensity", *names)).write_csv(
        folder / "log.vw", include_header=False, quote_style="never"
    )
    return Log(folder, shown, contexts, rewards)


def commands(actions: int) -> dict[str, list[str]]:
    ours = [str(Path(sys.executable).with_name("stream-bandit"))]
    found = {PEER: ["-c", _PEER_PROGRAM, "--cb", str(actions), "--quiet", "-d", "log.vw"]}
    found[PEER] += ["-f", "vw.model"]
    for suffix, name in FORMATS.items():
        found[f"fit, {name}"] = [*ours, "fit", f"log.{suffix}"]
        found[f"replay, {name}"] = [
            *(*ours, "replay", "--until", str(FIRST_TIME + 86_400)),
            *("--impressions", f"impressions.{suffix}", "--rewards", f"rewards.{suffix}"),
        ]
    return {
        work: words if work == PEER else [*words, "--json", "--out", f"{work}.policy"]
        for work, words in found.items()
    }


def floors() -> dict[str, list[str]]:
    """For each of our commands, a process that only imports the libraries and reads its files."""
    program = str(Path(__file__).parents[1] / "limits" / "files.py")
    return {
        f"{command}, {name}": ["-P", program, *(f"{stem}.{suffix}" for stem in stems)]
        for command, stems in {"fit": ["log"], "replay": ["impressions", "rewards"]}.items()
        for suffix, name in FORMATS.items()
    }


def run(words: list[str], folder: Path) -> Run:
    # A process's peak starts at its parent's size, so a small one stands between.
    timer = Path(__file__).parents[1] / "whole_command.py"
    done = subprocess.run(
        [sys.executable, "-S", timer, sys.executable, *words],
        cwd=folder,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""},  # an installed package has its bytecode
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{words} failed: {done.stderr}")
    return Run(*json.loads(done.stdout))


def is_right(log: Log, work: str, expected: Bandit) -> bool:
    """Each action has its own rows' count and mean, and the weight that the arrays give it."""
    reports = load(log.folder / f"{work}.policy").describe_actions(1)
    weights = {each.action: each.strongest[0] for each in expected.describe_actions(1)}
    for each in reports:
        rewards, (name, weight) = log.rewards[log.actions == each.action], weights[each.action]
        is_counted = each.count == len(rewards) and abs(each.mean - rewards.mean()) < 1e-9
        if not (is_counted and abs(dict(each.strongest).get(name, 0) / weight - 1) < 0.01):
            return False
    return len(reports) == len(weights)


def peer_learned(log: Log, done: Run) -> bool:
    """It read every row, and its policy earned more than the logging one."""
    examples, loss = map(float, done.output.split())
    return examples == len(log.rewards) and -loss > log.rewards.sum()


def _contexts(log: Log) -> pl.DataFrame:
    return pl.DataFrame({f"x{at}": column for at, column in enumerate(log.contexts.T)})


def measure(plan: Plan) -> Iterator[Row]:
    for actions, features, rows in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            each = commands(actions)
            tenth = write_log(Path(folder), actions, features, rows // 10, plan.seed)
            if (actions, features, rows) == SIZES[0]:
                for words in each.values():  # a first run may compile
                    run(words, tenth.folder)
            small = {work: run(each[work], tenth.folder) for work in each if "CSV" in work}
            log = write_log(Path(folder), actions, features, rows, plan.seed)
            runs: dict[str, list[Run]] = {work: [] for work in each}
            start = time.perf_counter()
            for finished in range(1, plan.rounds + 1):
                for work, words in each.items():
                    runs[work].append(run(words, log.folder))
                if (time.perf_counter() - start) * (finished + 1) / finished > _SECONDS_FOR_A_SIZE:
                    break
            size = f"{actions} × {features}, {rows:,} rows"
            for row in _rows(log, runs, small, size):
                is_missed = row.peers and row.verdict
                yield replace(row, limit=_limit(log, row.work, plan)) if is_missed else row


def _limit(log: Log, work: str, plan: Plan) -> Limit:
    seconds = statistics.median(run(floors()[work], log.folder).seconds for _ in range(plan.rounds))
    return Limit("importing numba and Arrow, and reading", len(log.rewards) / seconds)


def _rows(log: Log, runs: dict[str, list[Run]], small: dict[str, Run], size: str) -> Iterator[Row]:
    expected = Bandit()
    expected.learn_many(_contexts(log), log.actions, log.rewards)
    expected.refit()
    seconds = {work: statistics.median(run.seconds for run in each) for work, each in runs.items()}
    peers = {PEER: len(log.rewards) / seconds.pop(PEER)}
    for work, taken in seconds.items():
        valid = is_right(log, work, expected) and peer_learned(log, runs[PEER][-1])
        peak = max(run.megabytes for run in runs[work])
        yield Row(work, size, len(log.rewards) / taken, bool(valid), peers, peak_megabytes=peak)
        if work in small:
            growth = taken / (10 * small[work].seconds)
            yield Row(f"×10 rows: {work}", size, growth, bool(valid), {}, 1, "x", True)
