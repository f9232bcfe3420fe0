"""The iteration matrix I - h^order A J. In the eigenbasis of A it is one complex matrix in each lane.

A conjugate pair of eigenvalues occupies adjacent lanes, in which a vector holds a real and an imaginary part.
"""

import math

from neurodyn.engine.compiled.evaluation import execute_tape_on
from neurodyn.engine.compiled.lane_vectors import swap_neighbors
from neurodyn.engine.compiled.steppers.newton import get_difference_shift
from neurodyn.engine.compiled.steppers.stage_lanes.inputs import READ_SIZE, read_delayed_states, set_times
from neurodyn.engine.stage_lane_state import StageLanes
from neurodyn.engine.state import STAGE_COUNT, VECTOR_WIDTH, IntegratorState
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import offset_pointer
from neurodyn.native.simd import Vec, load, select, splat, store
from neurodyn.native.struct import Floats

_ENTRY_SIZE = 2 * VECTOR_WIDTH  # floats in an entry of `StageLanes.inverse`
_MIDDLE_STAGE = STAGE_COUNT // 2
_MIN_PREDICTED_CHANGE = 100.0  # in tolerances
_COLUMNS_PER_EVALUATION = VECTOR_WIDTH // 2


@inline_function
def multiply_table(table: Floats, vectors: Floats, i: int) -> Vec:
    """The product of `table` and the vector at offset `i` of `vectors`."""
    x = offset_pointer(vectors, i)
    even, odd = load(table, 0) * x[0], load(table, VECTOR_WIDTH) * x[1]
    for j in range(2, STAGE_COUNT - 1, 2):
        even += load(table, VECTOR_WIDTH * j) * x[j]
        odd += load(table, VECTOR_WIDTH * (j + 1)) * x[j + 1]
    return even + (odd + load(table, VECTOR_WIDTH * (STAGE_COUNT - 1)) * x[STAGE_COUNT - 1])


@compile_function
def compute_jacobian(solver: IntegratorState, lanes: StageLanes, is_at_start: bool) -> float:
    """Fill `newton.jacobian` at the start of the step or its predicted middle stage, by central differences.

    A state whose predicted change may be noise keeps its value, since it may rest on a point of infinite slope. A
    delayed state whose argument is inside the step counts as the current state. Returns the sum of the magnitudes of
    the entries.
    """
    n, values, total = solver.problem.state_count, lanes.values, 0.0
    node = 0.0 if is_at_start else lanes.nodes[_MIDDLE_STAGE]
    rhs = offset_pointer(values, VECTOR_WIDTH * solver.problem.rhs_index)
    elapsed, shifts = node * (solver.lanes.control.step_end - solver.lanes.t), lanes.residuals
    set_times(solver, lanes, splat(node))
    for first in range(0, n, _COLUMNS_PER_EVALUATION):
        end = min(first + _COLUMNS_PER_EVALUATION, n)
        for j in range(n):
            start, middle, shift = solver.step.x[j], lanes.stage_values[VECTOR_WIDTH * j + _MIDDLE_STAGE], splat(0.0)
            tolerance = solver.options.atol[j] + solver.options.rtol * abs(start)
            x = middle if not is_at_start and abs(middle - start) > _MIN_PREDICTED_CHANGE * tolerance else start
            if first <= j < end:
                size = get_difference_shift(solver, j, x, solver.step.rhs[j])
                shift = size * load(lanes.shift_signs, VECTOR_WIDTH * (j - first))
            store(shifts, VECTOR_WIDTH * j, shift)
            store(values, VECTOR_WIDTH * j, x + shift)
        if lanes.read_count and not read_delayed_states(solver, lanes):
            return math.nan
        for k in range(lanes.read_count):
            read = offset_pointer(lanes.reads, READ_SIZE * k)
            shift = select(load(values, VECTOR_WIDTH * read[2]) < elapsed, load(shifts, VECTOR_WIDTH * read[0]), 0.0)
            store(values, VECTOR_WIDTH * read[1], load(values, VECTOR_WIDTH * read[1]) + shift)
        if first == 0 or lanes.read_count:
            execute_tape_on(values, solver, lanes.time_tape)
        execute_tape_on(values, solver, lanes.state_tape)
        for j in range(first, end):
            lane_index = 2 * (j - first)
            factor = 0.5 / shifts[VECTOR_WIDTH * j + lane_index]
            for i in range(n):
                slope = (rhs[VECTOR_WIDTH * i + lane_index] - rhs[VECTOR_WIDTH * i + lane_index + 1]) * factor
                solver.newton.jacobian[j * n + i], total = slope, total + abs(slope)
    solver.step.evaluation_count += 2 * n
    return total


@inline_function
def _load_entry(row: Floats, column: int) -> tuple[Vec, Vec]:
    return load(row, _ENTRY_SIZE * column), load(row, _ENTRY_SIZE * column + VECTOR_WIDTH)


@inline_function
def _store_entry(row: Floats, column: int, real: Vec, imaginary: Vec) -> None:
    store(row, _ENTRY_SIZE * column, real)
    store(row, _ENTRY_SIZE * column + VECTOR_WIDTH, imaginary)


@compile_function
def invert_iteration_matrix(lanes: StageLanes, jacobian: Floats, n: int, scale: float) -> None:
    """Fill `lanes.inverse` by Gauss-Jordan elimination, for `scale` = h^order.

    The lanes cannot pivot independently, and none does. A small pivot only slows the iteration or makes it diverge.
    """
    real_part, imaginary_part = _load_entry(lanes.eigenvalues, 0)
    for i in range(n):
        row = offset_pointer(lanes.inverse, _ENTRY_SIZE * n * i)
        for j in range(n):
            slope = -scale * jacobian[j * n + i]
            _store_entry(row, j, slope * real_part + (1.0 if i == j else 0.0), slope * imaginary_part)
    for k in range(n):
        pivot_row = offset_pointer(lanes.inverse, _ENTRY_SIZE * n * k)
        a, b = _load_entry(pivot_row, k)
        factor = 1.0 / (a * a + b * b)
        a, b = a * factor, -b * factor
        _store_entry(pivot_row, k, splat(1.0), splat(0.0))
        for j in range(n):
            c, d = _load_entry(pivot_row, j)
            _store_entry(pivot_row, j, a * c - b * d, a * d + b * c)
        for i in range(n):
            if i != k:
                row = offset_pointer(lanes.inverse, _ENTRY_SIZE * n * i)
                a, b = _load_entry(row, k)
                _store_entry(row, k, splat(0.0), splat(0.0))
                for j in range(n):
                    (c, d), (real, imaginary) = _load_entry(pivot_row, j), _load_entry(row, j)
                    _store_entry(row, j, real - a * c + b * d, imaginary - a * d - b * c)


@inline_function
def solve_in_eigenbasis(lanes: StageLanes, n: int) -> None:
    """Fill `lanes.corrections` from `lanes.transformed`."""
    transformed, corrections = lanes.transformed, lanes.corrections
    for i in range(n):
        row, real_sum, imaginary_sum = offset_pointer(lanes.inverse, _ENTRY_SIZE * n * i), splat(0.0), splat(0.0)
        for j in range(n):
            (real, imaginary), y = _load_entry(row, j), load(transformed, VECTOR_WIDTH * j)
            real_sum, imaginary_sum = real_sum + real * y, imaginary_sum + imaginary * y
        store(corrections, VECTOR_WIDTH * i, real_sum - swap_neighbors(imaginary_sum, imaginary_sum))
