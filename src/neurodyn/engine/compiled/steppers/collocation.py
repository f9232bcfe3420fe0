"""The implicit stepper: collocation of x = x0 + I^order F at seven Radau points. At order 1 it is Radau IIA.

The unknowns are the right-hand sides F_j at the stages, and the stage values are X_i = history_term_i + h^order sum_j
A_ij F_j. The error of the dense output is measured at four defect points: as its distance from that formula, plus the
effect of the defect of F there, damped by the iteration matrix so that it is not overestimated for stiff components.
"""

import math

from neurodyn.engine.compiled.evaluation import copy_vectors, execute_tape
from neurodyn.engine.compiled.events.delayed_switches import (
    estimate_record_error,
    record_sliding_switches,
    set_delayed_switches,
)
from neurodyn.engine.compiled.events.sliding import (
    are_switches_settled,
    begin_sliding_attempt,
    end_sliding_attempt,
    estimate_saturation_error,
    measure_stage_sensitivities,
    record_stage_guards,
    release_surfaces,
    restore_iterate,
    save_iterate,
    save_switches,
    set_defect_variables,
    set_stage_variables,
)
from neurodyn.engine.compiled.history_buffer import evaluate_polynomial_block, store_segment
from neurodyn.engine.compiled.step_control import estimate_inverse_root
from neurodyn.engine.compiled.steppers.caputo_memory import evaluate_history_term, update_exponential_modes
from neurodyn.engine.compiled.steppers.constraints import linearize_constraints, solve_constraints
from neurodyn.engine.compiled.steppers.convergence import (
    CONVERGED,
    DIVERGED,
    NEAREST_STAGES,
    UNDECIDED,
    compute_stage_tolerances,
    get_max_iterations,
    judge_iteration,
    may_extrapolate,
)
from neurodyn.engine.compiled.steppers.newton import (
    INVERSE_OFFSET,
    TABLE_ROW_SIZE,
    get_integration_table,
    prepare_iteration_matrix,
    solve_for_correction,
    update_jacobian_policy,
)
from neurodyn.engine.state import (
    DECAY_JACOBIAN,
    DEFECT_POINT_COUNT,
    DENSE_JACOBIAN,
    POLYNOMIAL_LENGTH,
    STAGE_COUNT,
    VECTOR_WIDTH,
    IntegratorState,
)
from neurodyn.engine.status import NEEDS_CAPACITY, NEEDS_FACTORIZATION
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.elementary import maximum
from neurodyn.native.pointers import offset_pointer
from neurodyn.native.simd import Vec, extract_element, fabs, horizontal_sum, load, select, splat, store
from neurodyn.native.struct import Floats

_MIN_TREND_ERROR = 0.01  # a smaller error may be noise, and shows no trend
_LINEARIZATION_PERIOD = 5  # iterations between measurements of the sensitivities to the surfaces' variables


@inline_function
def _combine_stages(weights: Floats, row: int, stages: Floats, i: int, stride: int) -> Vec:
    """sum_j weights[row, j] stages[j], for the vector of states that starts at `i`."""
    row_weights, column = offset_pointer(weights, row * TABLE_ROW_SIZE), offset_pointer(stages, i)
    total = load(row_weights, 0) * load(column, 0)
    for j in range(1, STAGE_COUNT):
        total += load(row_weights, VECTOR_WIDTH * j) * load(column, j * stride)
    return total


@inline_function
def _horizontal_max(vector: Vec) -> float:
    largest = 0.0
    for i in range(VECTOR_WIDTH):
        largest = max(largest, extract_element(vector, i))
    return largest + 0.0 * horizontal_sum(vector)  # the sum propagates a NaN


@compile_function
def _predict_stages(solver: IntegratorState, h: float) -> None:
    """Extrapolate the stage values linearly over a step of size `h`, and set the right-hand sides that give them."""
    collocation, stride, residual = solver.collocation, solver.problem.stride, solver.newton.residual
    uses_slope = may_extrapolate(solver.lanes) or solver.neutral.reading_lanes != 0
    for i in range(0, stride, VECTOR_WIDTH):
        for row in range(STAGE_COUNT):
            index = row * stride + i
            value = load(solver.step.x, i) + (
                load(collocation.predictor_slope, i) * (collocation.nodes[row] * h) if uses_slope else splat(0.0)
            )
            store(collocation.stage_values, index, value)
            store(residual, index, (value - load(collocation.history_term, index)) / load(collocation.scales, i))
        for row in range(STAGE_COUNT):
            inverse = offset_pointer(get_integration_table(collocation, i), INVERSE_OFFSET)
            store(collocation.stage_rhs, row * stride + i, _combine_stages(inverse, row, residual, i, stride))


@compile_function
def _compute_dense_output(solver: IntegratorState) -> None:
    """The polynomial through the state at the start of the step and the stage values."""
    collocation, stride = solver.collocation, solver.problem.stride
    for i in range(0, stride, VECTOR_WIDTH):
        x, table = load(solver.step.x, i), get_integration_table(collocation, i)
        for term in range(POLYNOMIAL_LENGTH):
            total = splat(0.0)
            for j in range(STAGE_COUNT):
                increment = load(collocation.stage_values, j * stride + i) - x
                if solver.neutral.max_iterations:  # the derivative would amplify the rounding error of that difference
                    integral = load(collocation.scales, i) * _combine_stages(table, j, collocation.stage_rhs, i, stride)
                    increment = (load(collocation.history_term, j * stride + i) - x) + integral
                total += collocation.to_polynomial[term * STAGE_COUNT + j] * increment
            store(solver.step.polynomial, term * stride + i, total + x if term == 0 else total)
    if solver.problem.has_delays:
        store_segment(solver.problem, solver.step, solver.lanes, 0)
    if solver.delayed_switches.count:
        record_sliding_switches(solver)


@inline_function
def _set_stage_inputs(solver: IntegratorState, row: int) -> None:
    """Copy the state, time and delayed switching variables of the stage or defect point `row` to `solver.values`."""
    collocation, stride, t, step_end = (
        solver.collocation,
        solver.problem.stride,
        solver.lanes.t,
        solver.lanes.control.step_end,
    )
    copy_vectors(solver.values, offset_pointer(collocation.stage_values, row * stride), stride)
    solver.step.at_step_end = row == STAGE_COUNT - 1
    stage_time = step_end if solver.step.at_step_end else t + collocation.nodes[row] * (step_end - t)
    solver.values[solver.problem.time_index] = stage_time
    if solver.delayed_switches.active_count:
        set_delayed_switches(solver)


@compile_function
def _evaluate_defect(solver: IntegratorState, row: int, residual_row: int) -> None:
    """Write F at the inputs in `solver.values`, minus `stage_rhs` at `row`, to row `residual_row` of the residual."""
    problem, stride = solver.problem, solver.problem.stride
    stage_rhs = offset_pointer(solver.collocation.stage_rhs, row * stride)
    execute_tape(solver, problem.rhs_tape)
    for i in range(0, stride, VECTOR_WIDTH):
        defect = load(solver.values, problem.rhs_index + i) - load(stage_rhs, i)
        store(solver.newton.residual, residual_row * stride + i, select(load(problem.state_mask, i) > 0.0, defect, 0.0))
    solver.step.at_step_end = 0
    solver.step.evaluation_count += 1


@compile_function
def _evaluate_stages(solver: IntegratorState, iteration: int) -> bool:
    """Fill the residual, and update the surfaces' variables for it. Returns False if they were not found."""
    has_constraints = solver.surfaces.sliding_count > 0
    must_linearize = has_constraints and iteration % _LINEARIZATION_PERIOD == 0
    for row in range(STAGE_COUNT):
        _set_stage_inputs(solver, row)
        if has_constraints:
            set_stage_variables(solver, row)
        _evaluate_defect(solver, row, row)
        if has_constraints:
            record_stage_guards(solver, row)
        if must_linearize and iteration:
            measure_stage_sensitivities(solver, row, row + 1)
        elif must_linearize and row == STAGE_COUNT // 2:
            measure_stage_sensitivities(solver, 0, STAGE_COUNT)
    if must_linearize:
        linearize_constraints(solver)
    return not has_constraints or solve_constraints(solver, 1e-3)


@inline_function
def _update_error_weights(solver: IntegratorState, i: int) -> Vec:
    """Set the error weights of the vector of states that starts at `i`, and return these states' rounding errors."""
    collocation, atol, base = solver.collocation, load(solver.options.atol, i), load(solver.memory.base_values, i)
    x, x_new = load(solver.step.x, i), load(collocation.stage_values, (STAGE_COUNT - 1) * solver.problem.stride + i)
    tolerance, rounding_error = compute_stage_tolerances(solver, x, x_new, atol, base)
    store(collocation.error_weights, i, 1.0 / (tolerance + 100.0 * load(collocation.rounding_errors, i)))
    return rounding_error


@compile_function
def _apply_correction(solver: IntegratorState) -> float:
    """Make one Newton update from the residual, and return the weighted norm of the stage values' increment."""
    collocation, newton, stride = solver.collocation, solver.newton, solver.problem.stride
    stage_rhs = collocation.stage_rhs
    increment_norm = residual_norm = alignment = splat(0.0)
    solve_for_correction(solver.problem, newton)
    for i in range(0, stride, VECTOR_WIDTH):
        table, scale = get_integration_table(collocation, i), load(collocation.scales, i)
        is_state = load(solver.problem.state_mask, i) > 0.0
        max_increment = max_residual = inner_product = splat(0.0)
        for index in range(i, STAGE_COUNT * stride, stride):
            store(stage_rhs, index, load(stage_rhs, index) + select(is_state, load(newton.correction, index), 0.0))
            max_residual = maximum(max_residual, fabs(load(newton.residual, index)))
        for row in range(STAGE_COUNT):
            index = row * stride + i
            increment = select(is_state, scale * _combine_stages(table, row, newton.correction, i, stride), 0.0)
            max_increment = maximum(max_increment, fabs(increment))
            inner_product = inner_product + increment * load(newton.last_increments, index)
            store(newton.last_increments, index, increment)
            value = load(collocation.history_term, index) + scale * _combine_stages(table, row, stage_rhs, i, stride)
            store(collocation.stage_values, index, value)
        rounding_error = _update_error_weights(solver, i)
        weight = load(collocation.error_weights, i)
        increment_norm = maximum(increment_norm, max_increment * weight)
        alignment = alignment + inner_product * weight * weight
        weighted_residual = select(max_increment > rounding_error, max_residual * scale * weight, 0.0)
        residual_norm = maximum(residual_norm, weighted_residual)
    newton.residual_norm, newton.correction_alignment = _horizontal_max(residual_norm), horizontal_sum(alignment)
    return _horizontal_max(increment_norm)


@compile_function
def _measure_correction(solver: IntegratorState) -> float:
    """As `_apply_correction`, without changing the stages."""
    collocation, stride, norm = solver.collocation, solver.problem.stride, splat(0.0)
    solve_for_correction(solver.problem, solver.newton)
    for i in range(0, stride, VECTOR_WIDTH):
        largest = splat(0.0)
        for row in range(STAGE_COUNT):
            increment = _combine_stages(get_integration_table(collocation, i), row, solver.newton.correction, i, stride)
            largest = maximum(largest, select(load(solver.problem.state_mask, i) > 0.0, fabs(increment), 0.0))
        norm = maximum(norm, largest * load(collocation.scales, i) * load(collocation.error_weights, i))
    return _horizontal_max(norm)


@compile_function
def _solve_stages(solver: IntegratorState, h: float) -> float:
    """Solve the stage equations for the step size `h`. Returns 0, infinity on divergence, or NaN if F is not finite."""
    newton, history, previous_norm, contraction = solver.newton, solver.lanes.history, math.inf, 0.0
    _predict_stages(solver, h)
    for iteration in range(get_max_iterations(solver)):
        newton.iteration_count = iteration + 1
        if solver.problem.has_delays and (iteration == 0 or history.has_overlap):
            _compute_dense_output(solver)
        history.max_advance, history.earliest_missing_time = 0.0, math.inf
        save_switches(solver)
        is_feasible = _evaluate_stages(solver, iteration)
        norm = _apply_correction(solver)
        if not norm < math.inf:
            return math.nan if iteration < 2 else math.inf
        if not is_feasible:
            if iteration:
                break
            continue
        verdict, contraction = judge_iteration(solver, iteration, norm, previous_norm, contraction)
        if verdict == CONVERGED and not are_switches_settled(solver):
            verdict = UNDECIDED if iteration < _LINEARIZATION_PERIOD - 1 else DIVERGED
        if verdict != UNDECIDED:
            return verdict
        previous_norm = norm
    return math.inf


@compile_function
def _estimate_error(solver: IntegratorState) -> float:
    """The largest error at the defect points, in units of the tolerance."""
    collocation, step, stride, error = solver.collocation, solver.step, solver.problem.stride, 0.0
    sliding_count, stage_rhs = solver.surfaces.sliding_count, collocation.stage_rhs
    # Sliding of higher order determines states that the last step left with an error, which no step size reduces.
    skips_start = solver.surfaces.higher_order_count > 0 and solver.problem.min_order == 1.0
    for point in range(2 if skips_start else 0, DEFECT_POINT_COUNT):
        row, nearest_stage, distance = STAGE_COUNT + point, NEAREST_STAGES[point], splat(0.0)
        for i in range(0, stride, VECTOR_WIDTH):
            index, phi, table = row * stride + i, 2 * collocation.nodes[row] - 1, get_integration_table(collocation, i)
            value = (
                evaluate_polynomial_block(offset_pointer(step.polynomial, i), stride, phi) if point else load(step.x, i)
            )
            integral = load(collocation.scales, i) * _combine_stages(table, row, stage_rhs, i, stride)
            difference = value - load(collocation.history_term, index) - integral
            distance = maximum(distance, fabs(difference) * load(collocation.error_weights, i))
            store(collocation.stage_values, index, value)
            store(stage_rhs, index, _combine_stages(collocation.to_defect_points, point, stage_rhs, i, stride))
            for j in range(STAGE_COUNT):
                store(solver.newton.residual, j * stride + i, splat(0.0))
        _set_stage_inputs(solver, row)
        if sliding_count:
            error = max(error, set_defect_variables(solver, row))
        _evaluate_defect(solver, row, nearest_stage)
        if sliding_count:  # the variables absorb the part of the defect that would move the state off its surfaces
            save_iterate(solver)
            solve_constraints(solver, 1.0)
            restore_iterate(solver, nearest_stage)
        has_records = point and solver.delayed_switches.count
        effect = _measure_correction(solver) + (estimate_record_error(solver, row) if has_records else 0.0)
        if point or effect < math.inf:  # F may be singular at the start of the step
            error = max(error, _horizontal_max(distance) + effect) + 0.0 * effect
    error *= 4.0 if skips_start else 1.0  # the interpolant is least accurate near the points that were skipped
    return max(error, estimate_saturation_error(solver)) if sliding_count and not math.isnan(error) else error


def attempt_step(solver: IntegratorState) -> int:
    """Attempt a step in the only lane. Returns a request to Python, or 0."""
    collocation, step, lane, stride = solver.collocation, solver.step, solver.lanes, solver.problem.stride
    control, h = lane.control, lane.control.step_end - lane.t
    if solver.surfaces.sliding_count > solver.sliding.capacity:
        return NEEDS_CAPACITY
    for k in range(collocation.order_count):
        collocation.step_powers[k] = h ** collocation.distinct_orders[k]
    for i in range(stride):
        collocation.scales[i], collocation.rounding_errors[i] = (
            collocation.step_powers[collocation.order_indices[i]],
            0.0,
        )
    evaluate_history_term(solver.problem, collocation, solver.memory, step.x, h)
    step.needs_polynomial, must_repeat = 1, True
    while must_repeat:
        if solver.surfaces.sliding_count:
            begin_sliding_attempt(solver)
        if not prepare_iteration_matrix(solver, h):
            return NEEDS_FACTORIZATION
        lane.history.has_overlap = 0
        control.error = _solve_stages(solver, h)
        has_diverged = control.error == math.inf
        if control.error == 0.0:
            _compute_dense_output(solver)
            control.error = _estimate_error(solver)
            copy_vectors(step.x_new, offset_pointer(collocation.stage_values, (STAGE_COUNT - 1) * stride), stride)
            copy_vectors(step.rhs_new, offset_pointer(collocation.stage_rhs, (STAGE_COUNT - 1) * stride), stride)
        end_sliding_attempt(solver, control.error <= 1.0)
        must_repeat = update_jacobian_policy(solver, h, has_diverged)
        if solver.surfaces.sliding_count and has_diverged and h < 30 * lane.time_tolerance:
            must_repeat |= release_surfaces(solver)
    return 0


@inline_function
def _limit_step_by_trend(solver: IntegratorState, h: float) -> None:
    """Expect the error per h^8 to grow again by the factor by which it grew in the accepted step of size `h`.

    This is Gustafsson's predictive controller. Without it, every other step towards a fast transition is rejected.
    """
    collocation, lane = solver.collocation, solver.lanes
    control, error = lane.control, max(lane.control.error, _MIN_TREND_ERROR)
    if collocation.previous_step and lane.t != lane.breakpoints.last_time and not solver.surfaces.sliding_count:
        trend = h / collocation.previous_step * estimate_inverse_root(error / collocation.previous_error, 8.0)
        if trend < 1.0 and control.error > _MIN_TREND_ERROR:
            control.step_size = min(control.step_size, h * max(0.9 * trend * estimate_inverse_root(error, 8.0), 0.2))
    collocation.previous_step, collocation.previous_error = h, error


def accept_step(solver: IntegratorState) -> int:
    """Update the Caputo memory and the predictor, and adapt the proposed step size to the Newton iteration."""
    problem, newton, control = solver.problem, solver.newton, solver.lanes.control
    if problem.min_order < 1.0:
        update_exponential_modes(solver)
    h = control.step_end - solver.lanes.t
    _limit_step_by_trend(solver, h)
    for i in range(0, problem.stride, VECTOR_WIDTH):
        slope = splat(0.0)
        for j in range(1, POLYNOMIAL_LENGTH):
            slope += j * load(solver.step.polynomial, j * problem.stride + i)
        store(solver.collocation.predictor_slope, i, slope * (2.0 / h))
    has_full_jacobian = newton.jacobian_kind != DECAY_JACOBIAN
    if newton.iteration_count > 14 and not (has_full_jacobian and newton.jacobian_is_stale):
        control.step_size = min(control.step_size, max(h, 0.5 * control.step_size))  # a longer step would not converge
    min_growth = 1.5 if newton.jacobian_kind == DENSE_JACOBIAN else 2.5  # that justifies another factorization
    if (
        has_full_jacobian
        and problem.state_count > 6
        and 1.0 < control.step_size / newton.factorized_step_size < min_growth
    ):
        control.step_size = newton.factorized_step_size
    return 0
