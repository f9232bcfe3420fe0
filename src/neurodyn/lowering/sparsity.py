"""Which right-hand sides depend on which switching variables, and how to measure all dependencies at once."""

from functools import reduce
from itertools import chain
from operator import or_

import numpy as np

from neurodyn.lowering.graph import concatenate_slots
from neurodyn.lowering.operations import HistoryOperation, Slots
from neurodyn.lowering.problem import LoweredProblem

_MAX_FULL_PATTERN_SIZE = 64  # entries; a smaller pattern does not repay the import of scipy.sparse


def find_read_slots(problem: LoweredProblem, slots: Slots) -> np.ndarray:
    """For each of the switching variables `slots`, whether any program of `problem` reads it."""
    programs, conditions = problem.programs, problem.conditions.programs if problem.conditions else ()
    operations = chain(programs.rhs, programs.guards, programs.signals, *programs.events, *conditions)
    inputs = (array for operation in operations for array in operation.inputs)
    return np.isin(
        slots, concatenate_slots([problem.rhs_slots, problem.guard_slots, problem.varying_delay_slots, *inputs])
    )


def find_dependent_states(problem: LoweredProblem, slots: Slots) -> tuple[np.ndarray, np.ndarray]:
    """(offsets, states) in CSC form: the states whose right-hand side may depend on each of the `slots`."""
    n, slot_count = problem.state_count, problem.graph.slot_count
    if n * len(slots) <= _MAX_FULL_PATTERN_SIZE:
        return n * np.arange(len(slots) + 1), np.tile(np.arange(n), len(slots))
    from scipy.sparse import csr_array

    def build_pattern(rows: np.ndarray, columns: np.ndarray, column_count: int) -> csr_array:
        return csr_array((np.ones(len(rows), bool), (rows, columns)), shape=(slot_count, column_count))

    pattern = build_pattern(slots, np.arange(len(slots)), len(slots))
    for operation in problem.programs.switched:
        if isinstance(operation, HistoryOperation):
            rows, columns = operation.outputs, operation.delays
        else:
            rows, columns, _ = operation.compute_partials(np.ones(slot_count), 0.0)
        pattern = pattern + build_pattern(rows, columns, slot_count) @ pattern
    by_columns = pattern[problem.rhs_slots].tocsc()
    return by_columns.indptr.astype(np.int64), by_columns.indices.astype(np.int64)


def color_columns(offsets: np.ndarray, rows: np.ndarray, row_count: int) -> np.ndarray:
    """A color for each column of a CSC pattern, by first fit, such that no two columns of a color share a row."""
    colors, used_colors = np.zeros(len(offsets) - 1, np.int64), [0] * row_count  # a bit set for each row
    is_dense = np.diff(offsets) > row_count / 2
    for column in np.flatnonzero(~is_dense).tolist():
        column_rows = rows[offsets[column] : offsets[column + 1]].tolist()
        taken = reduce(or_, (used_colors[row] for row in column_rows), 0)
        lowest_free = ~taken & (taken + 1)
        colors[column] = lowest_free.bit_length() - 1
        for row in column_rows:
            used_colors[row] |= lowest_free
    colors[is_dense] = colors[~is_dense].max(initial=-1) + 1 + np.arange(is_dense.sum())
    return colors


def group_overlapping_rows(offsets: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each row of a CSR pattern, the first row of its component: rows that share a column are connected."""
    parents = list(range(len(offsets) - 1))
    owners: dict[int, int] = {}  # the first row with each column

    def find_root(row: int) -> int:
        while parents[row] != row:
            parents[row] = row = parents[parents[row]]
        return row

    entry_rows = np.repeat(np.arange(len(parents)), np.diff(offsets))
    for row, column in zip(entry_rows.tolist(), columns.tolist(), strict=True):
        first, second = sorted((find_root(row), find_root(owners.setdefault(column, row))))
        parents[second] = first
    return np.array(list(map(find_root, range(len(parents)))), np.int64)
