"""The parts that several plots share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .._style import BLUE, GREY, VERMILION


def new_figure(width: float, height: float, title: str) -> Figure:
    figure = plt.figure(figsize=(width, height))
    plt.close(figure)  # or Jupyter shows it twice: as the result, and as an open figure
    figure.suptitle(title)
    return figure


def add_legend(figure: Figure, *sources: Any) -> None:
    entries: dict[str, Any] = {}
    for axes in sources:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=len(entries))


def draw_intervals(axes: Any, table: pd.DataFrame, against_zero: bool) -> None:
    y = np.arange(len(table))
    clear = ((table["lower"] > 0) | (table["upper"] < 0)).to_numpy() & against_zero
    if against_zero:
        axes.axvline(0, color=GREY, linewidth=0.8)
    kinds = [(clear, VERMILION, "D", "interval excludes 0"), (~clear, BLUE, "o", "other")]
    for rows, colour, marker, label in kinds:
        if rows.any():
            axes.hlines(y[rows], table["lower"][rows], table["upper"][rows], colour, lw=1.2)
            axes.plot(table["estimate"][rows], y[rows], marker, color=colour, ms=3.5, label=label)
    axes.grid(axis="y", color="0.93")
    axes.set_axisbelow(True)
    axes.tick_params(axis="y", length=0)
