"""The figure of statistics over random paths."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neurodyn.formats.result import Figure, FilePath
from neurodyn.plots.style import COLORS, WIDE, add_legend, drawing, format_label

MAX_STATE_PANELS = 4


class Band(NamedTuple):
    """The curve `center` with the band `center` +- `radius`, and sample `paths` of shape (path, time)."""

    label: str
    center: np.ndarray
    radius: np.ndarray
    paths: np.ndarray


def plot_moments(
    t: np.ndarray,
    states: Sequence[Band],
    error: Band,
    error_bound: np.ndarray | None,
    path_count: int,
    path: FilePath | None,
    title: str | None,
) -> Figure:
    """Draw a panel for each of `states`, and one for `error` if it is known, with any `error_bound`."""
    bands = [*states, error] if np.isfinite(error.center).any() else states
    with drawing(path, (WIDE, 1.0 + 1.4 * len(bands)), title) as figure:
        panels = figure.subplots(len(bands), sharex=True, squeeze=False)[:, 0]
        for index, (axes, band) in enumerate(zip(panels, bands, strict=True)):
            color, (low, high) = COLORS[index % len(COLORS)], (band.center - band.radius, band.center + band.radius)
            samples = axes.plot(t, band.paths.T, color="0.45", linewidth=0.4) if len(band.paths) else []
            area = axes.fill_between(t, low, high, color=color, alpha=0.22, linewidth=0)
            (line,) = axes.plot(t, band.center, color=color, linewidth=1.6, marker="o" if len(t) == 1 else "")
            axes.margins(x=0)
            axes.set_ylabel(band.label if band is error else format_label(band.label))
            if index == 0:
                labels = [f"mean of {path_count:,} paths", "± 2 standard deviations", "sample paths"]
                figure.legend([line, area, *samples[:1]], labels, loc="outside lower center", ncols=3)
        if bands[-1] is error:
            entries, values = {"mean ± 2 standard errors": (area, line)}, error.center
            if error_bound is not None:
                entries["certified bound"] = tuple(panels[-1].plot(t, error_bound, "k--", linewidth=1))
                values = np.append(values, error_bound)
            add_legend(panels[-1], entries.values(), entries)
            positive = values[(values > 0) & np.isfinite(values)]
            if len(positive) and positive.max() > 100 * positive.min():
                panels[-1].set_yscale("log")
                panels[-1].set_ylim(positive.min() / 3, positive.max() * 3)
        panels[-1].set_xlabel("t")
    return figure
