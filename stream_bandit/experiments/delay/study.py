"""The delay study: `auto` beside the fixed strategies, on worlds that set none of its defaults."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from stream_bandit.experiments.delay.cold_start import STRANGERS, stranger_shares, world_with
from stream_bandit.experiments.delay.loop import mean_reward
from stream_bandit.experiments.delay.plan import DELAYS, POLICIES
from stream_bandit.experiments.delay.rounds import deploy_in_rounds
from stream_bandit.experiments.delay.tables import tables
from stream_bandit.experiments.delay.worlds import CONFIRMING, RECIPES
from stream_bandit.experiments.study import Job, Row

__all__ = ["draw", "jobs", "tables"]

_TICKS, _SEEDS, _QUICK_SEEDS = 100, 8, 3
# A strategy, and the delay as a share of the horizon.
_HOSTS = (("lcb", 20.0), ("auto", 20.0), ("ucb", 0.001), ("auto", 0.001))
_DEPLOYED: dict[str, dict[str, Any]] = {policy: {"strategy": policy} for policy in POLICIES} | {
    "auto, delay inf": {"delay": "inf"}
}


def jobs(quick: bool) -> list[Job]:
    found, recipes = [], CONFIRMING[1:2] if quick else CONFIRMING
    for seed in range(_QUICK_SEEDS if quick else _SEEDS):
        for recipe in recipes:
            arguments = {"world": recipe.name, "seed": seed}
            found.append(Job(f"delays-{recipe.slug}-{seed}", delays, arguments, 10))
        found.append(Job(f"rounds-{seed}", rounds, {"world": recipes[0].name, "seed": seed}))
        found.append(Job(f"strangers-{seed}", strangers, {"seed": seed}))
    return found


def delays(world: str, seed: int) -> list[Row]:
    warm = RECIPES[world].draw([1, seed])
    ticks = warm.ticks(_TICKS)
    return [
        {"part": "delays", "start": start, "delay": delay, "policy": policy}
        | {"reward": mean_reward(drawn, ticks, float(delay), strategy=policy, seed=seed)}
        for start, drawn in (("warm", warm), ("cold", warm.cold()))
        for delay in DELAYS[start]
        for policy in POLICIES
    ]


def rounds(world: str, seed: int) -> list[Row]:
    drawn = RECIPES[world].draw([1, seed])
    return [
        {"part": "rounds", "policy": policy, "round": number, **outcome._asdict()}
        for policy, settings in _DEPLOYED.items()
        for number, outcome in enumerate(deploy_in_rounds(drawn, seed=seed, **settings), 1)
    ]


def strangers(seed: int) -> list[Row]:
    rows = []
    for name, stranger in STRANGERS.items():
        world = world_with(stranger, seed)
        for policy, delay in _HOSTS:
            shares = stranger_shares(world, delay, strategy=policy, seed=seed).tolist()
            rows.append(
                {"part": "strangers", "stranger": name, "policy": policy, "delay": delay}
                | {"first": shares[0], "third": shares[2], "last": shares[-1], "peak": max(shares)}
            )
    return rows


def draw(rows: Sequence[Row], folder: Path) -> list[Path]:
    from stream_bandit.experiments.delay.figures import draw_delays

    return [draw_delays(rows, folder / "delay.png")]
