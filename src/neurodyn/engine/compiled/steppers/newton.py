"""The linear algebra of the collocation stepper: correction = (I - J S)^-1 residual, where S integrates the stages.

J holds only the decay terms until the iteration converges too slowly. Then it is the full Jacobian: for a small problem
by finite differences with a dense LU, and for a large one the exact sparse matrix of `engine.sparse_factorization`.
The variables of the switching surfaces count as constants; see `steppers.constraints`.
"""

import math

import numpy as np

from neurodyn.engine.compiled.evaluation import copy_vectors, execute_tape, set_tape_inputs
from neurodyn.engine.compiled.history_buffer import store_constant_segment
from neurodyn.engine.compiled.linalg import factorize_dense, get_column, solve_dense_by_columns, solve_sparse
from neurodyn.engine.state import (
    DECAY_JACOBIAN,
    DENSE_JACOBIAN,
    MAX_DENSE_STATES,
    POINT_COUNT,
    SPARSE_JACOBIAN,
    STAGE_COUNT,
    VECTOR_WIDTH,
    Collocation,
    IntegratorState,
    Newton,
    ProblemData,
)
from neurodyn.engine.switching_state import MAX_BLOCK_SIZE
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import offset_pointer
from neurodyn.native.simd import gather, load, select, splat, store
from neurodyn.native.struct import Floats
from neurodyn.numerics.floating_point import EPSILON

TABLE_ROW_SIZE = VECTOR_WIDTH * STAGE_COUNT  # floats in a row of `Collocation.tables`
INVERSE_OFFSET = POINT_COUNT * TABLE_ROW_SIZE  # from an integration matrix to its inverse
_SLOW_ITERATION_COUNT = 12
_MAX_CHEAP_STATES = 16  # for which the full Jacobian costs little
# Bounds of `Newton.jacobian_net_saving`, in factorizations: to start using the full Jacobian, and to accumulate.
_MIN_SAVING, _MAX_SAVING = 4.0, 50.0


@inline_function
def get_integration_table(collocation: Collocation, i: int) -> Floats:
    """The integration matrix of state `i`, with entry (row, j) at row TABLE_ROW_SIZE + j VECTOR_WIDTH.

    The later states of the same vector follow each entry.
    """
    table_size = INVERSE_OFFSET + STAGE_COUNT * TABLE_ROW_SIZE
    vector_index, element = i >> 3, i & (VECTOR_WIDTH - 1)
    return offset_pointer(collocation.tables, collocation.table_indices[vector_index] * table_size + element)


@inline_function
def _get_entry_offset(row: int, column: int) -> int:
    return row * TABLE_ROW_SIZE + VECTOR_WIDTH * column


@compile_function
def _factorize_decay(solver: IntegratorState) -> None:
    """The LU factors of I + decay S, without pivoting, for a vector of states at a time."""
    problem, collocation = solver.problem, solver.collocation
    scaled_decay = solver.newton.correction
    for i in range(0, problem.stride, VECTOR_WIDTH):
        z = gather(solver.values, problem.decay_indices, i) * load(collocation.scales, i) * load(problem.state_mask, i)
        store(scaled_decay, i, select(z > 0.0, z, 0.0))
    for i in range(0, problem.stride, VECTOR_WIDTH):
        lu = offset_pointer(solver.newton.decay_factors, STAGE_COUNT * STAGE_COUNT * i)
        table, z = get_integration_table(collocation, i), load(scaled_decay, i)
        for offset in range(0, STAGE_COUNT * TABLE_ROW_SIZE, VECTOR_WIDTH):
            store(lu, offset, z * load(table, offset) + (1.0 if offset % _get_entry_offset(1, 1) == 0 else 0.0))
        for k in range(STAGE_COUNT):
            inverse_pivot = 1.0 / load(lu, _get_entry_offset(k, k))
            store(lu, _get_entry_offset(k, k), inverse_pivot)
            for row in range(k + 1, STAGE_COUNT):
                factor = load(lu, _get_entry_offset(row, k)) * inverse_pivot
                store(lu, _get_entry_offset(row, k), factor)
                for j in range(k + 1, STAGE_COUNT):
                    offset = _get_entry_offset(row, j)
                    store(lu, offset, load(lu, offset) - factor * load(lu, _get_entry_offset(k, j)))


@compile_function
def _solve_decay(newton: Newton, stride: int) -> None:
    for i in range(0, stride, VECTOR_WIDTH):
        lu = offset_pointer(newton.decay_factors, STAGE_COUNT * STAGE_COUNT * i)
        y = offset_pointer(newton.correction, i)
        for row in range(STAGE_COUNT):
            total = load(newton.residual, row * stride + i)
            for j in range(row):
                total -= load(lu, _get_entry_offset(row, j)) * load(y, j * stride)
            store(y, row * stride, total)
        for row in range(STAGE_COUNT - 1, -1, -1):
            total = load(y, row * stride)
            for j in range(STAGE_COUNT - 1, row, -1):
                total -= load(lu, _get_entry_offset(row, j)) * load(y, j * stride)
            store(y, row * stride, total * load(lu, _get_entry_offset(row, row)))


@compile_function
def _evaluate_perturbed_rhs(solver: IntegratorState, j: int, shift: float) -> None:
    """Evaluate F at the step's initial state with `shift` added to state `j`.

    A delayed argument inside the step reads this state.
    """
    lane = solver.lanes
    # A stalled delayed argument must stay on its ramp, and a state that follows a moving kink on its side of it.
    is_at_start = lane.progress.ramp_width != 0.0 or solver.newton.uses_fine_differences != 0
    set_tape_inputs(solver, 0, lane.t if is_at_start else 0.5 * (lane.t + lane.control.step_end))
    solver.values[j] += shift
    if solver.problem.has_delays:
        store_constant_segment(solver.problem, lane.history, lane.t, solver.values, 1)
    execute_tape(solver, solver.problem.rhs_tape)
    solver.step.evaluation_count += 1


@inline_function
def get_difference_shift(solver: IntegratorState, j: int, x: float, rhs: float) -> float:
    """The shift of a difference quotient by state `j`, whose value is `x` and whose right-hand side is `rhs`.

    Large shifts limit the rounding error; small ones resolve a slope such as that of sign(x) |x|^(1/2) near zero. The
    shifts are powers of two, so that the derivatives of a function of x - y with respect to x and to y cancel exactly.
    """
    options, magnitude = solver.options, abs(x)
    scale = solver.tolerances.peaks[j] or solver.collocation.scales[j] * abs(rhs)
    shift = 1e-8 * magnitude + 0.1 * options.atol[j] + 1e-13 * min(scale, 1e8 * magnitude or math.inf)
    if solver.newton.uses_fine_differences:
        shift = min(1e-3 * (options.atol[j] + options.rtol * magnitude), 0.01 * shift) + 16 * EPSILON * magnitude
    return np.int64(np.float64(max(shift, 1e-307)).view(np.int64) >> 52 << 52).view(np.float64)


@compile_function
def _compute_jacobian(solver: IntegratorState) -> None:
    """Fill `newton.jacobian` by central differences."""
    newton, n, stride = solver.newton, solver.problem.state_count, solver.problem.stride
    rhs = offset_pointer(solver.values, solver.problem.rhs_index)
    central_rhs, upper_rhs = newton.correction, offset_pointer(newton.correction, stride)
    _evaluate_perturbed_rhs(solver, 0, 0.0)
    copy_vectors(central_rhs, rhs, stride)
    for j in range(n):
        shift = get_difference_shift(solver, j, solver.step.x[j], central_rhs[j])
        _evaluate_perturbed_rhs(solver, j, shift)
        copy_vectors(upper_rhs, rhs, stride)
        _evaluate_perturbed_rhs(solver, j, -shift)
        for i in range(n):
            forward, backward = (upper_rhs[i] - central_rhs[i]) / shift, (central_rhs[i] - rhs[i]) / shift
            slope = backward if math.isnan(forward) else forward if math.isnan(backward) else 0.5 * (forward + backward)
            newton.jacobian[j * n + i] = slope if abs(slope) < math.inf else 0.0


@inline_function
def _set_row_weights(solver: IntegratorState) -> None:
    """Make the choice of pivots independent of the states' units."""
    n = solver.problem.state_count
    for i in range(n):
        weight = solver.collocation.scales[i] / (
            solver.options.atol[i] + solver.options.rtol * solver.tolerances.peaks[i] + 1e-100
        )
        for stage in range(STAGE_COUNT):
            solver.newton.dense_lu.row_weights[stage * n + i] = weight


@compile_function
def _factorize_stage_matrix(collocation: Collocation, newton: Newton, n: int) -> None:
    """Assemble and factorize the diagonal blocks of I - J S for `n` states, in the basis that decouples the stages."""
    block_ends = newton.block_ends
    for j in range(STAGE_COUNT):
        for b in range(n):
            column = get_column(newton.dense_lu, j * n + b)
            stage_matrix = offset_pointer(newton.stage_matrices, collocation.order_indices[b] * STAGE_COUNT**2)
            for i in range(block_ends[j]):
                weight = collocation.scales[b] * stage_matrix[i * STAGE_COUNT + j]
                for a in range(n if block_ends[i] == block_ends[j] else 0):
                    column[i * n + a] = -newton.jacobian[b * n + a] * weight
            column[j * n + b] += 1.0
    stage = 0
    while stage < STAGE_COUNT:
        factorize_dense(newton.dense_lu, stage * n, block_ends[stage] * n)
        stage = block_ends[stage]
    newton.factorization_count += 1


@compile_function
def _solve_stage_matrix(newton: Newton, n: int, y: Floats) -> None:
    stage = 0
    while stage < STAGE_COUNT:
        solve_dense_by_columns(newton.dense_lu, stage * n, newton.block_ends[stage] * n, y)
        stage = newton.block_ends[stage]


@compile_function
def _transform_stages(
    matrix: Floats, n: int, source: Floats, source_pitch: int, target: Floats, target_pitch: int
) -> None:
    """target = matrix source, for rows of `n` states. Up to VECTOR_WIDTH - 1 floats after each row are overwritten."""
    for row in range(STAGE_COUNT):
        for i in range(0, n, VECTOR_WIDTH):
            total = splat(0.0)
            for j in range(STAGE_COUNT):
                total += matrix[row * STAGE_COUNT + j] * load(source, j * source_pitch + i)
            store(target, row * target_pitch + i, total)


@compile_function
def solve_for_correction(problem: ProblemData, newton: Newton) -> None:
    """Fill `newton.correction` from `newton.residual`."""
    n, y = problem.state_count, newton.scratch
    if newton.jacobian_kind == DECAY_JACOBIAN:
        _solve_decay(newton, problem.stride)
        return
    _transform_stages(newton.transforms, n, newton.residual, problem.stride, y, n)
    if newton.jacobian_kind == DENSE_JACOBIAN:
        _solve_stage_matrix(newton, n, y)
    else:
        solve_sparse(newton.sparse_lu, y, newton.correction, y)
    _transform_stages(offset_pointer(newton.transforms, STAGE_COUNT**2), n, y, n, newton.correction, problem.stride)


@inline_function
def _estimate_constraint_cost(solver: IntegratorState) -> float:
    """The nanoseconds for each attempt in which the full Jacobian makes the sliding surfaces one dense block."""
    size, n = STAGE_COUNT * solver.surfaces.sliding_count, solver.problem.state_count
    return size * (10.0 * n * min(n, MAX_DENSE_STATES) + 100.0 * n) + 0.1 * size**3


@inline_function
def _requires_full_jacobian(solver: IntegratorState) -> bool:
    """Whether a captured surface's variables may act on its guard only through other states."""
    surfaces = solver.surfaces
    is_cheap = solver.problem.state_count <= _MAX_CHEAP_STATES
    return (
        surfaces.sliding_count <= MAX_BLOCK_SIZE
        and (surfaces.captured_count if is_cheap else surfaces.higher_order_count) > 0
    )


@inline_function
def _select_full_jacobian(newton: Newton, state_count: int) -> None:
    newton.jacobian_kind = DENSE_JACOBIAN if state_count <= MAX_DENSE_STATES else SPARSE_JACOBIAN
    newton.jacobian_is_stale = 1


@compile_function
def prepare_iteration_matrix(solver: IntegratorState, h: float) -> bool:
    """Factorize the iteration matrix for the step size `h` if necessary. Returns False if Python must do that."""
    newton, n = solver.newton, solver.problem.state_count
    needs_factorization, is_required, sliding_count = (
        False,
        _requires_full_jacobian(solver),
        solver.surfaces.sliding_count,
    )
    if is_required and newton.jacobian_kind == DECAY_JACOBIAN:
        _select_full_jacobian(newton, n)
        newton.slow_step_size = h
    if newton.jacobian_kind != DECAY_JACOBIAN:
        needs_factorization = (
            newton.jacobian_is_stale != 0 or n <= 3 or abs(h / newton.factorized_step_size - 1.0) > 0.1
        )
        is_too_costly = (needs_factorization or sliding_count > 0) and newton.jacobian_net_saving < 0.0
        if not is_required and (h < 0.5 * newton.slow_step_size or is_too_costly or sliding_count > MAX_BLOCK_SIZE):
            newton.jacobian_kind = DECAY_JACOBIAN
    if newton.jacobian_kind == DECAY_JACOBIAN:
        _factorize_decay(solver)
    elif needs_factorization:
        newton.jacobian_net_saving -= 0.0 if is_required else newton.factorization_cost
        if newton.jacobian_kind == SPARSE_JACOBIAN:
            set_tape_inputs(solver, 0, solver.lanes.t)
            execute_tape(solver, solver.problem.rhs_tape)
            return False
        if newton.jacobian_is_stale or n <= 6:
            _compute_jacobian(solver)
        _set_row_weights(solver)
        _factorize_stage_matrix(solver.collocation, newton, n)
        newton.jacobian_is_stale, newton.factorized_step_size = 0, h
    return True


@compile_function
def update_jacobian_policy(solver: IntegratorState, h: float, has_diverged: bool) -> bool:
    """After an attempt of size `h`, update the full Jacobian's net saving. Returns whether to repeat it with that."""
    problem, newton, control = solver.problem, solver.newton, solver.lanes.control
    evaluation_cost = problem.rhs_cost + 30 * problem.state_count + 100 * solver.surfaces.sliding_count
    slow_cost = 2 * _SLOW_ITERATION_COUNT * STAGE_COUNT * evaluation_cost
    constraint_cost = _estimate_constraint_cost(solver)
    full_cost = newton.factorization_cost + constraint_cost
    if newton.jacobian_kind != DECAY_JACOBIAN:
        max_iterations = 6 if newton.jacobian_kind == DENSE_JACOBIAN else _SLOW_ITERATION_COUNT
        newton.jacobian_is_stale = has_diverged or newton.iteration_count > max_iterations
        newton.uses_fine_differences ^= has_diverged and control.consecutive_rejections > 0
        saving = slow_cost * h / newton.slow_step_size if control.error <= 1.0 else 0.0
        newton.jacobian_net_saving = min(
            newton.jacobian_net_saving + saving - (0.0 if _requires_full_jacobian(solver) else constraint_cost),
            _MAX_SAVING * full_cost,
        )
    elif has_diverged or newton.iteration_count > _SLOW_ITERATION_COUNT:
        newton.slow_step_size = 0.25 * h if has_diverged else h
        newton.jacobian_net_saving += slow_cost
        if newton.jacobian_net_saving > _MIN_SAVING * full_cost and solver.surfaces.sliding_count <= MAX_BLOCK_SIZE:
            _select_full_jacobian(newton, problem.state_count)
            return has_diverged
    return False
