"""The sweep behind the dial: which multiple of the width earns most at each delay."""

from collections.abc import Sequence
from pathlib import Path

from stream_bandit.experiments.delay.gains import gains
from stream_bandit.experiments.delay.loop import mean_reward
from stream_bandit.experiments.delay.worlds import RECIPES, TUNING
from stream_bandit.experiments.study import Job, Row
from stream_bandit.experiments.summary import grouped

MULTIPLES = (-0.5, 0.0, 0.5, 1.0, 1.5, 2.5)
# As shares of the horizon. From 1 on, no feedback comes in time.
DELAYS = (0.0, 0.1, 0.3, 0.6, 1.0)
_TICKS, _SEEDS = 50, 8


def jobs(quick: bool) -> list[Job]:
    return [
        Job(f"{recipe.slug}-{seed}", play, {"world": recipe.name, "seed": seed}, recipe.horizon)
        for seed in range(2 if quick else _SEEDS)
        for recipe in (TUNING[1:2] if quick else TUNING)
    ]


def play(world: str, seed: int) -> list[Row]:
    warm = RECIPES[world].draw([0, seed])
    ticks, rows = warm.ticks(_TICKS), []
    for start, drawn in (("warm", warm), ("cold", warm.cold())):
        for delay in DELAYS if start == "warm" else DELAYS[:2]:
            for multiple in MULTIPLES:
                bound = {"strategy": "ucb" if multiple > 0 else "lcb", "alpha": abs(multiple)}
                reward = mean_reward(drawn, ticks, delay, seed=seed, **bound)
                rows.append({"start": start, "delay": delay, "policy": multiple, "reward": reward})
    return rows


def tables(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """The gain of each multiple over greedy choice, in percent."""

    def table(*keys: str) -> list[Row]:
        return [
            dict(zip(keys, cell, strict=True))
            | {
                f"{multiple:+g}": str(gains(group, multiple, 0.0))
                for multiple in MULTIPLES
                if multiple
            }
            for cell, group in grouped(rows, *keys).items()
        ]

    return {"by_world": table("world", "start", "delay"), "all_worlds": table("start", "delay")}


def draw(rows: Sequence[Row], folder: Path) -> list[Path]:
    return []
