"""Time stream-bandit beside River and Vowpal Wabbit. Exits 1 if a check of the answers fails."""

import argparse
import json
import sys
from importlib.metadata import version
from typing import Any

from benchmarks.contestants import StreamBandit
from benchmarks.measure import PEER_CALLS, measure
from benchmarks.startup import first_decision_seconds, peak_megabytes
from benchmarks.world import SIZES, World


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--rounds", type=int, choices=range(1, 16), default=3, metavar="N")
    parser.add_argument("--seed", type=int, default=2026)
    options = parser.parse_args()

    print("compiling, and timing start-up", file=sys.stderr)
    warm_up = StreamBandit(World(SIZES[0], 100, options.seed))
    for call in PEER_CALLS:
        getattr(warm_up, call)(100)
    report: dict[str, Any] = {
        "versions": {name: version(name) for name in ("stream-bandit", "river", "vowpalwabbit")},
        "first_decision_seconds": first_decision_seconds(),
        "sizes": [],
    }
    for size in SIZES:
        print(f"timing {size}", file=sys.stderr)
        result = measure(size, options.rounds, options.seed)
        report["sizes"].append(result | {"peak_megabytes": peak_megabytes(size)})
    print(json.dumps(report) if options.json else _table(report))
    return 0 if all(size["valid"] for size in report["sizes"]) else 1


def _table(report: dict[str, Any]) -> str:
    row = "{:<19}{:<14}{:>14}{:>10}{:>15}{:>8}  {}".format
    lines = [row("events a second", "call", "stream-bandit", "River", "Vowpal Wabbit", "ratio", "")]
    notes = []
    for size in report["sizes"]:
        for cell in size["cells"]:
            ratio = cell["ratio"]
            rates = (f"{rate:,.0f}" for rate in (cell["ours"], *cell["peers"].values()))
            verdict = "LOST" if ratio < 1 else "under 2x" if ratio < 2 else ""
            call = cell["call"].replace("_", " ")
            lines.append(row(size["size"], call, *rates, f"{ratio:.1f}x", verdict))
        learned = ", ".join(f"{name} {share:.0%}" for name, share in size["regret_removed"].items())
        memory = f"; peak memory {size['peak_megabytes']:.0f} MB" if size["peak_megabytes"] else ""
        notes.append(
            f"{size['size']}: checks {'passed' if size['valid'] else 'FAILED'}; "
            f"{size['error']:.0e} from a direct solve{memory}; regret removed: {learned}"
        )
    seconds = report["first_decision_seconds"]
    notes.append(
        "first decision: {compiled:.1f} s, or {compiling:.1f} s when compiling".format(**seconds)
    )
    return "\n".join([*map(str.rstrip, lines), "", *notes])


if __name__ == "__main__":
    sys.exit(main())
