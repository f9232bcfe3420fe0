"""The style of all figures: sized for a journal page, with user-supplied names drawn as literal text.

with drawing(path, (WIDE, 2.6)) as figure:
    axes = figure.subplots()
    lines = axes.plot(t, x)
    add_legend(axes, lines, map(format_label, names))
return figure
"""

import contextlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from neurodyn.errors import ModelError
from neurodyn.formats.file_io import FilePath, open_atomically

if TYPE_CHECKING:
    import matplotlib.axes
    from matplotlib.figure import Figure

type AxesInput = matplotlib.axes.Axes | Iterable[matplotlib.axes.Axes]

COLUMN, WIDE = 3.5, 7.0  # inches: one column of a two-column page, and both
DPI = 200
# The Okabe-Ito palette, which is safe for color-blind readers, with gray instead of its yellow.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888")

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_LETTERS = "alpha beta gamma delta epsilon zeta eta theta kappa lam mu nu xi rho sigma tau phi chi psi omega"
_GREEK = dict(zip(_LETTERS.split(), "αβγδεζηθκλμνξρστφχψω", strict=True))
_STYLE: dict[Any, Any] = {
    "agg.path.chunksize": 10_000,
    "axes.formatter.limits": (-4, 6),
    "axes.labelsize": 9,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 9,
    "figure.titlesize": 10,
    "font.size": 8,
    "grid.color": "0.9",
    "grid.linewidth": 0.5,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 1.5,
    "lines.linewidth": 1.0,
    "lines.markersize": 3,
    "pdf.fonttype": 42,  # publishers reject Type 3 fonts
    "ps.fonttype": 42,
    "text.parse_math": True,
    "text.usetex": False,
    "xtick.major.size": 3,
    "xtick.major.width": 0.6,
    "ytick.major.size": 3,
    "ytick.major.width": 0.6,
}


@contextlib.contextmanager
def apply_style() -> Iterator[None]:
    """Apply the style within a block, and restore Matplotlib's settings afterwards."""
    import matplotlib
    from cycler import cycler

    with matplotlib.rc_context({**_STYLE, "axes.prop_cycle": cycler(color=COLORS)}):
        yield


@contextlib.contextmanager
def drawing(
    path: FilePath | None = None, size: tuple[float, float] = (WIDE, 2.8), title: str | None = None
) -> Iterator[Figure]:
    """Yield a new figure, and apply the style within the block.

    Parameters
    ----------
    path : str or path-like, optional
        The file to which the figure is saved at the end of the block, without pyplot. Without `path`, pyplot manages
        the figure, so that a notebook or `plt.show()` displays it.
    size : tuple of float
        The width and height in inches.
    title : str, optional
        Literal text above the figure.
    """
    from matplotlib.figure import Figure

    if path is None:
        from matplotlib import pyplot

        from neurodyn.plots.notebook import NotebookFigure

        # Outside the style: the first figure starts a notebook's backend, whose settings must outlast the block.
        figure = pyplot.figure(figsize=size, layout="constrained", FigureClass=NotebookFigure)
    else:
        figure = Figure(figsize=size, layout="constrained")
    with apply_style():
        try:
            if title:
                figure.suptitle(escape_text(title))
            yield figure
        except BaseException:
            if path is None:
                pyplot.close(figure)
            raise
        for axes in figure.axes:  # ticks are created lazily, with the settings that are active at that time
            _ = axes.xaxis.majorTicks, axes.yaxis.majorTicks
    if path is not None:
        save_figure(figure, path)


@contextlib.contextmanager
def drawing_panels(
    path: FilePath | None, size: tuple[float, float], title: str | None, count: int, axes: Any = None
) -> Iterator[tuple[Figure, list[Any]]]:
    """As `drawing`, yielding also `count` panels: a column with a common time axis, or the caller's `axes`.

    The caller's figure keeps its size and style, and `title` goes above the first of `axes`.
    """
    from matplotlib.axes import Axes

    if axes is None:
        with drawing(path, size, title) as figure:
            yield figure, list(figure.subplots(count, sharex=True, squeeze=False).flat)
            figure.align_ylabels()
        return
    panels = list(np.ravel(np.array(axes, object)))
    if len(panels) != count or not all(isinstance(panel, Axes) for panel in panels):
        raise ModelError(f"plot: axes must be {count} Matplotlib Axes, one for each panel that kind selects")
    figure = panels[0].get_figure(root=True)
    if title:
        panels[0].set_title(escape_text(title), loc="left")
    yield figure, panels
    if path is not None:
        for axis in (axis for each in figure.axes for axis in (each.xaxis, each.yaxis)):
            # The number of ticks would otherwise follow the font size of the style, which saving applies.
            axis.set_tick_params(labelsize=axis.majorTicks[0].label1.get_fontsize())
        save_figure(figure, path)


def save_figure(figure: Figure, path: FilePath, dpi: float = DPI) -> None:
    """Write `figure` atomically, in the format of the suffix of `path`, such as .png, .pdf or .svg."""
    suffix, supported_suffixes = Path(path).suffix.lower()[1:], figure.canvas.get_supported_filetypes()
    if suffix not in supported_suffixes:
        raise ModelError(f"{path}: a figure's name must end in one of .{', .'.join(supported_suffixes)}")
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 2}} if suffix == "png" else {}
    with apply_style(), open_atomically(path) as file:
        figure.savefig(file, format=suffix, dpi=dpi, **options)


def escape_text(text: object) -> str:
    """Escape `text` so that Matplotlib does not parse it as mathtext."""
    return str(text).replace("$", r"\$")


def format_label(name: str) -> str:
    """Return `name` as literal text, except for Greek letters and the subscripts of x12, y_x1 and x1_e12."""
    if blade := re.fullmatch(r"(\w+)_(e\d+)", name):
        return f"{format_label(blade[1])}, {format_label(blade[2])}"
    if response := re.fullmatch(r"y_x(\d+)", name):
        return format_label(f"y{response[1]}")
    name = re.sub(r"^[a-z]+(?=\d*$)", lambda word: _GREEK.get(word[0], word[0]), name)
    return escape_text(name.translate(_SUBSCRIPTS) if re.fullmatch(r"[^\W\d_]\d+", name) else name)


def add_legend(axes: Any, handles: Iterable[Any], labels: Iterable[str], **options: Any) -> Any:
    """Add a legend above `axes`, where it covers no data. Unlike in Matplotlib, `labels` may start with "_"."""
    texts = list(labels)
    position = {"loc": "lower right", "bbox_to_anchor": (1, 1), "borderaxespad": 0, "columnspacing": 1.2}
    legend = axes.legend(list(handles), ["-"] * len(texts), **{**position, "ncols": min(len(texts), 4), **options})
    for entry, text in zip(legend.get_texts(), texts, strict=True):
        entry.set_text(text)
    return legend
