"""examples/score.mjs knows the docs and none of our code."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from stream_bandit import Bandit

SCRIPT = Path(__file__).parents[2] / "examples" / "score.mjs"
ACTIONS = ["boots", "größe/0", 7, 2**63 + 1]
CONTEXTS = [
    {},
    {"device": "ios", "user": {"visits": 3, "new": True}, "tags": ["a", "b", "a"], "v": [1, -2]},
    {"device": "fridge", "unseen": 4.5, "nothing": None, "zero": 0, "never_set": 3},
    {"session": "s1", "word_3": 1, "word_x": 1, "word_9999": 2, "seen": {"ann": 1, "a": {"b": 1}}},
    [0.5, 2],
]

pytestmark = pytest.mark.skipif(
    not shutil.which("node") and os.environ.get("CI") != "true", reason="needs Node.js"
)


def learned(settings, wide=False, **columns):
    rng, bandit, rows = np.random.default_rng(0), Bandit(actions=["idle"], **settings), 400
    contexts = [
        {
            "device": str(rng.choice(["ios", "web"])),
            "user": {"visits": int(rng.poisson(3)), "new": bool(rng.integers(2))},
            "tags": rng.choice(list("abc"), 2).tolist(),
            "v": rng.normal(size=2).tolist(),
            "never_set": 0,
            **({"session": f"s{row}"} | {f"word_{row}_{n}": 1 for n in range(6)} if wide else {}),
        }
        for row in range(rows)
    ]
    # The logger knows its actions, and the first of them is not shown for the last hours.
    picks = [row // 134 if x["v"][0] < 0 else 3 for row, x in enumerate(contexts)]
    rewards = [p * x["v"][0] + rng.normal() for p, x in zip(picks, contexts, strict=True)]
    times = 1_772_355_600 + 60 * np.arange(rows)
    bandit.learn_many(contexts, [ACTIONS[p] for p in picks], rewards, times=times, **columns)
    return bandit


def run(bandit, path):
    bandit.save(path)
    command = ["node", SCRIPT, path, *map(json.dumps, CONTEXTS)]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


@pytest.mark.parametrize(
    ("settings", "data"),
    [
        ({}, {}),
        ({"half_life": "1h"}, {}),
        ({"ridge": 2, "intercept": False, "alpha": 2, "noise": 0.3}, {}),
        ({"strategy": "thompson"}, {}),
        ({"explore": "thompson", "delay": "inf"}, {}),
        ({"weighting": "ncis"}, {"propensities": [0.2, 0.5] * 200}),
        ({}, {"positions": [2, 3, 10, 11] * 100}),
        ({}, {"wide": True}),
    ],
)
def test_it_scores_as_the_library_does(settings, data, tmp_path):
    bandit = learned(settings, **data)
    done = run(bandit, tmp_path / "shop.policy")
    assert done.returncode == 0, done.stderr
    assert set(bandit.summary().dropped_fields) == (
        {"session", "word_*"} if "wide" in data else set()
    )
    for context, line in zip(CONTEXTS, done.stdout.splitlines(), strict=True):
        scores, bounds = json.loads(line), bandit.bounds(context)
        assert len(scores) == len(bounds) == 5
        for action, (mean, width) in bandit.estimate(context).items():
            low, _, high = bounds[action]
            expected = {"mean": mean, "width": width, "low": low, "high": high}
            assert scores[str(action)] == pytest.approx(expected, rel=1e-7, abs=1e-9), context


@pytest.mark.parametrize(
    ("settings", "data"), [({"hash_features": 8}, {}), ({}, {"shelves": ["new", "sale"] * 200})]
)
def test_it_refuses_what_it_would_score_wrongly(settings, data, tmp_path):
    done = run(learned(settings, **data), tmp_path / "shop.policy")
    assert (done.stdout, "this reader takes" in done.stderr) == ("", True)
