"""The two figures of the paper, for each setting: a panel for each catalogue and ε."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stream_bandit.experiments.pessimism.contestants import SWEEP
from stream_bandit.experiments.study import Row
from stream_bandit.experiments.summary import grouped, margin_of, mean_of, where

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = {
    "skyline": "#000000",
    "default": "#D55E00",
    "LCB": "#0072B2",
    "MAP": "#009E73",
    "MLE": "#CC79A7",
    "logging": "#999999",
}

Panel = Callable[[Axes, Sequence[Row]], None]


def draw(rows: Sequence[Row], folder: Path) -> list[Path]:
    kinds = {
        "size": (_by_size, "thousands of training users"),
        "disappointment": (_by_disappointment, "disappointment, in points"),
    }
    paths = []
    for (setting,), own in grouped(rows, "setting").items():
        for kind, (panel, label) in kinds.items():
            paths.append(folder / f"{kind}-{setting}.png")
            _grid(own, panel, label, setting).savefig(paths[-1], dpi=80)
    return paths


def _grid(rows: Sequence[Row], panel: Panel, label: str, setting: str) -> Figure:
    catalogues, epsilons = (sorted({row[key] for row in rows}) for key in ("items", "epsilon"))
    size = 2 + 2 * len(epsilons), 1.5 + 1.6 * len(catalogues)
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(
        len(catalogues), len(epsilons), sharex="row", sharey="row", squeeze=False
    )
    for (items, epsilon), cell in grouped(rows, "items", "epsilon").items():
        axes = grid[catalogues.index(items), epsilons.index(epsilon)]
        panel(axes, cell)
        axes.set_title(f"{items} items, ε = {epsilon:g}", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel(label)
    figure.supylabel("click rate, in percent")
    handles, labels = grid[0, 0].get_legend_handles_labels()
    title = f"setting: {setting}"
    figure.legend(handles, labels, loc="outside upper center", ncols=6, frameon=False, title=title)
    return figure


def _by_size(axes: Axes, rows: Sequence[Row]) -> None:
    for policy, colour in _COLOURS.items():
        sizes = grouped(where(rows, policy=policy), "users")
        thousands = [users / 1000 for (users,) in sizes]
        means = np.array([mean_of(own, "reward") for own in sizes.values()])
        margins = np.array([margin_of([row["reward"] for row in own]) for own in sizes.values()])
        axes.plot(thousands, means, color=colour, label=policy)
        of_lines = axes.dataLim.frozen()
        axes.fill_between(
            thousands, means - margins, means + margins, color=colour, alpha=0.1, lw=0
        )
        axes.dataLim.set(of_lines)  # the wide intervals of few runs must not flatten the lines


def _by_disappointment(axes: Axes, rows: Sequence[Row]) -> None:
    def point(own: Sequence[Row]) -> tuple[float, float]:
        return mean_of(own, "disappointment"), mean_of(own, "reward")

    curve = np.array([point(own) for own in grouped(where(rows, policy=SWEEP), "alpha").values()])
    axes.axvline(0, color=_COLOURS["logging"], lw=0.5)
    axes.plot(*curve.T, ".-", color=_COLOURS["LCB"], label="LCB, α growing from right to left")
    axes.plot(*curve[0], "s", color=_COLOURS["MAP"], label="MAP")
    ours = point(where(rows, policy="default"))
    axes.plot(*ours, "*", color=_COLOURS["default"], ms=11, label="default")
