"""Time `evaluate` beside Open Bandit Pipeline, and measure its memory on ten million rows.

Exits 1 if the two disagree, or if the command takes 1 GB.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.peer_obp import import_obp
from stream_bandit import as_log, evaluate
from stream_bandit.evaluation.folds import FOLDS
from stream_bandit.settings.evaluation import DEFAULT_CAP

SIZES = ((200_000, 10, 8), (100_000, 100, 32))  # rows, actions, features
MOST_MEGABYTES = 1000
_COMMAND = """
import atexit, sys
from stream_bandit.cli.main import main
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
main()
"""


def draw_log(rows: int, actions: int, features: int, seed: int) -> dict[str, Any]:
    """Clicks at about 5%, from a logger that shows some actions five times as often as others."""
    random, chances = np.random.default_rng(seed), np.linspace(1, 5, actions) / (3 * actions)
    contexts, shown = random.normal(size=(rows, features)), random.choice(actions, rows, p=chances)
    rates = 0.05 + 0.02 * contexts[np.arange(rows), shown % features]
    clicks = (random.random(rows) < rates).astype(float)
    return {"context": contexts, "action": shown, "reward": clicks, "pscore": chances[shown]}


def ours(log: dict[str, Any]) -> float:
    return evaluate(as_log(*log.values()), "uniform").estimates["snips"].value


def peer(log: dict[str, Any], intervals: bool) -> float:
    from sklearn.linear_model import Ridge

    ope, rows, actions = import_obp(), len(log["action"]), int(log["action"].max()) + 1
    model = ope.RegressionModel(Ridge(), n_actions=actions)
    predicted = model.fit_predict(**log, n_folds=FOLDS, random_state=0)
    given = {name: log[name] for name in ("reward", "action", "pscore")} | {
        "action_dist": np.full((rows, actions, 1), 1 / actions),
        "estimated_rewards_by_reg_model": predicted,
    }
    estimators = [
        ope.SelfNormalizedInverseProbabilityWeighting(),
        ope.InverseProbabilityWeighting(),
        ope.InverseProbabilityWeighting(lambda_=DEFAULT_CAP),
        ope.DirectMethod(),
        ope.DoublyRobust(),
        ope.DoublyRobustWithShrinkage(lambda_=100.0),
    ]
    for estimator in estimators if intervals else ():
        estimator.estimate_interval(**given, n_bootstrap_samples=100, random_state=0)
    values = [estimator.estimate_policy_value(**given) for estimator in estimators]
    return float(values[0])


def race(size: tuple[int, int, int], rounds: int, seed: int) -> dict[str, Any]:
    log = draw_log(*size, seed)
    runs: dict[str, Callable[[], float]] = {
        "stream-bandit": lambda: ours(log),
        "obp": lambda: peer(log, intervals=True),
        "obp, no intervals": lambda: peer(log, intervals=False),
    }
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    values = []
    for _ in range(rounds):
        for name, run in runs.items():
            start = time.process_time()
            values.append(run())
            seconds[name].append(time.process_time() - start)
    medians = {name: statistics.median(each) for name, each in seconds.items()}
    return {"size": size, "seconds": medians, "valid": bool(np.ptp(values) < 1e-9)}


def on_a_large_file(rows: int, seed: int) -> dict[str, Any]:
    """The command on a CSV file in no order of time, each run in a process of its own (Linux)."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        with path.open("wb") as file:
            for start in range(0, rows, 10**6):
                log = draw_log(count := min(10**6, rows - start), *SIZES[0][1:], seed + start)
                columns = {f"x{i}": x.round(3) for i, x in enumerate(log.pop("context").T)}
                times = np.random.default_rng(start).integers(1.70e9, 1.71e9, count)
                table = pa.table(columns | {"propensity": log.pop("pscore"), "time": times} | log)
                options = pyarrow.csv.WriteOptions(include_header=start == 0)
                pyarrow.csv.write_csv(table, file, options)
        for name, flags in {"uniform": ["--policy", "uniform"], "back-test": []}.items():
            command = [sys.executable, "-c", _COMMAND, "evaluate", path, "--json", *flags]
            began = time.perf_counter()
            lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
            megabytes = int(lines[1]) * 1024 / 1e6
            found[name] = {
                "seconds": time.perf_counter() - began,
                "megabytes": megabytes,
                "valid": json.loads(lines[0])["rows"] == rows and megabytes < MOST_MEGABYTES,
            }
    return found


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench evaluation", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--rounds", type=int, choices=range(1, 16), default=3, metavar="N")
    parser.add_argument("--rows", type=int, default=10**7, help="of the large file; 0 for none")
    parser.add_argument("--seed", type=int, default=2026)
    options = parser.parse_args()

    race((5000, *SIZES[0][1:]), 1, options.seed)  # compiling and importing are not timed
    races = [race(size, options.rounds, options.seed) for size in SIZES]
    large = on_a_large_file(options.rows, options.seed) if options.rows else {}
    print(json.dumps({"races": races, "large": large}) if options.json else _table(races, large))
    return 0 if all(each["valid"] for each in [*races, *large.values()]) else 1


def _table(races: list[dict[str, Any]], large: dict[str, Any]) -> str:
    row = "{:<28}{:>14}{:>18}{:>22}".format
    lines = [row("rows × actions × features", *races[0]["seconds"])]
    for each in races:
        own, *peers = each["seconds"].values()
        cells = (f"{seconds:.2f} s, {seconds / own:.1f}x" for seconds in peers)
        lines.append(row("{:,} × {} × {}".format(*each["size"]), f"{own:.2f} s", *cells))
    for name, run in large.items():
        lines.append(f"large file, {name}: {run['seconds']:.0f} s, {run['megabytes']:.0f} MB")
    return "\n".join(lines)


if __name__ == "__main__":
    sys.exit(main())
