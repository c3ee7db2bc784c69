"""Time stream-bandit beside its peers. Exits 1 if a check of the answers fails."""

import argparse
import json
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from importlib import import_module
from importlib.metadata import version

from benchmarks import suites
from benchmarks.rows import Plan, Row

SUITES = [module.name for module in pkgutil.iter_modules(suites.__path__)]
LIBRARIES = (
    "stream-bandit", "numba", "river", "vowpalwabbit", "mabwiser", "contextualbandits",
    "bayesianbandits", "kafka-python", "confluent-kafka",
)  # fmt: skip


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"of {', '.join(SUITES)}; all by default")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--rounds", type=int, choices=range(1, 16), default=3, metavar="N")
    parser.add_argument("--seed", type=int, default=2027)
    options = parser.parse_args()
    if unknown := set(options.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")

    rows: list[Row] = []
    # A process for each suite, so that none inherits another's garbage or threads.
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
        for name in options.suites or SUITES:
            rows += processes.submit(_measure, name, Plan(options.rounds, options.seed)).result()
    print(_json(rows) if options.json else _table(rows))
    return 0 if all(row.valid for row in rows) else 1


def _measure(suite: str, plan: Plan) -> list[Row]:
    rows = []
    for row in import_module(f"{suites.__name__}.{suite}").measure(plan):
        print(f"{suite}:", *_cells(row), sep="  ", file=sys.stderr)
        rows.append(row)
    return rows


def _json(rows: list[Row]) -> str:
    derived = "ratio", "share_of_limit", "verdict"
    judged = [asdict(row) | {name: getattr(row, name) for name in derived} for row in rows]
    return json.dumps({"versions": {name: version(name) for name in LIBRARIES}, "rows": judged})


def _table(rows: list[Row]) -> str:
    head = ["work", "size", "ours", "fastest peer", "", "ratio", "target", "peak MB", "", "limit"]
    lines = [head, *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(map("{:{}{}}".format, line, "<<>><>>><<", widths, strict=True)).rstrip()
        for line in lines
    )


def _cells(row: Row) -> list[str]:
    def amount(value: float) -> str:
        return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + row.unit

    memory = f"{row.peak_megabytes:,.0f}" if row.peak_megabytes else ""
    if peer := row.best_peer:
        against = [amount(row.peers[peer]), peer, f"{row.ratio:.2f}x", f"{row.target:g}x"]
    else:
        against = ["", "", "", amount(row.target)]
    limit = ""
    if row.limit:
        limit = f"{row.share_of_limit:.0%} of {amount(row.limit.figure)}: {row.limit.work}"
    return [row.work, row.size, amount(row.ours), *against, memory, row.verdict, limit]
