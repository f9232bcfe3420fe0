"""The reductions of an ensemble: their options, and the observer that computes them for a batch."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from neurodyn.engine.grid import count_steps
from neurodyn.engine.options import Options
from neurodyn.engine.reduction_state import DERIVATIVE_SAMPLE_COUNT, ReductionState
from neurodyn.engine.state import POLYNOMIAL_LENGTH, StepObserver
from neurodyn.errors import ModelError
from neurodyn.model.base import Model
from neurodyn.model.drive_response import DriveResponse
from neurodyn.model.orders import VariableOrder
from neurodyn.model.randomness import reject_noise
from neurodyn.native.loader import load_function
from neurodyn.simulation.ensemble.periods import compute_rest_tolerance, detect_periods
from neurodyn.validation import require_choice, require_finite, require_integer, require_positive

REDUCTION_KINDS = ("final", "min", "max", "mean", "peaks", "sync_time", "period", "exponents", "moments")


@dataclass(frozen=True)
class Reductions:
    """The options of `nd.ensemble` with these names. If `states` is None, all are reduced, in the model's shape."""

    reduce: tuple[str, ...]
    states: tuple[str, ...] | None
    transient: float
    keep: int
    threshold: float

    @classmethod
    def from_arguments(
        cls,
        model: Model,
        options: Options,
        reduce: str | Iterable[str] | None,
        states: str | Iterable[str] | None,
        transient: float,
        keep: int,
        threshold: float,
    ) -> Self:
        """Validate the arguments of `nd.ensemble` for `model` and the horizon of `options`."""
        names = _parse_names(() if reduce is None else reduce, "reduce")
        requested_kinds = {require_choice(name, "reduce", REDUCTION_KINDS) for name in names}
        if "sync_time" in requested_kinds and not isinstance(model, DriveResponse):
            raise ModelError("reduce: 'sync_time' needs a drive and a response: nd.DriveResponse(network, controller)")
        if "sync_time" in requested_kinds and isinstance(model, DriveResponse) and model.lag:
            raise ModelError("reduce: 'sync_time' is not available with lag; use last_crossing of each run")
        if unsupported_kinds := requested_kinds & {"peaks", "period"}:
            reject_noise(
                model, f"its paths have local maxima everywhere, so reduce={min(unsupported_kinds)!r} is undefined"
            )
        if states is not None:
            states = tuple(dict.fromkeys(_parse_names(states, "states")))
            if not states:
                raise ModelError("states is empty; omit it to reduce every state")
            for state in states:
                model.get_state_index(state, "states")
        span = options.t_end - options.t0
        if not 0 <= require_finite(transient, "transient") <= span:
            raise ModelError(f"transient must be from 0 to the length of the run, {span:g}, not {transient:g}")
        kinds = tuple(kind for kind in REDUCTION_KINDS[1:] if kind in requested_kinds)  # "final" is always stored
        return cls(
            kinds, states, float(transient), require_integer(keep, "keep"), require_positive(threshold, "threshold")
        )

    @property
    def needs_peaks(self) -> bool:
        return "peaks" in self.reduce or "period" in self.reduce

    def get_state_indices(self, model: Model) -> np.ndarray:
        """The indices of the states of `model` that the observer must reduce."""
        if set(self.reduce) <= {"sync_time", "exponents", "moments"}:
            return np.zeros(0, np.int64)
        return np.array([model.state_indices[state] for state in self.states or model.names], np.int64)

    def count_values(self, model: Model) -> int:
        """The number of values that are stored for one member of `model`."""
        return len(self.get_state_indices(model)) * (len(self.reduce) + 2 * self.keep * self.needs_peaks)


def _parse_names(argument: str | Iterable[str], argument_name: str) -> list[str]:
    names = list(argument) if np.iterable(argument) and not isinstance(argument, str) else [argument]
    if not all(isinstance(name, str) for name in names):
        raise ModelError(f"{argument_name} must be a name or a list of names, not {argument!r:.60}")
    return [str(name) for name in names]


class ReductionObserver:
    """Computes `reductions` for a batch of `member_count` members of `model`, with the varied `params`."""

    def __init__(
        self,
        reductions: Reductions,
        model: Model,
        options: Options,
        member_count: int,
        params: Mapping[str, np.ndarray],
    ) -> None:
        scales = np.zeros((member_count, 0))
        if isinstance(model, DriveResponse) and "sync_time" in reductions.reduce:
            scales = model.compute_member_scales(params, (member_count,))
        state_indices = reductions.get_state_indices(model)
        self._kinds, self._shape = reductions.reduce, (len(reductions.states),) if reductions.states else model.shape
        shape, peak_capacity = (member_count, len(state_indices)), reductions.keep * reductions.needs_peaks
        self._state = ReductionState(
            state_count=len(state_indices),
            state_indices=state_indices,
            start_time=min(options.t0 + reductions.transient, options.t_end),
            rtol=options.rtol,
            atol=np.tile(np.broadcast_to(options.atol, model.size)[state_indices], (member_count, 1)),
            polynomial=np.zeros(POLYNOMIAL_LENGTH),
            derivative=np.zeros(POLYNOMIAL_LENGTH),
            derivative_samples=np.zeros(DERIVATIVE_SAMPLE_COUNT),
            piece_ends=np.zeros(DERIVATIVE_SAMPLE_COUNT + 2),
            **{name: np.zeros(shape) for name in ("minima", "maxima", "integrals")},
            peak_capacity=peak_capacity,
            **{name: np.zeros((member_count, peak_capacity, len(state_indices))) for name in ("peaks", "peak_times")},
            peak_counts=np.zeros(shape, np.int64),
            **{
                name: np.zeros(shape if peak_capacity else 0)
                for name in ("directions", "extreme_values", "extreme_times")
            },
            error_count=scales.shape[1],
            scales=np.ascontiguousarray(scales, float),
            threshold=reductions.threshold,
            last_exceedance_times=np.zeros(member_count),
            sync_times=np.zeros(member_count),
        )
        self._mean_divisor, self._entry_point = options.t_end - self._state.start_time, "observe_step"
        self._module = "noise.observers" if options.step else "reductions"
        if isinstance(grid := model.order, VariableOrder):
            step_count = count_steps(grid, options.t0, options.t_end)
            first_step = min(math.ceil(reductions.transient / grid.h - 1e-9), step_count)
            self._state.start_time = options.t0 + (first_step - 0.5) * grid.h
            self._mean_divisor, self._entry_point = step_count - first_step + 1, "observe_grid_point"

    def create_step_observer(self) -> StepObserver:
        """The `observer` argument of `run_batch`; it is valid while this object is alive."""
        callback = load_function("neurodyn.engine.compiled." + self._module, self._entry_point)
        return StepObserver(callback=callback.address, data=self._state.address)

    def collect_arrays(self, ok: np.ndarray) -> dict[str, np.ndarray]:
        """The results by name. A member for which `ok` is False has NaN, and no peaks."""
        state, kinds = self._state, self._kinds
        mean = state.integrals / self._mean_divisor if self._mean_divisor else state.maxima
        statistics = {"min": state.minima, "max": state.maxima, "mean": np.clip(mean, state.minima, state.maxima)}
        arrays = {kind: np.where(ok[:, None], statistics[kind], np.nan) for kind in kinds if kind in statistics}
        if state.peak_capacity:
            counts, capacity = state.peak_counts * ok[:, None], state.peak_capacity
            peak_numbers = np.maximum(counts - capacity, 0)[:, None] + np.arange(capacity)[:, None]
            for name, ring in (("peaks", state.peaks), ("peak_times", state.peak_times)):
                ordered = np.take_along_axis(ring, peak_numbers % capacity, axis=1)
                arrays[name] = np.where(peak_numbers < counts[:, None], ordered, np.nan)
            arrays["peak_count"] = counts
        if "period" in kinds:
            tolerance = compute_rest_tolerance(state.minima, state.maxima, state.rtol, state.atol)
            periods = detect_periods(arrays["peaks"].swapaxes(1, 2), state.maxima - state.minima, tolerance)
            arrays["period"] = np.where(ok[:, None], periods, -1)
        if "peaks" not in kinds:
            arrays = {name: array for name, array in arrays.items() if not name.startswith("peak")}
        arrays = {name: array.reshape(*array.shape[:-1], *self._shape) for name, array in arrays.items()}
        if "sync_time" in kinds:
            arrays["sync_time"] = np.where(ok, state.sync_times, np.nan)
        return arrays
