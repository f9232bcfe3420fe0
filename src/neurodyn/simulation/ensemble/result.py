"""The result of an ensemble."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, SupportsIndex, Unpack

import numpy as np
from numpy.typing import ArrayLike

from neurodyn.engine.failures import create_solver_error
from neurodyn.engine.options import Options, SolverOptions
from neurodyn.errors import ModelError, format_count, format_suggestion
from neurodyn.formats.result import Content, CsvTable, Figure, FilePath, Result
from neurodyn.lowering import get_lowered_problem
from neurodyn.model.base import Model
from neurodyn.model.inputs import StateInput
from neurodyn.progress import ProgressOption
from neurodyn.simulation.ensemble.export import Dataset, build_dataset, build_table
from neurodyn.simulation.ensemble.job import Job, MemberResults
from neurodyn.simulation.ensemble.moments import SAMPLE_PATH_COUNT, CentralSums, Moments
from neurodyn.simulation.ensemble.population import Population
from neurodyn.simulation.ensemble.reductions import REDUCTION_KINDS
from neurodyn.simulation.ensemble.status import Status
from neurodyn.simulation.ensemble.storage import parts_from_content, parts_to_content
from neurodyn.simulation.ensemble.threads import resolve_thread_count
from neurodyn.simulation.mode_paths import iterate_mode_paths
from neurodyn.simulation.simulate import simulate
from neurodyn.simulation.solution import Solution
from neurodyn.simulation.states import StateNames, select_columns, select_state

type MemberIndex = SupportsIndex | Sequence[SupportsIndex]

_TRAJECTORY_KEYS = ("x", "status", "end_times", "causes")  # all other arrays are reductions


class MemberOptions(SolverOptions, total=False):
    """The arguments of `nd.simulate` that `Ensemble.member` can override."""

    t_end: float
    start: StateInput | None
    progress: ProgressOption


@dataclass(frozen=True, eq=False, repr=False)
class Ensemble(Result):
    """The runs of one model. The first axis of every array is the member.

    `ensemble["x1"]` is one state of `x`, and `ensemble(t)` the states at other times.

    Attributes
    ----------
    job, population, results
        Internal: the shared options, the members' inputs and the flat output arrays.
    """

    job: Job
    population: Population
    results: MemberResults

    archive_kind = "ensemble"

    @property
    def grid_axes(self) -> dict[str, np.ndarray] | None:
        """The axes of a sweep's grid by name, or None if the members form no grid."""
        return None

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the member axes."""
        return (len(self.population),)

    @property
    def model(self) -> Model:
        """The model that was integrated."""
        return self.job.model

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the real states."""
        return self.model.names

    @property
    def t(self) -> np.ndarray:
        """The output times."""
        return self.job.times[: None if self.job.options.times is None else len(self.job.options.times)]

    @property
    def x(self) -> np.ndarray:
        """`x[k, j]` is the state of member k at time `t[j]`, or NaN if the member failed earlier."""
        return self._reshape_members(self.results.arrays["x"][:, : len(self.t)], -1, *self.model.shape)

    @property
    def final(self) -> np.ndarray:
        """The state of each member at `t_end`."""
        return self._reshape_members(self.results.arrays["x"][:, -1], *self.model.shape)

    @property
    def status(self) -> np.ndarray:
        """The `Status` code of each member, which is 0 if it reached `t_end`."""
        return self._reshape_members(self.results.arrays["status"])

    @property
    def ok(self) -> np.ndarray:
        """Whether each member reached `t_end`."""
        return self.status == Status.DONE

    @property
    def end_times(self) -> np.ndarray:
        """The time at which each member's integration ended."""
        return self._reshape_members(self.results.arrays["end_times"])

    @property
    def params(self) -> dict[str, np.ndarray]:
        """Each member's values of the varied parameters, by name."""
        return {name: self._reshape_members(column) for name, column in self.population.params.items()}

    @property
    def seed(self) -> int | None:
        """The seed of a random model."""
        return self.job.options.seed

    @property
    def step(self) -> float | None:
        """The step size of a model with noise."""
        return self.job.options.step

    @property
    def path_error(self) -> float | None:
        """The measured relative error of a path at that step, unless the step was given."""
        return self.job.options.path_error

    @cached_property
    def moments(self) -> Moments:
        """The statistics over the members, or in a sweep over its last axis, such as that of `paths`."""
        if self.results.moments:
            return self.results.moments
        x = np.moveaxis(self.x.reshape(*self.shape, len(self.t), -1), len(self.shape) - 1, 0)
        params = {name: np.moveaxis(values, -1, 0) for name, values in self.params.items()}
        has_terminated = np.moveaxis(self.status == Status.TERMINATED, -1, 0)
        sums = CentralSums.from_paths(self.model, params, self.t, x, has_terminated)
        return Moments.from_sums(self.model, self.t, sums, x[:SAMPLE_PATH_COUNT])

    @cached_property
    def modes(self) -> dict[str, np.ndarray]:
        """By the name of each Markov chain or schedule, the index of its mode for each member and each time in `t`."""
        modes: dict[str, np.ndarray] = {}
        for rows, model in self.job.iterate_models(self.population):
            for name, source in get_lowered_problem(model).sources.mode_sources.items():
                indices = modes.setdefault(name, np.zeros((len(self.population), len(self.t)), np.int32))
                paths = iterate_mode_paths(name, source, self.job.options, rows.tolist(), self.job.times[-1])
                for row, path in zip(rows, paths, strict=True):
                    indices[row] = path(self.t)
        return {name: self._reshape_members(indices, -1) for name, indices in modes.items()}

    @property
    def reduced(self) -> Mapping[str, np.ndarray]:
        """The reductions by name: "final", and those that `reduce` requested."""
        reductions = _ReductionMapping(final=self.final)
        for key, array in self.results.arrays.items():
            if key not in _TRAJECTORY_KEYS:
                reductions[key] = self._reshape_members(array, *array.shape[1:])
        return reductions

    @property
    def stats(self) -> dict[str, int]:
        """The solver's counters, summed over the members. One evaluation covers up to eight members."""
        return dict(self.results.stats)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, name: str) -> np.ndarray:
        """Return the values of the state, or of the neuron in an algebra, that is called `name`."""
        if not isinstance(name, str):
            raise TypeError("an ensemble is indexed by a state's name; for one member use .x[k] or .member(k)")
        return select_state(self.model, self.x, name, "ensemble")

    def __call__(self, t: ArrayLike, threads: int | None = None) -> np.ndarray:
        """Evaluate the states at other times. Each call integrates all members again, with the same steps.

        Parameters
        ----------
        t : float or array_like
            Times within the integration interval.
        threads : int, optional
            The number of threads, by default one for each core.

        Returns
        -------
        ndarray
            The states, of shape `self.shape + np.shape(t) + model.shape`.
        """
        unique_times, inverse = np.unique(np.asarray(t, float), return_inverse=True)
        options, reductions = self.job.options, replace(self.job.reductions, reduce=())
        times = Options.from_arguments(self.model.shape, options.t_end, options.t0, unique_times).times
        _require_stored_histories(self.population)
        job = replace(self.job, options=replace(options, times=times), reductions=reductions)
        x = job.configure_for(self.population).run_members(self.population, resolve_thread_count(threads)).arrays["x"]
        return self._reshape_members(x[:, inverse.ravel()], *np.shape(t), *self.model.shape)

    def member(self, index: MemberIndex, **options: Unpack[MemberOptions]) -> Solution:
        """Integrate one member again with `simulate`.

        Parameters
        ----------
        index : int or tuple of int
            The member's index, with one integer for each entry of `shape`.
        **options
            Arguments of `simulate` that replace the ensemble's: `t_end`, `start`, `t0`, `times`, `dense`, `rtol`,
            `atol`, `max_step`, `method`, `seed`, `step`, `path_rtol` and `progress`.

        Returns
        -------
        Solution
            The member's complete trajectory.
        """
        member, shared, shape = self.population[[self._flatten_index(index)]], self.job.options, self.model.shape
        _require_stored_histories(member)
        history = next(iter(member.functions.values()), member.histories.reshape(shape))
        starts = () if member.starts is None else zip(self.names, member.starts[0], strict=True)
        arguments: dict[str, Any] = {
            "t_end": shared.t_end,
            "start": {name: value for name, value in starts if not np.isnan(value)} or None,
            "t0": shared.t0,
            "rtol": shared.rtol,
            "atol": shared.reshape_atol(shape),
            "max_step": shared.max_step,
            "method": shared.method,
            "seed": shared.seed,
            "step": None if "path_rtol" in options else shared.step,
            "member": int(member.get_indices()[0]),
            **options,
        }
        return simulate(self.model.with_params(**member.get_member_params(0)), history=history, **arguments)

    def message(self, index: MemberIndex) -> str:
        """Describe why one member's integration ended.

        Parameters
        ----------
        index : int or tuple of int
            The member's index, with one integer for each entry of `shape`.

        Returns
        -------
        str
            "done", or the message of the `SolverError` that `simulate` would raise.
        """
        row = self._flatten_index(index)
        status, end_time, cause = (self.results.arrays[key][row] for key in ("status", "end_times", "causes"))
        return "done" if status == Status.DONE else str(create_solver_error(status, end_time, cause))

    def plot(
        self, path: FilePath | None = None, *, states: StateNames | None = None, title: str | None = None
    ) -> Figure:
        """Draw the members' trajectories, or their states if there is only one output time.

        Random paths with equal parameters are drawn as by `moments.plot`.

        Parameters
        ----------
        path : str or path-like, optional
            The file to write (.png, .pdf, .svg, ...). Without it, `plt.show()` or a notebook displays the figure.
        states : str or sequence of str, optional
            The states to draw. The default is the first six, or for one output time the first two.
        title : str, optional
            Text above the figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from neurodyn.simulation.figures.ensemble import MAX_PANELS, plot_snapshot, plot_trajectories

        if self.results.moments or (
            self.seed is not None and not self.params and min(len(self), len(self.t)) > 1 and self.ok.all()
        ):
            return self.moments.plot(path, states=states, title=title)
        columns, x = select_columns(self.model, states, None)[0], self.results.arrays["x"][:, : len(self.t)]
        if len(self.t) == 1:
            snapshot = [(self.names[column], x[:, 0, column]) for column in columns[:2]]
            return plot_snapshot(self.t[0], snapshot, self.params, path, title)
        columns = columns[:MAX_PANELS] if states is None else columns
        series = [(self.names[column], x[..., column]) for column in columns]
        return plot_trajectories(self.t, series, self.ok.ravel(), path, title)

    def to_table(self) -> CsvTable:
        """Return the header and one row for each member: parameters, status, end time and reductions except peaks."""
        return build_table(self)

    def to_xarray(self) -> Dataset:
        """Return an `xarray.Dataset` of `x`, the statuses and the reductions.

        States lie along one labeled axis, also in an algebra.
        """
        return build_dataset(self)

    def to_content(self) -> Content:
        return parts_to_content(self.job, self.population, self.results, self.grid_axes)

    @classmethod
    def from_content(cls, content: Content) -> Self:
        return cls(*parts_from_content(content))

    def __repr__(self) -> str:
        failure_count = np.count_nonzero(self.status) or "none"
        size = " x ".join(f"{length:,}" for length in self.shape)
        summary = f"{size} members to t = {self.job.times[-1]:g}, {failure_count} stopped early"
        summary += "" if self.path_error is None else f"; step {self.step:g}, path error {self.path_error:.2g}"
        return f"<{type(self).__name__}: {summary}>"

    def _reshape_members(self, array: np.ndarray, *trailing_shape: int) -> np.ndarray:
        return array.reshape(*self.shape, *trailing_shape)

    def _flatten_index(self, index: Any) -> int:
        indices = np.atleast_1d(index)
        if indices.shape != (len(self.shape),) or indices.dtype.kind not in "iu":
            raise ModelError(f"a member's index must be {format_count(len(self.shape), 'integer')}, not {index!r:.60}")
        if ((indices >= self.shape) | (indices < np.negative(self.shape))).any():
            raise ModelError(f"there is no member {index}: the members have shape {self.shape}")
        return int(np.ravel_multi_index(tuple(indices), self.shape, mode="wrap"))


class _ReductionMapping(dict[str, np.ndarray]):
    def __missing__(self, key: str) -> np.ndarray:
        if key == "moments":
            raise KeyError("the moments belong to no single member; they are the attribute `moments` of the result")
        kind = "peaks" if key in ("peak_times", "peak_count") else key
        hint = f"; ask for it with reduce=[{kind!r}]" if kind in REDUCTION_KINDS else format_suggestion(str(key), self)
        raise KeyError(f"{key!r} was not kept{hint}")


def _require_stored_histories(population: Population) -> None:
    if any(function is None for function in population.functions.values()):
        raise ModelError("the history was a Python function, which a file does not keep, so it cannot run again")
