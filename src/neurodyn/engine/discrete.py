"""Running the members of a discrete-time problem."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from neurodyn.engine.batch import (
    HistoryFunction,
    Members,
    Outcome,
    bound_varying_delays,
    collect_outcome,
    integrate_with_history,
    set_initial_history,
    set_members,
)
from neurodyn.engine.dense_output import build_step_function
from neurodyn.engine.discrete_state import MAX_DENSE_DISCRETE_STATES, DiscreteWorkspace
from neurodyn.engine.grid import GRID_TOLERANCE, check_on_grid, count_steps, find_nearest_index, get_output_times
from neurodyn.engine.homotopy import approximate_fixed_point
from neurodyn.engine.host_loop import run_host_loop
from neurodyn.engine.layout import allocate_dense_lu
from neurodyn.engine.options import Options, check_output_size
from neurodyn.engine.state import POLYNOMIAL_LENGTH, IntegratorState
from neurodyn.engine.status import NEEDS_FACTORIZATION
from neurodyn.engine.tolerances import estimate_smallest_scale
from neurodyn.engine.workspace import Workspace
from neurodyn.errors import ModelError
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.model.orders import VariableOrder
from neurodyn.native.loader import load_function
from neurodyn.native.struct import allocate_aligned
from neurodyn.numerics.exponential_sums import compute_discrete_modes
from neurodyn.numerics.piecewise_polynomials import PiecewisePolynomial
from neurodyn.progress import ProgressCallback

_MIN_MEMORY_STEPS = 10**7  # the modes are fitted for this many steps, so that a run repeats a shorter one bit for bit


def run_discrete(
    workspace: Workspace,
    problem: LoweredProblem,
    grid: VariableOrder,
    options: Options,
    members: Members,
    progress: ProgressCallback | None,
) -> Outcome:
    """Iterate `members` of `problem` in `workspace`. The horizon and the output times are rounded to `grid`."""
    solver, t0 = workspace.solver, options.t0
    if options.method != "auto":
        raise ModelError("method chooses a continuous-time stepper; in discrete time, give nd.VariableOrder a scheme")
    if options.max_step < grid.h:
        raise ModelError(f"max_step = {options.max_step:g} is below the discrete model's own step, h = {grid.h:g}")
    step_count = count_steps(grid, t0, options.t_end)
    output_count = step_count + 1 if options.dense or options.times is None else len(options.times)
    check_output_size(len(members.initial) * problem.model_state_count * output_count)
    times = get_output_times(grid, replace(options, times=None) if options.dense else options)
    _configure_solver(solver, problem, grid, replace(options, t_end=t0 + step_count * grid.h), members)
    solver.io.set_fields(output_times=times, output_capacity=len(times))
    work = _create_discrete_workspace(solver, problem, grid, step_count)
    # Without events and signals, the implicit scheme first evaluates the right-hand side at t0 + h.
    reads_start = problem.events or len(problem.signal_slots)
    history_length = max(problem.max_constant_delay - grid.h * work.is_implicit * (not reads_start), 0.0)
    integrate_with_history(
        workspace,
        members,
        t0 - history_length,
        partial(_load_history, solver, grid.h),
        partial(_iterate_members, workspace, work, problem, progress),
    )
    outcome = collect_outcome(workspace, work.factorization_count)
    outcome.stats["implicit_steps"] = outcome.stats["steps"] * work.is_implicit
    solver.memory.modes = np.zeros(0)  # an idle workspace need not keep them
    if options.dense:  # the state is constant until the next grid point
        starts = np.maximum(times[: outcome.output_count] - GRID_TOLERANCE * grid.h, t0)
        outcome.dense = build_step_function(starts, outcome.x[0, : outcome.output_count], outcome)
        if options.times is not None:
            outcome.t = get_output_times(grid, options)
            indices = find_nearest_index(grid, t0, outcome.t)
            outcome.x, outcome.output_count = outcome.x[:, indices], int((indices < outcome.output_count).sum())
    return outcome


def _configure_solver(
    solver: IntegratorState, problem: LoweredProblem, grid: VariableOrder, options: Options, members: Members
) -> None:
    t0, t_end = options.t0, options.t_end
    solver.problem.min_order = 0.5  # any order below 1 makes events update the memory
    history_length = bound_varying_delays(problem, members, t0, t_end)
    solver.options.set_fields(t0=t0, t_end=t_end, rtol=options.rtol, history_length=history_length)
    # The default, which scales the shifts of difference quotients, must be far below the scale of every nonlinearity.
    atol_factor = min(1e6 * estimate_smallest_scale(problem), 1.0) if options.has_adaptive_atol else 1.0
    solver.options.atol[: problem.state_count] = atol_factor * options.atol
    set_members(solver, members)
    times, action_indices = problem.compute_event_schedule(t0, t_end + GRID_TOLERANCE * grid.h)
    check_on_grid(grid, t0, times, "an impulse, or a sample of a controller or of the memristive rule,")
    solver.events.schedule.set_fields(count=len(times), times=times, action_indices=action_indices)


def _create_discrete_workspace(
    solver: IntegratorState, problem: LoweredProblem, grid: VariableOrder, step_count: int
) -> DiscreteWorkspace:
    """Also allocates `solver.memory`."""
    state_count, stride = problem.state_count, solver.problem.stride
    steps_per_interval = grid.steps or max(step_count, _MIN_MEMORY_STEPS)
    orders, order_indices = np.unique(problem.grid_orders, return_inverse=True)
    check_output_size(200 * (state_count + len(orders)))  # a bound of the number of modes
    decay_fractions, mode_weights = compute_discrete_modes(orders, steps_per_interval)
    solver.memory.set_fields(
        mode_capacity=len(decay_fractions),
        modes=allocate_aligned(state_count, len(decay_fractions)),
        base_values=allocate_aligned(stride),
    )
    vectors = ("history_term", "increment", "previous_increment", "residual", "correction", "scratch")
    work = DiscreteWorkspace(
        h=grid.h,
        step_count=step_count,
        steps_per_interval=steps_per_interval,
        is_implicit=grid.scheme == "implicit",
        order_indices=order_indices.astype(np.int64),
        scales=grid.h**orders,
        mode_weights=mode_weights,
        decay_fractions=decay_fractions,
        **{name: allocate_aligned(stride) for name in vectors},
    )
    if work.is_implicit and state_count <= MAX_DENSE_DISCRETE_STATES:
        allocate_dense_lu(work.dense_lu, state_count)
    return work


def _load_history(solver: IntegratorState, h: float, history: HistoryFunction, start: float) -> None:
    """Sample `history` at the grid points from the time `start` to t0, each as a constant segment."""
    count = math.floor((solver.options.t0 - start) / h + GRID_TOLERANCE) + 1
    check_output_size(count * POLYNOMIAL_LENGTH * solver.problem.stride)
    starts = solver.options.t0 - h * np.arange(count)[::-1]
    segments = PiecewisePolynomial(starts, np.zeros(count), history(np.maximum(starts, start))[:, None])
    set_initial_history(solver, segments, np.zeros(0))


def _iterate_members(
    workspace: Workspace, work: DiscreteWorkspace, problem: LoweredProblem, progress: ProgressCallback | None
) -> None:
    solver = workspace.solver
    solver.io.output = np.full((solver.io.member_count, solver.io.output_capacity, problem.model_state_count), np.nan)

    def handle_request(request: int) -> None:
        if request == NEEDS_FACTORIZATION:
            from neurodyn.engine.sparse_factorization import factorize_step_matrix

            factorize_step_matrix(solver, work, problem)
        else:
            _find_initial_guess(solver, work)

    advance_members = load_function("neurodyn.engine.compiled.steppers.discrete", "advance_members")
    run_host_loop(workspace, partial(advance_members, solver, work), handle_request, progress)


def _find_initial_guess(solver: IntegratorState, work: DiscreteWorkspace) -> None:
    """Move `work.increment` close to a solution by a homotopy, if that succeeds."""
    evaluate_residual = load_function("neurodyn.engine.compiled.steppers.discrete_solve", "evaluate_residual")
    increment = work.increment[: solver.problem.state_count]

    def apply_step_map(guess: np.ndarray) -> np.ndarray:
        increment[:] = guess
        evaluate_residual(solver, work)
        return guess + work.residual[: len(guess)]

    start = increment.copy()
    fixed_point = approximate_fixed_point(apply_step_map, start)
    increment[:] = start if fixed_point is None else fixed_point
