"""The buffers of the default absolute tolerance, and its value for a history; see `engine.compiled.tolerances`."""

import numpy as np

from neurodyn.engine.options import Options
from neurodyn.engine.state import RAY_SAMPLE_COUNT, VECTOR_WIDTH, IntegratorState
from neurodyn.engine.tape import Tapes
from neurodyn.lowering.operations import DelayedOperation, DenseOperation, SparseOperation
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.native.struct import allocate_aligned
from neurodyn.numerics.floating_point import EPSILON

AMPLITUDE_FRACTION = 1e-3  # the default atol is this fraction of rtol times the amplitude
_ZERO_STATE_FRACTION = 1e-30  # of the smallest scale of the model
_AUXILIARY_FRACTION = 1e-4  # of rtol: the relative error to which the taps of a kernel cancel its auxiliary states


def allocate_tolerances(solver: IntegratorState, problem: LoweredProblem, tapes: Tapes) -> None:
    """Fill `solver.tolerances` and allocate `solver.options.atol`."""
    slot_count, offsets = problem.value_count, problem.slot_offsets
    source_states = np.full(slot_count, -1)
    source_states[: problem.state_count] = np.arange(problem.state_count)
    for operation in problem.programs.rhs:
        if isinstance(operation, DelayedOperation):
            source_states[offsets[operation.outputs]] = offsets[operation.states]
    names = (
        "amplitudes",
        "peaks",
        "peak_weights",
        "held_floors",
        "rounding_errors",
        "previous_errors",
        "jacobian_diagonal",
    )
    solver.options.atol = allocate_aligned(solver.problem.array_size)
    solver.tolerances.set_fields(
        **{name: allocate_aligned(solver.problem.array_size) for name in names},
        retentions=allocate_aligned(VECTOR_WIDTH),
        term_perturbation=solver.values[-2:-1],
        undelayed_tape=tapes.undelayed,
        slot_count=slot_count,
        source_states=source_states,
        perturbations=_make_perturbations(slot_count),
        ray_samples=np.empty(problem.state_count * RAY_SAMPLE_COUNT),
        saved_values=np.empty(slot_count),
    )

    # The error of the Caputo kernel is relative to a state's whole past. A kernel's auxiliary states matter only
    # through the model's states, and its fast modes would each take hundreds of steps to decay to the underflow.
    weights = np.where(np.arange(problem.state_count) < problem.model_state_count, 1e-3 * problem.is_fractional, 1.0)
    solver.tolerances.peak_weights[: len(weights) * solver.problem.lane_count] = weights.repeat(
        solver.problem.lane_count
    )


def set_zero_state_floor(solver: IntegratorState, problem: LoweredProblem) -> None:
    """Derive the floor of a state that starts at zero from the current numbers of `problem`."""
    solver.tolerances.zero_state_floor = _ZERO_STATE_FRACTION * estimate_smallest_scale(problem)


def estimate_smallest_scale(problem: LoweredProblem) -> float:
    """The smallest of 1, the model's numbers and their reciprocals. A state in extreme units implies such a number."""
    numbers = [problem.get_current_values()]
    for operation in problem.programs.rhs:
        if isinstance(operation, DenseOperation):
            numbers += [extremum.reduce(operation.source.current_values, 1) for extremum in (np.maximum, np.minimum)]
        elif isinstance(operation, SparseOperation):
            numbers.append(operation.weights)
    magnitudes = np.abs(np.concatenate(numbers))
    magnitudes = magnitudes[(magnitudes > 0) & (magnitudes < np.inf)]
    return min(np.minimum.reduce(magnitudes, initial=1.0), 1 / np.maximum.reduce(magnitudes, initial=1.0))


def _make_perturbations(slot_count: int) -> np.ndarray:
    """A few ulps for each slot, in two rows. They are pseudorandom, so that equal terms do not cancel."""
    pattern = np.sin(np.arange(1.0, 2 * slot_count + 1) ** 2).reshape(2, -1)
    return EPSILON * (np.sign(pattern) + 4 * pattern)


def set_tolerances(solver: IntegratorState, options: Options) -> None:
    """Pass the `atol` of `options` to `solver`. Auxiliary states get its smallest value."""
    lane_count = solver.problem.lane_count
    solver.tolerances.amplitude_factor = AMPLITUDE_FRACTION * options.rtol if options.has_adaptive_atol else 0.0
    if solver.problem.state_count > solver.problem.model_state_count:
        tolerances, perturbations = solver.tolerances, _make_perturbations(solver.tolerances.slot_count)
        is_auxiliary = tolerances.source_states >= solver.problem.model_state_count
        perturbations[:, is_auxiliary] *= max(_AUXILIARY_FRACTION * options.rtol / (4 * EPSILON), 1.0)
        tolerances.perturbations = perturbations
    if not isinstance(options.atol, np.ndarray):
        solver.options.atol.fill(options.atol)
    else:
        solver.options.atol.fill(options.atol.min())
        solver.options.atol[: len(options.atol) * lane_count] = np.repeat(options.atol, lane_count)


def estimate_atol(samples: np.ndarray, rtol: float) -> np.ndarray:
    """The default atol of each column of `samples`. A column of zeros takes the smallest scale of the others."""
    scales = np.abs(np.where(np.isfinite(samples), samples, 0.0)).max(axis=0)
    scales[scales == 0] = scales[scales > 0].min(initial=1.0)
    return np.maximum(AMPLITUDE_FRACTION * max(rtol, 1e-10) * scales, 1e-290)
