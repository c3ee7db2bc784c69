"""Arrow imports pandas at many of its calls, which would cost a tenth of a second."""

import subprocess
import sys

import polars as pl

PROGRAM = """
import sys
from stream_bandit.cli.main import main
for suffix in ("csv", "jsonl", "parquet"):
    events = ["--impressions", f"log.{suffix}", "--rewards", f"clicks.{suffix}"]
    for words in (["fit", f"log.{suffix}"], ["replay", *events]):
        try:
            main([*words, "--out", "shop.policy", "--json"])
        except SystemExit as end:
            assert not end.code
assert "pandas" not in sys.modules
"""


def test_ordinary_files_are_learned_without_pandas(tmp_path):
    row = pl.int_range(1_500)
    log = pl.select(
        id=pl.format("e{}", row), time=1_772_355_600 + row, action=row % 3, reward=row % 2
    ).with_columns(propensity=0.5, x=row % 7 / 2, city=pl.format("New {}", row % 4))
    for name, table in {"log": log, "clicks": log.select("id", "time", "reward")}.items():
        table.write_csv(tmp_path / f"{name}.csv")
        table.write_parquet(tmp_path / f"{name}.parquet")
    log.with_columns(context=pl.struct("x")).write_ndjson(tmp_path / "log.jsonl")
    log.select("id", "time", "reward").write_ndjson(tmp_path / "clicks.jsonl")
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, check=True, capture_output=True)
