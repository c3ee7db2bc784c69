"""Reward against delay, for each strategy."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stream_bandit.experiments.delay.gains import gains
from stream_bandit.experiments.delay.plan import DELAYS
from stream_bandit.experiments.study import Row
from stream_bandit.experiments.summary import grouped

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
_LINES = {
    "ucb": ("UCB", "#E69F00"),
    "thompson": ("Thompson", "#CC79A7"),
    "greedy": ("greedy", "#999999"),
    "lcb": ("LCB", "#0072B2"),
    "auto": ("auto", "#000000"),
}


def draw_delays(rows: Sequence[Row], path: Path) -> Path:
    """A row of panels for each start, and a column for each world."""
    panels = grouped((row for row in rows if row["part"] == "delays"), "world", "start")
    worlds = list(dict.fromkeys(world for world, _ in panels))
    figure = Figure(figsize=(max(6, 2.9 * len(worlds)), 5.8), layout="constrained")
    grid = figure.subplots(len(DELAYS), len(worlds), squeeze=False)
    for line, start in zip(grid, DELAYS, strict=True):
        for axes, world in zip(line, worlds, strict=True):
            _draw_panel(axes, panels[world, start])
            axes.set_title(f"{world}: {start} start", fontsize=10)
        line[0].set_ylabel("reward over greedy, %")
    figure.supxlabel("delay ÷ horizon (bars are 95% intervals)", fontsize=10)
    handles, labels = grid[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    figure.savefig(path, dpi=85)
    return path


def _draw_panel(axes: Axes, rows: Sequence[Row]) -> None:
    by_delay = grouped(rows, "delay")
    places = np.arange(len(by_delay))
    nudges = np.linspace(-0.025, 0.025, len(_LINES)) * len(places)  # so that no bar hides another
    for (policy, (label, colour)), nudge in zip(_LINES.items(), nudges, strict=True):
        mean, margin = np.array([gains(each, policy, "greedy") for each in by_delay.values()]).T
        width = 2.2 if policy == "auto" else 1.5
        axes.plot(places + nudge, mean, color=colour, label=label, lw=width)
        axes.vlines(places + nudge, mean - margin, mean + margin, colour, lw=0.9, alpha=0.55)
    axes.set_xticks(places, [delay.replace("inf", "∞") for (delay,) in by_delay])
    axes.spines[["top", "right"]].set_visible(False)
