"""Many logs from each world go through `evaluate`, and each interval is held against the truth."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from stream_bandit.evaluation.evaluate import evaluate
from stream_bandit.evaluation.intervals import Z
from stream_bandit.evaluation.result import ESTIMATORS, Estimate
from stream_bandit.experiments.coverage.worlds import SCENARIOS, World
from stream_bandit.experiments.study import Job, Row
from stream_bandit.experiments.summary import grouped, mean_of

#: The worlds of each scenario, and the logs of each world.
FULL, QUICK = (8, 100), (2, 20)
_INTERVALS = (*ESTIMATORS, "difference", "normal")


def jobs(quick: bool) -> list[Job]:
    worlds, logs = QUICK if quick else FULL
    return [
        Job(
            f"{name.replace(',', '').replace(' ', '-')}-world{world}",
            trial,
            {"scenario": name, "world": world, "logs": logs},
        )
        for name in SCENARIOS
        for world in range(worlds)
    ]


def trial(scenario: str, world: int, logs: int) -> list[Row]:
    """One row. `normal` is IPS ± 1.96 standard errors, to compare with."""
    known = World(SCENARIOS[scenario], np.random.default_rng([world, *scenario.encode()]))
    truth = "better" if known.gain > 0 else "worse" if known.gain < 0 else None
    counts: Counter[str] = Counter()
    widths, errors = [], []
    for _ in range(logs):
        log, terms = known.log()
        found = evaluate(log, known.policy, held_out=True)
        ips, margin = float(terms.mean()), Z * float(terms.std()) / len(terms) ** 0.5
        intervals = found.estimates | {"normal": Estimate(ips, ips - margin, ips + margin)}
        counts.update(name for name, each in intervals.items() if _holds(each, known.value))
        counts["difference"] += _holds(found.difference, known.gain)
        counts["right"] += found.verdict == truth
        counts["wrong"] += found.verdict not in (truth, "cannot tell")
        counts["lacks_support"] += "lacks support" in found.summary
        widths.append(found.headline.high - found.headline.low)
        errors.append(found.estimates["dr_unshrunk"].value - known.value)
    shares = {key: counts[key] / logs for key in (*_INTERVALS, "right", "wrong", "lacks_support")}
    width, scatter = float(np.mean(widths)), 2 * Z * float(np.mean(np.square(errors))) ** 0.5
    return [shares | {"over_value": width / known.value, "over_scatter": width / scatter}]


def tables(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Shares are in percent. The width is that of `dr`, over the truth and over ±1.96 errors."""
    scenarios = grouped(rows, "scenario")

    def table(keys: Sequence[str], unit: float) -> list[Row]:
        return [
            {"scenario": name, **{key: round(unit * mean_of(own, key), 1) for key in keys}}
            for (name,), own in scenarios.items()
        ]

    return {
        "coverage": table(_INTERVALS, 100),
        "widths": table(("over_value", "over_scatter"), 1),
        "verdicts": table(("right", "wrong", "lacks_support"), 100),
    }


def draw(rows: Sequence[Row], folder: Path) -> list[Path]:
    return []


def _holds(interval: Estimate, truth: float) -> bool:
    return interval.low <= truth <= interval.high
