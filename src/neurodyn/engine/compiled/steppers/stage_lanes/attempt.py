"""An attempted step with the stages in lanes."""

import math

from neurodyn.engine.compiled.evaluation import execute_tape_on
from neurodyn.engine.compiled.history_buffer import store_segment
from neurodyn.engine.compiled.lane_vectors import find_largest, select_larger
from neurodyn.engine.compiled.steppers.caputo_memory import evaluate_history_term
from neurodyn.engine.compiled.steppers.convergence import (
    MAX_ITERATIONS,
    NEAREST_STAGES,
    UNDECIDED,
    compute_stage_tolerances,
    judge_iteration,
    may_extrapolate,
)
from neurodyn.engine.compiled.steppers.stage_lanes.inputs import (
    copy_inputs,
    merge_ranges,
    read_delayed_states,
    set_times,
)
from neurodyn.engine.compiled.steppers.stage_lanes.iteration_matrix import (
    compute_jacobian,
    invert_iteration_matrix,
    multiply_table,
    solve_in_eigenbasis,
)
from neurodyn.engine.stage_lane_state import StageLanes
from neurodyn.engine.state import (
    DEFECT_POINT_COUNT,
    DENSE_JACOBIAN,
    POLYNOMIAL_LENGTH,
    STAGE_COUNT,
    VECTOR_WIDTH,
    IntegratorState,
)
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import call_address, offset_pointer
from neurodyn.native.simd import Vec, extract_element, fabs, gather, horizontal_sum, load, load1, splat, store

_LAST_STAGE = STAGE_COUNT - 1
_MIN_NORM_RATIO = 1.5  # of the Jacobians at the start and the middle, for a diverged iteration to be repeated


@inline_function
def _get_history_term(solver: IntegratorState, lanes: StageLanes, state: int, at_defect_points: bool) -> Vec:
    if solver.problem.min_order == 1.0:
        return splat(solver.step.x[state])
    column = offset_pointer(solver.collocation.history_term, state)
    return gather(column, lanes.history_indices, VECTOR_WIDTH * at_defect_points)


@inline_function
def _predict_stages(solver: IntegratorState, lanes: StageLanes, h: float, scale: float) -> None:
    """Extrapolate the stage values over a step of size `h`, and set the right-hand sides that give them."""
    elapsed = load(lanes.nodes, 0) * (h if may_extrapolate(solver.lanes) else 0.0)
    for state in range(solver.problem.state_count):
        i, history_term = VECTOR_WIDTH * state, _get_history_term(solver, lanes, state, False)
        value = solver.step.x[state] + solver.collocation.predictor_slope[state] * elapsed
        store(lanes.history_terms, i, history_term)
        store(lanes.stage_values, i, value)
        store(lanes.residuals, i, (value - history_term) * (1.0 / scale))
        store(lanes.stage_rhs, i, multiply_table(lanes.differentiation, lanes.residuals, i))


@compile_function
def _compute_dense_output(solver: IntegratorState, lanes: StageLanes) -> None:
    """The polynomial through the state at the start of the step and the stage values; increments in `transformed`."""
    problem, polynomial, stride = solver.problem, solver.step.polynomial, solver.problem.stride
    for state in range(problem.state_count):
        i, x = VECTOR_WIDTH * state, solver.step.x[state]
        store(lanes.transformed, i, load(lanes.stage_values, i) - x)
        store(lanes.corrections, i, multiply_table(lanes.to_polynomial, lanes.transformed, i))
        polynomial[state] = x + lanes.corrections[i]
        for term in range(1, POLYNOMIAL_LENGTH):
            polynomial[term * stride + state] = lanes.corrections[i + term] if term <= STAGE_COUNT else 0.0
    if problem.has_delays:
        store_segment(problem, solver.step, solver.lanes, 0)


@inline_function
def _correct_stages(solver: IntegratorState, lanes: StageLanes, scale: float) -> float:
    """Evaluate the stages and make one Newton update. Returns the weighted norm of the increment, or NaN."""
    n, values, stage_rhs = solver.problem.state_count, lanes.values, lanes.stage_rhs
    rhs = offset_pointer(values, VECTOR_WIDTH * solver.problem.rhs_index)
    for i in range(0, VECTOR_WIDTH * n, VECTOR_WIDTH):
        store(values, i, load(lanes.stage_values, i))
    execute_tape_on(values, solver, lanes.state_tape)
    solver.step.evaluation_count += STAGE_COUNT
    for i in range(0, VECTOR_WIDTH * n, VECTOR_WIDTH):
        store(lanes.residuals, i, load(rhs, i) - load(stage_rhs, i))
        store(lanes.transformed, i, multiply_table(lanes.to_eigenbasis, lanes.residuals, i))
    solve_in_eigenbasis(lanes, n)
    increment_norm = residual_norm = alignment = splat(0.0)
    for state in range(n):
        i = VECTOR_WIDTH * state
        increment = scale * multiply_table(lanes.integrate_eigenbasis, lanes.corrections, i)
        store(stage_rhs, i, load(stage_rhs, i) + multiply_table(lanes.from_eigenbasis, lanes.corrections, i))
        value = load(lanes.history_terms, i) + scale * multiply_table(lanes.integration, stage_rhs, i)
        store(lanes.stage_values, i, value)
        tolerance, rounding_error = compute_stage_tolerances(
            solver,
            load1(solver.step.x, state),
            load1(lanes.stage_values, i + _LAST_STAGE),
            load1(solver.options.atol, state),
            load1(solver.memory.base_values, state),
        )
        weight = lanes.error_weights[state] = 1.0 / extract_element(tolerance, 0)
        increment_norm = select_larger(fabs(increment) * weight, increment_norm)
        alignment += (increment * weight) * (load(lanes.last_increments, i) * weight)
        store(lanes.last_increments, i, increment)
        if find_largest(fabs(increment)) > extract_element(rounding_error, 0):
            residual_norm = select_larger(fabs(load(lanes.residuals, i)) * (scale * weight), residual_norm)
    solver.newton.residual_norm = find_largest(residual_norm)
    solver.newton.correction_alignment = total = horizontal_sum(alignment)
    return total if math.isnan(total) else find_largest(increment_norm)


@compile_function
def _solve_stages(solver: IntegratorState, lanes: StageLanes, scale: float) -> float:
    """Solve the stage equations for `scale` = h^order. Returns 0, infinity on divergence, or NaN."""
    history, previous_norm, contraction = solver.lanes.history, math.inf, 0.0
    set_times(solver, lanes, load(lanes.nodes, 0))
    for i in range(0, VECTOR_WIDTH * solver.problem.state_count, VECTOR_WIDTH):
        store(lanes.last_increments, i, splat(0.0))
    for iteration in range(MAX_ITERATIONS):
        solver.newton.iteration_count = iteration + 1
        if iteration == 0 or history.has_overlap:
            if iteration:
                _compute_dense_output(solver, lanes)
            if lanes.read_count and not read_delayed_states(solver, lanes):
                return math.nan
            execute_tape_on(lanes.values, solver, lanes.time_tape)
        norm = _correct_stages(solver, lanes, scale)
        if not norm < math.inf:
            return math.nan
        verdict, contraction = judge_iteration(solver, iteration, norm, previous_norm, contraction)
        if verdict != UNDECIDED:
            return verdict
        previous_norm = norm
    return math.inf


@compile_function
def _estimate_error(solver: IntegratorState, lanes: StageLanes, scale: float) -> float:
    """The largest error at the defect points, in units of the tolerance, after `_compute_dense_output`; or NaN."""
    n, values, distances, total = solver.problem.state_count, lanes.values, splat(0.0), splat(0.0)
    set_times(solver, lanes, load(lanes.nodes, VECTOR_WIDTH))
    if lanes.read_count and not read_delayed_states(solver, lanes):
        return math.nan
    for state in range(n):
        i = VECTOR_WIDTH * state
        value = solver.step.x[state] + multiply_table(lanes.to_defect_values, lanes.transformed, i)
        store(values, i, value)
        integral = scale * multiply_table(lanes.defect_integration, lanes.stage_rhs, i)
        distance = fabs(value - _get_history_term(solver, lanes, state, True) - integral)
        distances = select_larger(distance * lanes.error_weights[state], distances)
    execute_tape_on(values, solver, lanes.time_tape)
    execute_tape_on(values, solver, lanes.state_tape)
    solver.step.evaluation_count += DEFECT_POINT_COUNT
    rhs, error = offset_pointer(values, VECTOR_WIDTH * solver.problem.rhs_index), 0.0
    for i in range(0, VECTOR_WIDTH * n, VECTOR_WIDTH):
        store(lanes.residuals, i, load(rhs, i) - multiply_table(lanes.to_defect_rhs, lanes.stage_rhs, i))
    for point in range(DEFECT_POINT_COUNT):
        column, effect = load(lanes.to_eigenbasis, VECTOR_WIDTH * NEAREST_STAGES[point]), splat(0.0)
        for i in range(0, VECTOR_WIDTH * n, VECTOR_WIDTH):
            store(lanes.transformed, i, column * lanes.residuals[i + point])
        solve_in_eigenbasis(lanes, n)
        for state in range(n):
            increment = multiply_table(lanes.integrate_eigenbasis, lanes.corrections, VECTOR_WIDTH * state)
            effect = select_larger(fabs(increment) * (scale * lanes.error_weights[state]), effect)
            total += increment
        error = max(error, extract_element(distances, point) + find_largest(effect))
    return error + 0.0 * horizontal_sum(total)  # the sum propagates a NaN


@inline_function
def _write_results(solver: IntegratorState, lanes: StageLanes) -> None:
    step, stride = solver.step, solver.problem.stride
    for state in range(solver.problem.state_count):
        i = VECTOR_WIDTH * state
        step.x_new[state], step.rhs_new[state] = lanes.stage_values[i + _LAST_STAGE], lanes.stage_rhs[i + _LAST_STAGE]
        for j in range(STAGE_COUNT):
            solver.collocation.stage_rhs[j * stride + state] = lanes.stage_rhs[i + j]


@inline_function
def _attempt_in_lanes(solver: IntegratorState, lanes: StageLanes) -> float:
    """The error of the attempt, infinity on divergence, or NaN if a value is not finite or a delay is negative."""
    problem, newton, lane = solver.problem, solver.newton, solver.lanes
    scale = h = lane.control.step_end - lane.t
    if problem.min_order < 1.0:
        scale = h**problem.min_order
        evaluate_history_term(problem, solver.collocation, solver.memory, solver.step.x, h)
    for state in range(problem.state_count):
        solver.collocation.scales[state] = scale
    solver.step.needs_polynomial, lane.history.has_overlap = 1, 0
    lane.history.max_advance, lane.history.earliest_missing_time = 0.0, math.inf
    copy_inputs(solver, lanes)
    newton.jacobian_is_stale = 1  # for `general_attempt`, which has no factors of it
    outcome, min_norm = math.nan, 0.0
    for trial in range(2):  # the middle stage may be predicted beyond a kink, on whose stiff side the solution stays
        _predict_stages(solver, lanes, h, scale)
        if problem.has_delays:
            _compute_dense_output(solver, lanes)
        norm = compute_jacobian(solver, lanes, trial > 0)
        if not min_norm <= norm < math.inf:
            break
        invert_iteration_matrix(lanes, newton.jacobian, problem.state_count, scale)
        newton.factorization_count += 1
        outcome, min_norm = _solve_stages(solver, lanes, scale), _MIN_NORM_RATIO * norm
        if outcome != math.inf:
            break
    if outcome != 0.0:
        return outcome
    newton.jacobian_kind, newton.slow_step_size, newton.factorized_step_size = DENSE_JACOBIAN, h, math.inf
    _compute_dense_output(solver, lanes)
    _write_results(solver, lanes)
    return _estimate_error(solver, lanes, scale)


def attempt_step(solver: IntegratorState) -> int:
    """Attempt a step of the only member. Returns a request to Python, or 0."""
    lanes, control = solver.collocation.stage_lanes, solver.lanes.control
    if not solver.surfaces.sliding_count:
        control.error = _attempt_in_lanes(solver, lanes)
        merge_ranges(solver, lanes)
        if control.error < math.inf or (control.error == math.inf and not control.consecutive_rejections):
            return 0
    return call_address(lanes.general_attempt, solver)
