"""The delay study's tables. Gains are in percent, with 95% intervals."""

from collections.abc import Sequence

from stream_bandit.experiments.delay.gains import Interval, gains
from stream_bandit.experiments.delay.plan import FIXED, POLICIES
from stream_bandit.experiments.delay.rounds import ROUNDS
from stream_bandit.experiments.study import Row
from stream_bandit.experiments.summary import grouped, mean_of


def tables(rows: Sequence[Row]) -> dict[str, list[Row]]:
    parts = grouped(rows, "part")
    delays = parts["delays",]
    pooled = [row | {"of": "all"} for row in delays]
    return {
        "by_delay": _against_the_best(delays, "world", "start", "delay"),
        "all_worlds": _against_the_best(delays, "start", "delay"),
        "summed_over_delays": _summed([*(row | {"of": row["world"]} for row in delays), *pooled]),
        "cold_start": _strangers(parts["strangers",]),
        "rounds": _rounds(parts["rounds",]),
    }


def _against_the_best(rows: Sequence[Row], *keys: str) -> list[Row]:
    table = []
    for cell, group in grouped(rows, *keys).items():
        row = dict(zip(keys, cell, strict=True))
        if "world" in keys:
            policies = grouped(group, "policy")
            row |= {each: round(100 * mean_of(policies[each,], "reward"), 3) for each in POLICIES}
        gain, best = min((gains(group, "auto", policy), policy) for policy in FIXED)
        table.append(row | {"best_fixed": best, "auto_over_it": str(gain)})
    return table


def _summed(rows: Sequence[Row]) -> list[Row]:
    return [
        {"world": world, "start": start}
        | {f"auto_over_{policy}": str(gains(group, "auto", policy)) for policy in FIXED}
        for (world, start), group in grouped(rows, "of", "start").items()
    ]


def _strangers(rows: Sequence[Row]) -> list[Row]:
    """The action's share of the traffic in its first, third and last delay, and at most."""
    return [
        {"action": stranger, "policy": policy, "delay": delay}
        | {key: round(100 * mean_of(group, key), 1) for key in ("first", "third", "last")}
        | {"most_in_any_run": round(100 * max(row["peak"] for row in group), 1)}
        | {"runs_ending_above_half": f"{sum(row['last'] > 0.5 for row in group)}/{len(group)}"}
        for (stranger, policy, delay), group in grouped(rows, "stranger", "policy", "delay").items()
    ]


def _rounds(rows: Sequence[Row]) -> list[Row]:
    table = []
    for (policy,), group in grouped(rows, "policy").items():
        row, by_round = {"policy": policy}, grouped(group, "round")
        for name, number in (("first", 1), ("last", ROUNDS)):
            shown = Interval.of([100 * each["shown"] for each in by_round[number,]])
            row[f"{name}_reward"] = round(100 * mean_of(by_round[number,], "reward"), 3)
            row[f"{name}_shown"] = f"{shown.mean:.0f} ± {shown.margin:.0f}"
        table.append(row | {"all_rounds_over_greedy": str(gains(rows, policy, "greedy"))})
    return table
