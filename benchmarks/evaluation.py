"""The `evaluate` command on ten million rows. Exits 1 if it takes 1 GB."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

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


def on_a_large_file(rows: int, seed: int) -> dict[str, Any]:
    """The command on a CSV file in no order of time, each run in a process of its own (Linux)."""
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        with path.open("wb") as file:
            for start in range(0, rows, 10**6):
                log = draw_log(count := min(10**6, rows - start), 10, 8, seed + start)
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
    parser = argparse.ArgumentParser(prog="python -m benchmarks.evaluation", description=__doc__)
    parser.add_argument("--rows", type=int, default=10**7)
    parser.add_argument("--seed", type=int, default=2026)
    options = parser.parse_args()
    runs = on_a_large_file(options.rows, options.seed)
    for name, run in runs.items():
        print(f"{name}: {run['seconds']:.0f} s, {run['megabytes']:.0f} MB")
    return 0 if all(run["valid"] for run in runs.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
