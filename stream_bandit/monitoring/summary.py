"""A report's figures in words, for the terminal and the page alike."""

from stream_bandit.charts.scales import number, percent
from stream_bandit.monitoring.figures import Figures
from stream_bandit.monitoring.findings import about
from stream_bandit.times import format_duration

HEADLINES = {"ok": "All is well", "warning": "Needs a look", "problem": "Needs action"}


def summary_of(figures: Figures) -> list[tuple[str, str]]:
    pulse, counts, rates = figures.telemetry.pulse, figures.counts, figures.rates()

    def total(name: str) -> str:
        return f"{counts[name]:,} ({number(rates.get(name, 0.0))}/s)"

    lag = f"{pulse.lag.events:,} due for {about(pulse.lag.seconds)}" if pulse.lag.events else "none"
    rows = [
        ("version", f"{figures.version:,}, {about(figures.snapshot_age)} old"),
        ("optimism", number(pulse.optimism, "+")),
        ("lag", lag),
        ("examples", total("examples")),
        ("pending", f"{counts['pending']:,}"),
        ("rewards", total("rewards")),
        ("late", f"{counts['late_rewards']:,}"),
        ("orphan", f"{counts['orphan_rewards']:,}"),
        ("rejected", f"{counts['rejected']:,}"),
    ]
    rare = {"organic": counts["organic_rewards"], "skipped": counts["skipped"]}
    rows += [(name, f"{count:,}") for name, count in rare.items() if count]
    if means := figures.reward_and_forecast():
        rows.append(("recent reward", f"{number(means[0])}, forecast {number(means[1])}"))
    window = f"the window of {format_duration(pulse.window)}"
    if curve := dict(figures.delay_curve()):
        median = format_duration(figures.delay_within(0.5) or float("inf"))
        rows.append(
            (
                "reward delay",
                f"half within {median}, {percent(curve[pulse.window])} within {window}",
            )
        )
    return rows
