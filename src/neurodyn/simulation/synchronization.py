"""The result of `synchronize`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from neurodyn.engine.recording import RecordedSignal, evaluate_right_limits
from neurodyn.errors import ModelError
from neurodyn.formats.result import Content, CsvTable, Figure, FilePath, Result
from neurodyn.model.drive_response import DriveResponse
from neurodyn.model.orders import VariableOrder
from neurodyn.plots.style import AxesInput
from neurodyn.simulation.mode_paths import ModePath
from neurodyn.simulation.solution import Solution
from neurodyn.simulation.states import StateNames, select_columns
from neurodyn.validation import require_choice, require_positive

type PanelKind = Literal["states", "error", "norm", "control", "events", "gains", "modes"]

_PANEL_KINDS = get_args(PanelKind.__value__)


@dataclass(frozen=True, eq=False, repr=False)
class Synchronization(Result):
    """The trajectories of a drive and its response.

    Attributes
    ----------
    solution : Solution
        The solution of the joint `DriveResponse` model, from which all other attributes are derived.
    """

    solution: Solution

    archive_kind = "solution"

    @property
    def model(self) -> DriveResponse:
        """The joint model."""
        assert isinstance(self.solution.model, DriveResponse)
        return self.solution.model

    @property
    def t(self) -> np.ndarray:
        """The output times."""
        return self.solution.t

    @property
    def stats(self) -> dict[str, int]:
        """The solver's counters."""
        return self.solution.stats

    @property
    def path_error(self) -> float | None:
        """Under noise, the relative error that trial paths had at the chosen step; None without trial runs."""
        return self.solution.path_error

    @property
    def modes(self) -> dict[str, ModePath]:
        """The path of each Markov chain and of each schedule of modes, by name. Drive and response share them."""
        return self.solution.modes

    @property
    def drive(self) -> Solution:
        """The trajectory of the drive."""
        return self._extract_copy(0)

    @property
    def response(self) -> Solution:
        """The trajectory of the response."""
        return self._extract_copy(1)

    @property
    def error(self) -> np.ndarray:
        """The difference response - scale drive(t - lag) at each time."""
        return self._compute_error(self.t, self.solution.x).reshape(len(self.t), *self.model.network.shape)

    @property
    def norm(self) -> np.ndarray:
        """The maximum norm of the error at each time."""
        return self._compute_error_norm(self.t, self.solution.x)

    @property
    def control(self) -> np.ndarray:
        """The control u at each time, shaped like `error`. While a term slides, it is the equivalent control."""
        return self._get_signal().values.reshape(len(self.t), *self.model.network.shape)

    @property
    def control_energy(self) -> float:
        """The integral of the squared Euclidean norm of u over the run."""
        return self._get_signal().energy

    @property
    def control_peak(self) -> float:
        """The largest magnitude of a component of u, also between the output times."""
        return self._get_signal().peak

    @property
    def event_times(self) -> tuple[np.ndarray, ...]:
        """For each trigger of the controller, the times of its updates after t0."""
        return self.solution.event_times[self._get_event_range(1).stop :]

    @property
    def update_count(self) -> int:
        """The number of updates after t0, summed over the triggers."""
        return sum(map(len, self.event_times))

    @property
    def min_interval(self) -> float:
        """The least time from t0 or an update of a trigger to its next update; infinity without any."""
        t0 = self.solution.settings["t0"]
        return float(min((np.diff(t, prepend=t0).min(initial=math.inf) for t in self.event_times), default=math.inf))

    @property
    def gains(self) -> dict[str, np.ndarray]:
        """The controller's states by name, each of shape (time, neuron). `AdaptiveControl` has "gain" and "sign"."""
        return {
            key: np.column_stack([self.solution[f"{key}_{owner}"] for owner in gain.owners])
            for key, gain in self.model.gains.items()
        }

    def at(self, times: ArrayLike) -> Synchronization:
        """Resample the result from its dense output.

        Parameters
        ----------
        times : float or array_like
            Output times within the integration interval.

        Returns
        -------
        Synchronization
        """
        t = np.atleast_1d(np.asarray(times, float))
        x, signal = self.solution(t), self.solution.signal
        return Synchronization(replace(self.solution, t=t, x=x, signal=signal and signal.resample_values(t)))

    def last_crossing(self, threshold: float = 1e-3) -> float:
        """Return the time after which the error's norm stays at or below a threshold.

        The time is located on the dense output if that was kept, and otherwise interpolated between the output times.

        Parameters
        ----------
        threshold : float
            A positive bound on `norm`.

        Returns
        -------
        float
            The time, or infinity if the final norm exceeds `threshold`.
        """
        threshold, dense = require_positive(threshold, "threshold"), self.solution.dense
        t, norm = self.t, self.norm
        if dense is not None:
            t = np.append(np.linspace(dense.starts[:-1], dense.starts[1:], 16, endpoint=False).T, dense.starts[-1])
            blocks = np.array_split(t, 1 + len(t) * self.model.size // 1_000_000)
            norm = np.concatenate([self._compute_error_norm(block, dense(block)) for block in blocks])
        indices_above = np.flatnonzero(norm > threshold)
        if not len(indices_above):
            return float(t[0])
        k = indices_above[-1]
        if k == len(t) - 1:
            return math.inf
        if dense is None:
            return float(np.interp(threshold, norm[[k + 1, k]], t[[k + 1, k]]))
        lower, upper = t[k : k + 2]
        for _ in range(50):
            midpoint = np.array([(lower + upper) / 2])
            is_above = self._compute_error_norm(midpoint, dense(midpoint))[0] > threshold
            lower, upper = (midpoint[0], upper) if is_above else (lower, midpoint[0])
        return float(upper)

    def plot(
        self,
        path: FilePath | None = None,
        *,
        kind: PanelKind | Sequence[PanelKind] | None = None,
        states: StateNames | None = None,
        threshold: float | None = None,
        title: str | None = None,
        axes: AxesInput | None = None,
    ) -> Figure:
        """Draw the states, the error, the control, its updates and the gains, each in a panel.

        Parameters
        ----------
        path : str or path-like, optional
            The file to write (.png, .pdf, .svg, ...). Without it, `plt.show()` or a notebook displays the figure.
        kind : {"states", "error", "norm", "control", "events", "gains", "modes"} or sequence of those, optional
            The panels. "error" is each component on a linear axis, and "norm" their maximum on a logarithmic one. The
            default is all that the run has, with "norm" only if `threshold` is set, and "events" only for a trigger.
        states : str or sequence of str, optional
            The states, or the neurons in an algebra, that are drawn. The default is all.
        threshold : float, optional
            A level whose last crossing by the norm is marked.
        title : str, optional
            Text above the figure.
        axes : matplotlib.axes.Axes or sequence of those, optional
            Existing axes to draw into, one for each panel, instead of a new figure.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from neurodyn.plots.sampling import Trajectory, sample_curves
        from neurodyn.simulation.figures.synchronization import SynchronizationCurves, plot_synchronization

        model, joint, signal, size = self.model, self.solution, self.solution.signal, self.model.network.size
        kinds, is_discrete = self._select_panels(kind, threshold), isinstance(model.order, VariableOrder)
        t, x = sample_curves(Trajectory(joint.t, joint.x, joint.dense, is_discrete), range(model.size))
        owners = list(model.law.trigger_conditions)
        labels = owners if len(owners) == len(self.event_times) else range(1, len(self.event_times) + 1)
        curves = SynchronizationCurves(
            drive=x[:, :size],
            response=x[:, size : 2 * size],
            error=Trajectory(t, self._compute_error(t, x), None, is_discrete),
            control=Trajectory(joint.t, signal.values, signal.dense, is_discrete) if signal else None,
            gains={
                key: {owner: x[:, model.state_indices[f"{key}_{owner}"]] for owner in gain.owners}
                for key, gain in model.gains.items()
            },
            event_times=dict(zip(map(str, labels), self.event_times, strict=True)),
            modes=self.modes,
            names=model.network.names,
            columns=select_columns(model.network, states, None)[0],
            t0=joint.settings["t0"],
            rtol=joint.settings["rtol"],
            crossing=None if threshold is None else (threshold, self.last_crossing(threshold)),
        )
        return plot_synchronization(curves, kinds, path, title, axes)

    def to_table(self) -> CsvTable:
        """Return the header and one row for each time: t, the drive, the response, the controller's states and u."""
        header, rows = self.solution.to_table()
        if (signal := self.solution.signal) is None:
            return header, rows
        return [*header, *(f"u_{state}" for state in self.model.network.names)], np.column_stack(
            [np.asarray(rows), signal.values]
        )

    def to_content(self) -> Content:
        return self.solution.to_content()

    @classmethod
    def from_content(cls, content: Content) -> Self:
        return cls(Solution.from_content(content))

    def _select_panels(self, kind: str | Sequence[str] | None, threshold: float | None) -> list[str]:
        contents: dict[str, object] = {
            "control": self.solution.signal,
            "events": self.event_times,
            "gains": self.model.gains,
            "modes": self.modes,
        }
        if kind is None:
            law = self.model.law
            contents.update(norm=threshold is not None, events=law.trigger_conditions or law.events)
            return [name for name in _PANEL_KINDS if contents.get(name, True)]
        kinds = list(kind) if isinstance(kind, list | tuple) and kind else [kind]
        for name in kinds:
            if not contents.get(require_choice(name, "plot: kind", _PANEL_KINDS), True):
                raise ModelError(f"plot: this run has no {name}")
        return list(map(str, kinds))

    def _get_signal(self) -> RecordedSignal:
        if self.solution.signal is None and self.model.controller is not None:
            raise ModelError("this result was saved without its control; run it again")
        return self.solution.signal or RecordedSignal(np.zeros((len(self.t), self.model.network.size)), 0.0, 0.0, None)

    def _get_event_range(self, index: int) -> slice:
        """Return the triggers of the drive (`index` 0) or of the response (`index` 1) among those of `solution`."""
        model = self.model
        drive_count = 0 if model.hold else len(model.network.events)
        response_count = len((model.response_model or model.network).events)
        return slice(drive_count, drive_count + response_count) if index else slice(0, drive_count)

    def _compute_reference(self, t: np.ndarray, x: np.ndarray) -> np.ndarray:
        """Return scale drive(t - lag) at the times `t`, at which the joint state is `x`."""
        dense, history = self.solution.dense, self.solution.history
        if dense and history:
            lagged = t - self.model.get_lag()
            is_history = (lagged < dense.starts[0] - 16 * np.spacing(np.abs(t)))[:, None]
            x = np.where(is_history, history(np.minimum(lagged, dense.starts[0])), evaluate_right_limits(dense, lagged))
        return self.model.get_scales() * x[:, : self.model.network.size]

    def _compute_error(self, t: np.ndarray, x: np.ndarray) -> np.ndarray:
        size = self.model.network.size
        return x[:, size : 2 * size] - self._compute_reference(t, x)

    def _compute_error_norm(self, t: np.ndarray, x: np.ndarray) -> np.ndarray:
        return np.abs(self._compute_error(t, x)).max(axis=1)

    def _extract_copy(self, index: int) -> Solution:
        """Return the solution of the drive (`index` 0) or of the response (`index` 1)."""
        joint, network = self.solution, (self.model.response_model if index else None) or self.model.network
        columns = slice(index * network.size, (index + 1) * network.size)
        dense = joint.dense and replace(joint.dense, coefficients=joint.dense.coefficients[..., columns])
        settings = {key: value for key, value in joint.settings.items() if key not in ("history", "start", "atol")}
        x, event_times = self.model.split_state(joint.x)[index], joint.event_times[self._get_event_range(index)]
        return Solution(joint.t, x, network, settings, joint.stats, dense, joint.notes, event_times, modes=joint.modes)

    def __repr__(self) -> str:
        final_error = f", final error {self.norm[-1]:.3g} at t = {self.t[-1]:g}" if len(self.t) else ""
        return f"<Synchronization of {self.model.law.network.n} neurons{final_error}>"
