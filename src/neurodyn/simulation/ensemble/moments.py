"""Statistics over random paths."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from neurodyn.errors import ModelError, format_count
from neurodyn.formats.result import Content, CsvTable, Figure, FilePath, Result
from neurodyn.model.base import Model
from neurodyn.model.drive_response import DriveResponse
from neurodyn.model.graphs.coupled import CoupledNodes
from neurodyn.simulation.states import StateNames, select_columns

SAMPLE_PATH_COUNT = 8
_STATISTICS = ("mean", "variance", "mean_square", "mean_square_error")


class CentralSums(NamedTuple):
    """Over `path_count` paths: the `mean`, and the sums of the second to the fourth power of the deviations from it.

    The last axis has the flat states, and then the squared error.
    """

    path_count: np.ndarray
    mean: np.ndarray
    second: np.ndarray
    third: np.ndarray
    fourth: np.ndarray

    @classmethod
    def from_paths(
        cls, model: Model, params: Mapping[str, np.ndarray], t: np.ndarray, x: np.ndarray, has_terminated: np.ndarray
    ) -> Self:
        """The sums for `x`, of shape (path, ..., time, state). The varied `params` have the shape (path, ...).

        A path that `has_terminated` counts until then. Any other that ends early makes the statistics NaN, because
        leaving it out would bias them.
        """
        with np.errstate(all="ignore"):
            values = np.concatenate([x, _compute_squared_errors(model, params, t, x)[..., None]], axis=-1)
            is_absent = has_terminated[..., None, None] & np.isnan(x[..., :1])
            if has_absent := is_absent.any():
                values = np.where(is_absent, 0.0, values)
            count = len(x) - is_absent.sum(axis=0)
            mean = values.sum(axis=0) / np.maximum(count, 1)
            values -= mean * ~is_absent if has_absent else mean
            squares = values * values
            third, fourth = (np.einsum("i...,i...->...", squares, factor) for factor in (values, squares))
            return cls(count, mean, squares.sum(axis=0), third, fourth)

    def merge_sums(self, other: CentralSums) -> CentralSums:
        """The sums over the paths of both: each is shifted to the joint mean by the binomial theorem."""
        count = self.path_count + other.path_count
        with np.errstate(all="ignore"):
            mean = self.mean + (other.mean - self.mean) * (other.path_count / np.maximum(count, 1))
            second, third, fourth = np.zeros((3, *mean.shape))
            for n, part_mean, s2, s3, s4 in (self, other):
                d = part_mean - mean
                second += s2 + n * d**2
                third += s3 + d * (3 * s2 + n * d**2)
                fourth += s4 + d * (4 * s3 + d * (6 * s2 + n * d**2))
        return CentralSums(count, mean, second, third, fourth)


def _compute_squared_errors(model: Model, params: Mapping[str, np.ndarray], t: np.ndarray, x: np.ndarray) -> np.ndarray:
    if isinstance(model, CoupledNodes):
        times = np.broadcast_to(t, x.shape[:-1])
        row_params = {name: np.repeat(values, len(t)) for name, values in params.items()}
        x = model.compute_node_errors(times.ravel(), x.reshape(times.size, -1), row_params).reshape(*times.shape, -1)
    elif isinstance(model, DriveResponse):
        size, scales = model.network.size, model.compute_member_scales(params, x.shape[:-2])[..., None, :]
        x = x[..., size : 2 * size] - scales * x[..., :size] + (np.nan if model.lag else 0.0)
    return np.einsum("...i,...i->...", x, x)


@dataclass(frozen=True, eq=False, repr=False)
class Moments(Result):
    """Statistics over random paths. An array has the axes of any grid, then the time, and then those of the state.

    Attributes
    ----------
    t : ndarray
        The times.
    mean, variance, mean_square : ndarray
        E x, its unbiased variance, and E x^2.
    mean_square_error : ndarray
        For each time, the mean of the squared Euclidean norm of a pair's error (NaN under a lag), of `node_error` for
        a model from `couple`, and otherwise of the state.
    standard_errors : dict
        The standard error of each of those four, by its name.
    count : ndarray
        For each time, the number of paths. A terminal event removes a path; one that fails makes the statistics NaN.
    paths : ndarray
        The first eight paths, along the first axis.
    model : Model
        The model that was integrated.
    """

    t: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    mean_square: np.ndarray
    mean_square_error: np.ndarray
    standard_errors: dict[str, np.ndarray]
    count: np.ndarray
    paths: np.ndarray
    model: Model

    archive_kind = "moments"

    @classmethod
    def from_sums(cls, model: Model, t: np.ndarray, sums: CentralSums, paths: np.ndarray) -> Self:
        """Return the statistics of `sums` at the times `t`. `paths` are samples of the flat state of `model`."""
        with np.errstate(all="ignore"):
            n = np.where(sums.path_count > 0, sums.path_count, np.nan)
            mean, m2, m3, m4 = sums.mean + 0 * n, sums.second / n, sums.third / n, sums.fourth / n
            variance = sums.second / (n - 1)
            pairs = {  # each statistic, and n times its variance
                "mean": (mean, variance),
                "variance": (variance, m4 - variance**2 * (n - 3) / (n - 1)),
                "mean_square": (mean**2 + m2, (m4 - m2**2 + 4 * mean * (m3 + mean * m2)) * n / (n - 1)),
            }
            arrays = {
                key: np.stack([value, np.sqrt(np.maximum(spread, 0) / n)]) for key, (value, spread) in pairs.items()
            }
        statistics = {key: array[..., :-1].reshape(*array.shape[:-1], *model.shape) for key, array in arrays.items()}
        statistics["mean_square_error"] = arrays["mean"][..., -1]
        return cls(
            t=t,
            **{key: array[0] for key, array in statistics.items()},
            standard_errors={key: array[1] for key, array in statistics.items()},
            count=sums.path_count[..., 0],
            paths=paths.reshape(*paths.shape[:-1], *model.shape),
            model=model,
        )

    def plot(
        self,
        path: FilePath | None = None,
        *,
        states: StateNames | None = None,
        envelope: ArrayLike | None = None,
        title: str | None = None,
    ) -> Figure:
        """Draw some paths, the mean and a band of two standard deviations, and below them the mean-square error.

        Parameters
        ----------
        path : str or path-like, optional
            The file to write (.png, .pdf, .svg, ...). Without it, `plt.show()` or a notebook displays the figure.
        states : str or sequence of str, optional
            The states to draw. The default is the first four, which for a pair are the response's.
        envelope : array_like, optional
            For each time in `t`, a bound on the root mean square of each error, such as a certificate's
            `envelope(t - t0, initial)`. The sum of their squares is drawn with the mean-square error.
        title : str, optional
            Text above the figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from neurodyn.simulation.figures.moments import MAX_STATE_PANELS, Band, plot_moments

        self._require_no_grid("plot")
        model, columns = self.model, list(select_columns(self.model, states, None)[0])
        if states is None:
            size = model.network.size if isinstance(model, DriveResponse) else 0
            columns = (columns[size : 2 * size] or columns)[:MAX_STATE_PANELS]
        mean, variance, paths = (x.reshape(-1, len(self.t), model.size) for x in (self.mean, self.variance, self.paths))
        bands = [Band(model.names[i], mean[0, :, i], 2 * np.sqrt(variance[0, :, i]), paths[..., i]) for i in columns]
        label = "mean-square error" if isinstance(model, DriveResponse | CoupledNodes) else "mean square norm"
        error = Band(label, self.mean_square_error, 2 * self.standard_errors["mean_square_error"], paths[:0, :, 0])
        error_bound = None
        if envelope is not None:
            if np.shape(envelope)[:1] != self.t.shape:
                raise ModelError(
                    f"plot: envelope must be an array with a row for each of the {len(self.t)} times, such as "
                    f"certificate.envelope(moments.t, initial), not {envelope!r:.60}"
                )
            error_bound = np.square(envelope).reshape(len(self.t), -1).sum(axis=1)
        return plot_moments(self.t, bands, error, error_bound, int(self.count.max()), path, title)

    def to_table(self) -> CsvTable:
        """Return the header and one row for each time: t, the count, and each statistic with its standard error."""
        self._require_no_grid("to_csv")
        header, columns = ["t", "count"], [self.t, self.count]
        for key in _STATISTICS:
            labels = [key] if key == "mean_square_error" else [f"{key}_{name}" for name in self.model.names]
            header += [*labels, *(f"standard_error_{label}" for label in labels)]
            columns += [array.reshape(len(self.t), -1) for array in (getattr(self, key), self.standard_errors[key])]
        return header, np.column_stack(columns)

    def to_content(self) -> Content:
        from neurodyn.formats.model_spec import model_to_spec

        return {
            "t": self.t,
            "mean": self.mean,
            "variance": self.variance,
            "mean_square": self.mean_square,
            "mean_square_error": self.mean_square_error,
            "standard_errors": self.standard_errors,
            "count": self.count,
            "paths": self.paths,
            "model": model_to_spec(self.model),
        }

    @classmethod
    def from_content(cls, content: Content) -> Self:
        from neurodyn.formats.model_spec import model_from_spec

        model, count = model_from_spec(content["model"]), content["count"]
        if count.shape[-1:] != content["t"].shape or content["mean"].shape != count.shape + model.shape:
            raise ValueError("the statistics do not fit the times and the model")
        return cls(
            model=model, **{key: content[key] for key in ("t", *_STATISTICS, "standard_errors", "count", "paths")}
        )

    def _require_no_grid(self, method: str) -> None:
        if self.count.ndim > 1:
            raise ModelError(f"{method}: these moments have the axes of a sweep; index their arrays instead")

    def __repr__(self) -> str:
        return f"<Moments of {format_count(int(self.count.max()), 'path')} at {format_count(len(self.t), 'time')}>"
