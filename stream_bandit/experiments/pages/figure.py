"""What each policy earns as the run goes on, and the offline estimates beside the online tests."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from stream_bandit.experiments.pages.loop import EPISODE
from stream_bandit.experiments.pages.tables import RANDOM, values
from stream_bandit.experiments.study import Row
from stream_bandit.experiments.summary import grouped, margin_of
from stream_bandit.model.layout import Floats

_COLOURS = ("#CC79A7", "#999999", "#E69F00", "#009E73", "#0072B2", "#000000")  # Okabe and Ito's


def draw_pages(rows: Sequence[Row], path: Path) -> Path:
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    run, frozen = figure.subplots(1, 2, width_ratios=(3, 2))
    random = values(rows, RANDOM, "run")[:, None]
    for (name,), colour in zip(grouped(rows, "policy"), _COLOURS, strict=True):
        mean, margin = _means(values(rows, name, "curve") / random)
        visits = EPISODE * np.arange(1, len(mean) + 1)
        run.plot(visits, mean, color=colour, label=name)
        run.fill_between(visits, mean - margin, mean + margin, color=colour, alpha=0.1, lw=0)
        both = np.column_stack([values(rows, name, key) for key in ("online", "slot_ncis")])
        (x, y), (across, up) = _means(both / random)
        frozen.errorbar(x, y, up, across, "o", color=colour, elinewidth=0.8)
    run.set(title="In the closed loop", xlabel="visits", ylabel="clicks, as a multiple of random's")
    frozen.set(
        title="Frozen at the end",
        xlabel="online test of whole pages",
        ylabel="NCIS of the cards, on random shelves",
    )
    for axes in (run, frozen):
        axes.spines[["top", "right"]].set_visible(False)
    handles, labels = run.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=len(labels), frameon=False)
    figure.supxlabel("Bands and bars are 95% intervals over the worlds.", fontsize=9)
    figure.savefig(path, dpi=85)
    return path


def _means(by_world: Floats) -> tuple[Floats, Floats]:
    return by_world.mean(axis=0), np.array([margin_of(each) for each in by_world.T.tolist()])
