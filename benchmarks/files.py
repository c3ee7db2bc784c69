"""`fit` on files beside Vowpal Wabbit on its own text format: python -m benchmarks.files"""

import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from vowpalwabbit import Workspace

from stream_bandit.cli.output import print_table
from stream_bandit_connectors.files import fit

ACTIONS = 10
ROWS_BY_FEATURES = {8: 1_000_000, 32: 300_000}
ROUNDS = 3


def write_log(folder: Path, rows: int, features: int) -> None:
    random = np.random.default_rng(0)
    names = [f"x{number}" for number in range(features)]
    log = pl.DataFrame(
        {
            "action": random.integers(1, ACTIONS + 1, rows),
            "reward": random.binomial(1, 0.1, rows),
            "propensity": np.full(rows, 1 / ACTIONS),
        }
        | {name: random.normal(size=rows).round(4) for name in names}
    )
    log.write_csv(folder / "log.csv")
    log.write_ndjson(folder / "log.jsonl")
    log.write_parquet(folder / "log.parquet")
    line = "{}:{}:{} | " + " ".join(f"{name}:{{}}" for name in names)
    log.select(pl.format(line, "action", -pl.col("reward"), "propensity", *names)).write_csv(
        folder / "log.vw", include_header=False, quote_style="never"
    )


def vowpal_wabbit(path: Path) -> None:
    Workspace(arg_list=["--cb", str(ACTIONS), "--quiet", "-d", str(path)]).finish()


def seconds(run) -> tuple[float, float]:
    clock, processor = time.perf_counter(), time.process_time()
    run()
    return time.perf_counter() - clock, time.process_time() - processor


def main() -> None:
    table = []
    for features, rows in ROWS_BY_FEATURES.items():
        with tempfile.TemporaryDirectory() as name:
            write_log(folder := Path(name), rows, features)
            runs = {"Vowpal Wabbit": partial(vowpal_wabbit, folder / "log.vw")} | {
                f"fit {kind}": partial(fit, folder / f"log.{kind}")
                for kind in ("csv", "jsonl", "parquet")
            }
            best = np.min([[seconds(run) for run in runs.values()] for _ in range(ROUNDS)], axis=0)
        for reader, times in zip(runs, best, strict=True):
            table.append((features, reader, int(rows / times[0]), *(best[0] / times).round(2)))
    print_table(table, ("features", "reader", "rows a second", "× by the clock", "× by CPU time"))


if __name__ == "__main__":
    main()
