"""Running the members of a continuous-time problem."""

import math
import weakref
from functools import cache, partial

import numpy as np

from neurodyn import limits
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
from neurodyn.engine.buffers import allocate_output
from neurodyn.engine.dense_output import collect_dense_output
from neurodyn.engine.host_loop import run_host_loop
from neurodyn.engine.neutral import HISTORY_TOLERANCE_FACTOR, find_slope_start
from neurodyn.engine.options import Options
from neurodyn.engine.state import (
    CAPUTO_ORDERS,
    METHOD_AUTO,
    METHOD_EXPLICIT,
    METHOD_IMPLICIT,
    POLYNOMIAL_LENGTH,
    IntegratorState,
)
from neurodyn.engine.status import NEEDS_FACTORIZATION, NEEDS_STEPPER, NEEDS_TAYLOR_CODE
from neurodyn.engine.steppers import find_stepper
from neurodyn.engine.taylor.cost import prepare_choice
from neurodyn.engine.tolerances import estimate_atol, set_tolerances
from neurodyn.engine.workspace import Workspace
from neurodyn.errors import ModelError
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.model.history import History, get_breakpoints, get_sample_times
from neurodyn.native.loader import load_function
from neurodyn.numerics.floating_point import EPSILON
from neurodyn.numerics.piecewise_polynomials import PiecewisePolynomial, fit_piecewise
from neurodyn.progress import ProgressCallback

_METHOD_CODES = {"auto": METHOD_AUTO, "explicit": METHOD_EXPLICIT, "implicit": METHOD_IMPLICIT}
_HISTORY_DEGREE = 7  # of the polynomials that approximate the initial function
# Each image of its breakpoints under the delays costs a step, whose cost is proportional to the number of delays.
_MIN_IMAGE_LIMIT, _MAX_IMAGE_LIMIT, _MAX_IMAGE_COST = 100_000, 4_000_000, 40_000_000


def run_continuous(
    workspace: Workspace, problem: LoweredProblem, options: Options, members: Members, progress: ProgressCallback | None
) -> Outcome:
    """Integrate `members` of `problem` in `workspace`; see `run_batch`."""
    solver = workspace.solver
    if options.method == "explicit" and problem.is_fractional:
        raise ModelError("method='explicit' is for order 1; a Caputo model needs method='auto' or 'implicit'")
    if len(workspace.lanes) > 1 and (problem.is_fractional or problem.surfaces or options.method == "implicit"):
        raise ValueError("lane_count must be 1 with Caputo orders, switching surfaces or method='implicit'")
    stepper_index = find_stepper(CAPUTO_ORDERS if problem.is_fractional else 0)
    workspace.load_stepper(stepper_index, problem)
    depends_on_members = problem.parameter_slots or problem.is_fractional or solver.observer.callback
    if depends_on_members or not (workspace.last_options and workspace.last_options() is options):
        _set_options(solver, problem, options, members)
        _set_propagation_depths(solver, workspace.steppers[stepper_index].degree)
        workspace.last_options = None if depends_on_members else weakref.ref(options)
    prepare_choice(solver, problem, options)
    set_members(solver, members)
    times, action_indices = problem.compute_event_schedule(options.t0, options.t_end)
    if problem.events:
        solver.events.schedule.set_fields(count=len(times), times=times, action_indices=action_indices)
    if problem.sources.counters or problem.sources.mode_sources:
        from neurodyn.engine.signal_entries import set_signal_states

        set_signal_states(solver, problem, options)
    if problem.surfaces or problem.varying_delays:
        solver.events.guards.set_fields(
            locate_event=load_function("neurodyn.engine.compiled.events.locate", "locate_event").address,
            update_state=load_function("neurodyn.engine.compiled.events.update", "update_event_state").address,
        )
    if problem.is_fractional:
        _allocate_memory(solver, problem, options)
    integrate_with_history(
        workspace,
        members,
        options.t0 - problem.max_constant_delay,
        partial(_load_history, workspace, problem, members),
        partial(_integrate_members, workspace, problem, options, progress),
    )
    outcome = collect_outcome(workspace, solver.newton.factorization_count)
    if options.times is not None:
        outcome.t = options.times  # not clipped to the horizon
    if options.dense:
        outcome.dense = collect_dense_output(solver, workspace.lanes[0], outcome)
    return outcome


def _set_options(solver: IntegratorState, problem: LoweredProblem, options: Options, members: Members) -> None:
    t0, t_end, span = options.t0, options.t_end, options.t_end - options.t0
    if EPSILON * abs(t0) > 10 * max(options.rtol, 1e-9) * span > 0:
        raise ModelError(
            f"floats near t0 = {t0:g} are {math.ulp(t0):.3g} apart, which is too coarse for a time span of {span:.3g} "
            f"at rtol = {options.rtol:g}; measure time from t0, so that the run starts at 0"
        )
    values_per_step = problem.model_state_count * (options.times is None)
    if options.dense:
        values_per_step = POLYNOMIAL_LENGTH * solver.problem.stride
    max_delay = bound_varying_delays(problem, members, t0, t_end)
    solver.options.set_fields(
        t0=t0,
        t_end=t_end,
        rtol=options.rtol,
        method=_METHOD_CODES[options.method],
        max_step=options.max_step,
        max_stored_steps=limits.MAX_OUTPUT_VALUES / values_per_step if values_per_step else math.inf,
        min_step=1e-30 ** min(1 / solver.problem.min_order, 5) * min(max(span, 1e-100), 1.0),
        delay_scale=max(min(max_delay, span) if max_delay < math.inf else 0.0, _estimate_delay_terms(problem, options)),
        history_length=math.inf if options.dense else max_delay,
    )
    set_tolerances(solver, options)


def _estimate_delay_terms(problem: LoweredProblem, options: Options) -> float:
    """The magnitude of the terms that cancel in a delay such as 1 - exp(-t), from its rounding error just after t0."""
    if not problem.varying_delays:
        return 0.0
    from neurodyn.expressions.ranges.scalar import enclose_formula

    t, time_slot = options.t0 + 1e-6 * (options.t_end - options.t0), problem.time_slots[0]
    delays = (delay for delay in problem.varying_delays if delay.get_free_names() == {time_slot})
    enclosures = (enclose_formula(delay, {time_slot: (t, t)}) for delay in delays)
    return max(
        (
            (high - low) / (4 * EPSILON)
            for low, high in enclosures
            if 0 < high < 1e-3 * (high - low) / EPSILON < math.inf
        ),
        default=0.0,
    )


def _set_propagation_depths(solver: IntegratorState, degree: int) -> None:
    """Track a discontinuity until it is in a derivative of order `degree`, that of the stepper's polynomial.

    Tracking ends sooner if the sums of the delays would be too many to stop at. Step-size control then handles the
    remaining discontinuities, which are numerous and weak.
    """
    problem = solver.problem
    max_depth = math.ceil(min((degree - 1) / problem.min_order, 64))
    delay_count = problem.rhs_delay_count + problem.varying_delay_count
    solver.options.set_fields(
        start_depth=_limit_depth(delay_count, max_depth + 1, 400) if delay_count <= 5000 else 0,
        jump_depth=_limit_depth(delay_count, max_depth + 1, 20) if delay_count <= 5000 else 0,
        switch_depth=_limit_depth(delay_count, math.ceil(max_depth / 2), 10) if delay_count <= 30 else 0,
    )


@cache
def _limit_depth(delay_count: int, max_depth: int, max_images: int) -> int:
    """The largest depth in 1..max_depth at which `delay_count` delays give a breakpoint at most `max_images` images."""
    depths = (depth for depth in range(1, max_depth + 1) if math.comb(delay_count + depth, depth) <= max_images)
    return max(depths, default=1) if delay_count else 0


def _allocate_memory(solver: IntegratorState, problem: LoweredProblem, options: Options) -> None:
    from neurodyn.engine.collocation import allocate_caputo_memory

    span = max(options.t_end - options.t0, 1e-100)
    if options.has_adaptive_atol:
        tolerance = 1e-7 * options.rtol
    else:
        tolerance = 0.01 * min(options.rtol, np.min(options.atol)) / max(span, 1.0) ** problem.orders.max()
    min_step = max(solver.options.min_step, 4 * EPSILON * abs(options.t0))
    allocate_caputo_memory(solver, min_step, span, min(max(tolerance, 1e-15), 1e-8))


def _load_history(
    workspace: Workspace, problem: LoweredProblem, members: Members, history: HistoryFunction, start: float
) -> None:
    """As `_fit_history`, unless the previous run in `workspace` has left the same approximation."""
    solver, key = workspace.solver, history.get_key() if type(history) is History and not problem.filter_banks else None
    options, initial_history = solver.options, solver.io.initial_history
    if key is not None:
        atol = None if solver.tolerances.amplitude_factor else options.atol.tobytes()
        key = key, start, options.t0, options.t_end, options.rtol, atol
    if key is None or key != workspace.history_key:
        workspace.history_key = None
        _fit_history(solver, problem, members, history, start)
        workspace.history_key = key
    initial_history.set_fields(
        segment_count=len(initial_history.starts), breakpoint_count=len(initial_history.breakpoints)
    )


def _fit_history(
    solver: IntegratorState, problem: LoweredProblem, members: Members, history: HistoryFunction, start: float
) -> None:
    """Approximate `history` from the time `start` to t0."""
    t0, lane_count = solver.options.t0, solver.problem.lane_count
    if problem.reads_derivatives and start == t0:
        start = find_slope_start(history, t0, solver.options.t_end)
    samples = get_breakpoints(history, start, t0)
    if start < t0:
        atol = solver.options.atol[: problem.state_count * lane_count : lane_count]
        sample_times = get_sample_times(history, start, t0)
        if solver.tolerances.amplitude_factor:
            atol = estimate_atol(history(np.linspace(start, t0, 34)), solver.options.rtol)
        factor = HISTORY_TOLERANCE_FACTOR if problem.reads_derivatives else 1.0
        segments, breakpoints = fit_piecewise(
            history,
            start,
            t0,
            factor * solver.options.rtol,
            factor * atol,
            sample_times,
            _HISTORY_DEGREE,
            samples,
        )
    else:
        starts, breakpoints = np.array([start]), np.zeros(0)
        segments = PiecewisePolynomial(starts, np.zeros(1), history(starts)[:, None])
    delay_count = solver.problem.constant_delay_count
    max_images = min(max(_MAX_IMAGE_COST // max(delay_count, 1), _MIN_IMAGE_LIMIT), _MAX_IMAGE_LIMIT)
    if len(breakpoints) * delay_count > max_images:
        # Long steps would miss the samples of a signal. Under one delay their images are appended at no cost.
        stride = math.ceil(len(samples) * delay_count / max_images) if delay_count > 1 else 1
        breakpoints = np.ascontiguousarray(samples[:: stride or 1])
    set_initial_history(solver, segments, breakpoints)
    if problem.filter_banks:  # the auxiliary states at t0 depend on the start of their history
        auxiliary = slice(problem.model_state_count, None)
        members.initial[:, auxiliary] = history(np.array([t0]))[:, auxiliary]


def _integrate_members(
    workspace: Workspace, problem: LoweredProblem, options: Options, progress: ProgressCallback | None
) -> None:
    solver = workspace.solver
    allocate_output(solver.io, options, problem.model_state_count)
    solver.newton.factorization_count = 0
    advance_members = load_function("neurodyn.engine.compiled.driver", "advance_members")
    run_host_loop(
        workspace, partial(advance_members, solver), partial(_handle_request, workspace, problem, options), progress
    )


def _handle_request(workspace: Workspace, problem: LoweredProblem, options: Options, request: int) -> None:
    if request == NEEDS_STEPPER:
        workspace.load_stepper(workspace.solver.requested_stepper, problem)
    elif request == NEEDS_TAYLOR_CODE:
        from neurodyn.engine.taylor.loading import load_taylor_stepper

        load_taylor_stepper(workspace.solver, problem, workspace.tapes, options)
    elif request == NEEDS_FACTORIZATION:
        from neurodyn.engine.sparse_factorization import factorize_stage_matrix

        factorize_stage_matrix(workspace.solver, problem)
    else:
        raise AssertionError(f"unknown request {request}")
