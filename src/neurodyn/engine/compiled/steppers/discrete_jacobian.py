"""The linear algebra of an implicit discrete step: correction = (I - scale J)^-1 residual."""

import math

from neurodyn.engine.compiled.evaluation import execute_tape
from neurodyn.engine.compiled.history_buffer import store_constant_segment
from neurodyn.engine.compiled.linalg import factorize_dense, get_column, solve_dense_by_rows, solve_sparse
from neurodyn.engine.discrete_state import MAX_DENSE_DISCRETE_STATES, DiscreteWorkspace
from neurodyn.engine.state import IntegratorState
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import offset_pointer


@inline_function
def evaluate_rhs(solver: IntegratorState, work: DiscreteWorkspace) -> None:
    """Evaluate F at the state in `solver.values`."""
    if work.may_have_zero_delay:
        store_constant_segment(solver.problem, solver.lanes.history, solver.lanes.t, solver.values, 1)
    execute_tape(solver, solver.problem.rhs_tape)
    solver.step.evaluation_count += 1


@compile_function
def factorize_step_matrix(solver: IntegratorState, work: DiscreteWorkspace) -> None:
    """Factorize I - scale J, with J by forward differences at the point where F was just evaluated."""
    n, values, base_rhs = solver.problem.state_count, solver.values, work.scratch
    rhs = offset_pointer(values, solver.problem.rhs_index)
    for i in range(n):
        base_rhs[i] = rhs[i]
    for j in range(n):
        x, column = values[j], get_column(work.dense_lu, j)
        values[j] += math.copysign(
            1e-8 * (abs(x) + abs(work.increment[j]) or min(abs(work.scale * base_rhs[j]), 1e-2))
            + min(0.1 * solver.options.atol[j], 1e-8),
            x,
        )
        evaluate_rhs(solver, work)
        factor = work.scale / (values[j] - x)
        values[j] = x
        for i in range(n):
            slope = (rhs[i] - base_rhs[i]) * factor
            column[i] = (i == j) - (slope if abs(slope) < math.inf else 0.0)
    factorize_dense(work.dense_lu, 0, n)
    work.factorization_count += 1


@compile_function
def solve_for_correction(work: DiscreteWorkspace, n: int) -> None:
    """Fill `work.correction` from `work.residual`, for `n` states."""
    if n <= MAX_DENSE_DISCRETE_STATES:
        for i in range(n):
            work.correction[i] = work.residual[i]
        solve_dense_by_rows(work.dense_lu, work.correction)
    else:
        solve_sparse(work.sparse_lu, work.residual, work.scratch, work.correction)
