"""The tables of the published study. Click rates and gains are in percent."""

from collections.abc import Sequence
from statistics import fmean

from stream_bandit.experiments.pessimism import beta_bernoulli
from stream_bandit.experiments.pessimism.contestants import SWEEP
from stream_bandit.experiments.study import Row
from stream_bandit.experiments.summary import gain, grouped, mean_of, where

POLICIES = ("logging", "MLE", "MAP", "LCB", "default", "skyline")

#: One A/B test: the row of each policy that took part.
Test = dict[str, Row]


def tables(rows: Sequence[Row]) -> dict[str, list[Row]]:
    found: dict[str, list[Row]] = {"cells": [], "learners": [], "policies": [], "gains": []}
    for (setting,), own in grouped(rows, "setting").items():
        parts = {"cells": _cells, "learners": _learners, "policies": _policies, "gains": _gains}
        for name, part in parts.items():
            found[name] += [{"setting": setting, **row} for row in part(own)]
    return {"beta-bernoulli": beta_bernoulli.example(), **found}


def _tests(rows: Sequence[Row]) -> list[Test]:
    groups = grouped(rows, "items", "epsilon", "users", "run").values()
    return [{row["policy"]: row for row in group if row["policy"] != SWEEP} for group in groups]


def _rewards(rows: Sequence[Row], policies: Sequence[str]) -> Row:
    return {policy: mean_of(where(rows, policy=policy), "reward") for policy in policies}


def _cells(rows: Sequence[Row]) -> list[Row]:
    """Means over the training sizes and runs."""
    return [
        {
            "items": items,
            "epsilon": epsilon,
            **_rewards(cell, POLICIES),
            **{
                f"{policy}_disappointment": mean_of(where(cell, policy=policy), "disappointment")
                for policy in ("MAP", "LCB", "default")
            },
        }
        for (items, epsilon), cell in grouped(rows, "items", "epsilon").items()
    ]


def _learners(rows: Sequence[Row]) -> list[Row]:
    """Every policy, on the tests in which the policy learners took part."""
    tests = [test for test in _tests(rows) if len(test) > len(POLICIES)]
    shared = [row for test in tests for row in test.values()]
    policies = ["logging", *(name for name in tests[0] if name not in POLICIES), *POLICIES[2:]]
    return [
        {"epsilon": epsilon, **_rewards(own, policies)}
        for (epsilon,), own in grouped(shared, "epsilon").items()
    ]


def _policies(rows: Sequence[Row]) -> list[Row]:
    found = []
    for policy in POLICIES:
        own = where(rows, policy=policy)
        disappointment = mean_of(own, "disappointment") if "disappointment" in own[0] else None
        found.append(
            {"policy": policy, "clicks": mean_of(own, "reward"), "disappointment": disappointment}
        )
    return found


def _gains(rows: Sequence[Row]) -> list[Row]:
    """The gain in each test, and the highest gain in a mean over runs."""
    most = max(row["items"] for row in rows)
    subsets = {
        "mean": rows,
        f"items_{most}_epsilon_0": where(rows, items=most, epsilon=0),
        "uniform_logging": where(rows, epsilon=1),
    }
    found = []
    for policy, baseline in (("LCB", "MAP"), ("default", "MAP"), ("default", "LCB")):
        gains = {
            name: [gain(test[policy]["reward"], test[baseline]["reward"]) for test in _tests(own)]
            for name, own in subsets.items()
        }
        means = {name: fmean(values) for name, values in gains.items()}
        extremes = {"least": min(gains["mean"]), "most": max(gains["mean"])}
        points = grouped(rows, "items", "epsilon", "users").values()
        extremes["most_over_runs"] = max(
            gain(*_rewards(point, (policy, baseline)).values()) for point in points
        )
        found.append(
            {"policy": policy, "over": baseline, "tests": len(gains["mean"]), **means, **extremes}
        )
    return found
