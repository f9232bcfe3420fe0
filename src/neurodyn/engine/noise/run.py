"""Running the members of a problem with noise at a given step size."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from neurodyn import limits
from neurodyn.engine.batch import Members, Outcome, bound_varying_delays, collect_outcome, set_members
from neurodyn.engine.buffers import allocate_output
from neurodyn.engine.host_loop import run_host_loop
from neurodyn.engine.noise.state import BLOCK_LENGTH, MAX_CELLS, MODE_COEFFICIENT_COUNT, NoiseState
from neurodyn.engine.noise.workspace import COMPILED_PACKAGE, NoiseWorkspace
from neurodyn.engine.options import Options
from neurodyn.engine.recording import Recording
from neurodyn.engine.signal_entries import set_signal_states
from neurodyn.engine.state import StepObserver
from neurodyn.engine.status import NEEDS_HISTORY
from neurodyn.errors import ModelError
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.model.history import extend_history_start
from neurodyn.native.loader import load_function
from neurodyn.native.struct import allocate_aligned
from neurodyn.numerics.exponential_sums import compute_caputo_modes
from neurodyn.numerics.floating_point import EPSILON
from neurodyn.numerics.piecewise_polynomials import PiecewisePolynomial
from neurodyn.progress import ProgressCallback, rescale_progress

_MEMORY_TOLERANCE = 1e-6  # of the Caputo kernel, at lags from _MIN_MEMORY_LAG steps on
_MIN_MEMORY_LAG = 2.0**-8
_MAX_REUSED_SIZE = 2_000_000  # floats in the buffers of a workspace that is kept for the next run


def run_noisy(
    problem: LoweredProblem,
    options: Options,
    members: Members,
    lane_count: int,
    progress: ProgressCallback | None,
    observer: StepObserver,
    recording: Recording | None = None,
    outputs_auxiliary_states: bool = False,
) -> Outcome:
    """Integrate `members` of `problem` with `options.step`; see `run_batch`."""
    assert problem.noise and options.step and options.seed is not None
    if options.dense and options.times is not None:  # the dense output joins all steps, which do not depend on times
        arguments = members, lane_count, rescale_progress(progress, 0.0, 0.5), observer
        dense = run_noisy(problem, replace(options, times=None), *arguments, recording).dense
        arguments = members, lane_count, rescale_progress(progress, 0.5, 0.5), observer
        return replace(run_noisy(problem, replace(options, dense=False), *arguments), dense=dense)
    idle_workspaces = problem.workspaces.setdefault(("noise", lane_count), [])
    try:
        workspace: NoiseWorkspace | None = idle_workspaces.pop()
    except IndexError:
        workspace = None
    if workspace is None or workspace.state.step != options.step:
        workspace = NoiseWorkspace(problem, problem.noise, lane_count, options.step)
    solver, state = workspace.solver, workspace.state
    solver.observer.copy_scalars(observer)
    solver.recorder.set_fields(is_full=0, firing_capacity=0, firing_count=0, record_step=0, step_count=0)
    workspace.recording = recording
    solver.problem.model_state_count = problem.state_count if outputs_auxiliary_states else problem.model_state_count
    _prepare_run(workspace, problem, options, members)
    max_delay = max(
        _find_max_constant_delay(problem, members), bound_varying_delays(problem, members, options.t0, options.t_end)
    )
    history_start = options.t0 - problem.max_constant_delay
    while True:
        if problem.has_delays:
            _allocate_history(state, problem, members, history_start, max_delay)
        allocate_output(solver.io, options, solver.problem.model_state_count)
        state.set_fields(running_count=0, plain_step_count=0)
        state.scheme.squared_corrections[:] = 0
        run_host_loop(workspace, partial(_advance_paths, state), _reject_request, progress)
        missing_times = solver.io.causes[solver.io.statuses == NEEDS_HISTORY]
        if not len(missing_times) or not callable(members.histories):
            break
        history_start = extend_history_start(members.histories, missing_times.min(), options.t0)
    outcome = _collect_outcome(workspace, problem, options)
    outcome.history_start = history_start
    if 2 * state.tree.increments.size + (state.history.mask + 1) * solver.problem.array_size <= _MAX_REUSED_SIZE:
        solver.io.set_fields(**dict.fromkeys(("output", "initial_states", "constant_histories"), np.zeros(0)))
        workspace.recording = None
        idle_workspaces.append(workspace)
    return outcome


def _advance_paths(state: NoiseState) -> int:
    recorder = state.solver.recorder
    if recorder.record_step:  # in place of the one that samples a step's polynomial
        recorder.record_step = load_function(COMPILED_PACKAGE + "observers", "record_point").address
    return load_function(COMPILED_PACKAGE + "driver", "advance_paths")(state)


def _reject_request(request: int) -> None:
    raise AssertionError(f"unknown request {request}")


def _prepare_run(workspace: NoiseWorkspace, problem: LoweredProblem, options: Options, members: Members) -> None:
    solver, state, step = workspace.solver, workspace.state, workspace.state.step
    cell_count = _count_cells(options.t0, options.t_end, step)
    time_tolerance = max(16 * EPSILON * max(abs(options.t0), abs(options.t_end)), 1e-12 * step)
    if cell_count > MAX_CELLS or step < max(1e3 * time_tolerance, 1e-200):
        raise ModelError(f"step = {step:g} is too small for the times from {options.t0:g} to {options.t_end:g}")
    if (
        options.times is None
        and not problem.conditions
        and cell_count * problem.model_state_count > limits.MAX_OUTPUT_VALUES
    ):
        raise ModelError(
            f"the {cell_count:,} steps of size {step:g} would exceed the limit of {limits.MAX_OUTPUT_VALUES:,} "
            "numbers; give `times` to store fewer, and leave `dense` off"
        )
    solver.options.set_fields(t0=options.t0, t_end=options.t_end)
    for lane in workspace.lanes:
        lane.time_tolerance = time_tolerance
    set_members(solver, members)
    indices = np.arange(len(members.initial)) if members.indices is None else members.indices
    solver.io.set_fields(seed=options.seed, member_indices=np.ascontiguousarray(indices, np.int64))
    times, action_indices = problem.compute_event_schedule(options.t0, options.t_end)
    solver.events.schedule.set_fields(count=len(times), times=times, action_indices=action_indices)
    set_signal_states(solver, problem, options)
    has_signal = workspace.recording is not None and len(problem.signal_slots) > 0
    state.history.mask = -1
    state.stops_at_every_cell = bool(
        options.times is None or has_signal or problem.conditions or solver.observer.callback
    )

    tree = state.tree
    level_count = max(cell_count.bit_length(), -tree.leaf_level, BLOCK_LENGTH.bit_length()) + 1
    _check_buffer_size(2 * level_count * BLOCK_LENGTH * tree.size, "the Brownian paths")
    tree.set_fields(
        seed=options.seed,
        level_count=level_count,
        root_lengths=np.sqrt(step * 2.0 ** np.arange(level_count)),
        **{name: allocate_aligned(level_count, BLOCK_LENGTH, tree.size) for name in ("increments", "areas")},
    )
    if problem.is_fractional:
        _allocate_memory(state, problem, cell_count)


def _count_cells(t0: float, t_end: float, step: float) -> int:
    return math.ceil(min((t_end - t0) / step, 1e18)) + 1


def _check_buffer_size(size: float, label: str) -> None:
    if size > limits.MAX_OUTPUT_VALUES:
        raise ModelError(
            f"{label} would need {size:.3g} numbers, and the limit is {limits.MAX_OUTPUT_VALUES:,}; give a larger step"
        )


def _find_max_constant_delay(problem: LoweredProblem, members: Members) -> float:
    """The longest constant delay of any of the `members`, or infinity if one is a formula in their parameters."""
    slots, columns = (
        problem.constant_delay_slots,
        dict(zip(problem.parameter_slots.values(), members.varied.T, strict=True)),
    )
    computed = [operation.outputs for operation in problem.programs.setup]
    if computed and np.isin(slots, np.concatenate(computed)).any():
        return math.inf
    return max([problem.max_constant_delay, *(column.max() for slot, column in columns.items() if slot in slots)])


def _allocate_history(
    state: NoiseState, problem: LoweredProblem, members: Members, start: float, max_delay: float
) -> None:
    """Give `state` a ring buffer for delays up to `max_delay`, and any shared history from the time `start` on."""
    options, size, history = state.solver.options, state.solver.problem.array_size, members.histories
    initial_count = _count_cells(start, options.t0, state.step) if callable(history) else 1
    row_count = min(max_delay / state.step, initial_count + _count_cells(options.t0, options.t_end, state.step))
    capacity = 1 << int(max(row_count, initial_count) + 3).bit_length()
    _check_buffer_size(capacity * size, "the history of the delayed states")
    state.history.set_fields(
        mask=capacity - 1,
        rows=allocate_aligned(capacity, size),
        first_row=-initial_count,
        is_constant=not callable(history),
    )
    if callable(history):
        times = np.maximum(options.t0 + state.step * np.arange(-initial_count, 1), start)
        rows = state.history.initial_rows = np.ascontiguousarray(history(times))
        auxiliary = slice(problem.model_state_count, None)  # their values at t0 depend on the start of their history
        members.initial[:, auxiliary] = rows[-1, auxiliary]


def _allocate_memory(state: NoiseState, problem: LoweredProblem, cell_count: int) -> None:
    orders, order_indices = np.unique(problem.orders, return_inverse=True)
    rates, weights = compute_caputo_modes(
        orders, _MIN_MEMORY_LAG * state.step, cell_count * state.step, _MEMORY_TOLERANCE
    )
    data, count = state.solver.problem, len(rates)
    state.solver.memory.set_fields(
        mode_capacity=count,
        decay_rates=rates,
        weights=np.ascontiguousarray(weights),
        modes=allocate_aligned(data.state_count * data.lane_count, count),
        base_values=allocate_aligned(data.array_size),
    )
    names = ("update_weights", "prepare_step", "accept_step")
    state.memory.set_fields(
        **{name: load_function(COMPILED_PACKAGE + "memory", name).address for name in names},
        orders=problem.orders,
        inverse_gammas=np.array([1 / math.gamma(order + 1) for order in orders])[order_indices],
        order_indices=order_indices,
        coefficients=allocate_aligned(data.lane_count, MODE_COEFFICIENT_COUNT, count),
        **{name: allocate_aligned(data.array_size) for name in ("history_weights", "history_terms")},
    )


def _collect_outcome(workspace: NoiseWorkspace, problem: LoweredProblem, options: Options) -> Outcome:
    outcome, state, lane_count = collect_outcome(workspace, 0), workspace.state, len(workspace.lanes)
    outcome.stats["steps"] += state.plain_step_count
    sums = state.scheme.squared_corrections[: problem.model_state_count * lane_count].reshape(-1, lane_count)
    outcome.drift_corrections = np.sqrt(sums.sum(axis=1) / max(outcome.stats["steps"], 1))
    if options.times is not None:
        outcome.t = options.times  # not clipped to the horizon
    elif options.dense:
        t, x, steps = outcome.t, outcome.x[0], np.flatnonzero(np.diff(outcome.t))
        starts, ends = np.append(steps, -1), np.append(steps + 1, -1)  # a constant last segment holds the final state
        coefficients = 0.5 * np.stack([x[ends] + x[starts], x[ends] - x[starts]], axis=1)
        outcome.dense = PiecewisePolynomial(t[starts], np.append(2 / (t[steps + 1] - t[steps]), 0.0), coefficients)
    return outcome
