"""A straight-line program over slots, with the dependencies between its operations."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurodyn.expressions import Expr
from neurodyn.lowering.operations import (
    DelayedOperation,
    DenseOperation,
    DerivativeOperation,
    HistoryOperation,
    MapOperation,
    Operation,
    ScalarsOperation,
    Slots,
    SparseOperation,
)
from neurodyn.model.array_source import ArraySource, to_array_source
from neurodyn.model.formula_array import FormulaArray

# Dependency flags: what a slot's value depends on. A slot without flags is constant during a member's run.
TIME, STATE, SWITCH = 1, 2, 4


def make_slot_reference(slot: Any) -> Expr:
    """The formula that reads `slot`. In a lowered formula, the value of a name is a slot number."""
    return Expr("name", (), int(slot))


def find_referenced_slots(expr: Expr) -> Slots:
    """The slots that the lowered formula `expr` reads, in any order."""
    return np.array(list(expr.get_free_names()), int)


def concatenate_slots(arrays: Iterable[Slots]) -> Slots:
    """The flattened `arrays` as one, which is an integer array also when there are none."""
    return np.concatenate([np.zeros(0, int), *map(np.ravel, arrays)])


def _is_dense(matrix: Any) -> bool:
    return isinstance(matrix, np.ndarray) and (matrix.size <= 4096 or int(np.count_nonzero(matrix)) > 0.1 * matrix.size)


@dataclass(eq=False)
class SlotBlock:
    """Slots that are contiguous in memory. `operation` computes them from the blocks with indices `input_blocks`."""

    slots: Slots
    dependencies: int
    source: ArraySource  # of the initial values: one for all slots, or one for each
    operation: Operation | None = None
    input_blocks: set[int] = field(default_factory=set)

    @property
    def initial_values(self) -> np.ndarray:
        return np.ravel(self.source.read_values())


class OperationGraph:
    """Blocks of slots in topological order. Each `add_*` method appends a block and returns its slots."""

    def __init__(self) -> None:
        self.blocks: list[SlotBlock] = []
        self.slot_count = 0
        self._block_starts: list[int] = []

    def allocate_slots(self, count: int, dependencies: int = 0, initial_values: ArrayLike | ArraySource = 0.0) -> Slots:
        """`count` slots that no operation computes."""
        slots = np.arange(self.slot_count, self.slot_count + count)
        if count:
            self.blocks.append(SlotBlock(slots, dependencies, to_array_source(initial_values)))
            self._block_starts.append(self.slot_count)
            self.slot_count += count
        return slots

    def add_constants(self, values: ArrayLike | FormulaArray) -> Slots:
        source = to_array_source(values)
        return self.allocate_slots(math.prod(source.shape), initial_values=source)

    def add_operation(self, kind: type[Operation], count: int, inputs: Sequence[Slots], *arguments: Any) -> Slots:
        """The `count` outputs of the operation kind(outputs, inputs, *arguments)."""
        input_blocks = self.find_blocks(inputs)
        dependencies = self._combine_dependencies(input_blocks)
        if issubclass(kind, HistoryOperation):
            dependencies = dependencies & ~STATE | TIME
        outputs = self.allocate_slots(count, dependencies)
        if count:
            self.blocks[-1].operation, self.blocks[-1].input_blocks = kind(outputs, inputs, *arguments), input_blocks
        return outputs

    def add_map(self, template: Expr, inputs: Sequence[Slots], count: int) -> Slots:
        return self.add_operation(MapOperation, count, inputs, template)

    def add_scalars(self, templates: tuple[Expr, ...], inputs: Slots) -> Slots:
        return self.add_operation(ScalarsOperation, len(templates), list(inputs.reshape(-1, 1)), templates)

    def add_delayed(self, states: Slots, delays: Slots) -> Slots:
        return self.add_operation(DelayedOperation, len(states), [states, delays])

    def add_derivatives(self, states: Slots, delays: Slots) -> Slots:
        return self.add_operation(DerivativeOperation, len(states), [states, delays])

    def add_dense(self, matrix: np.ndarray | ArraySource, x: Slots) -> Slots:
        source = to_array_source(matrix)
        return self.add_operation(DenseOperation, source.shape[0], [self.make_contiguous(x)], source)

    def add_sparse(self, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, x: Slots, count: int) -> Slots:
        return self.add_operation(SparseOperation, count, [x], rows, columns, weights)

    def add_matrix_product(self, matrix: Any, x: Slots) -> Slots:
        """matrix @ x for a NumPy, SciPy sparse or formula array, as a dense or a sparse operation by its density."""
        source = to_array_source(matrix)
        if source.test_values(_is_dense):
            return self.add_dense(source, x)
        matrix = source.read_values()
        if isinstance(matrix, np.ndarray):
            rows, columns = np.nonzero(matrix)
            return self.add_weighted_sums(rows, columns, matrix[rows, columns], x, len(matrix))
        entries = matrix.tocoo(copy=False)
        return self.add_weighted_sums(entries.row, entries.col, entries.data, x, matrix.shape[0])

    def add_weighted_sums(self, rows: ArrayLike, columns: ArrayLike, weights: ArrayLike, x: Slots, count: int) -> Slots:
        """`count` sums, where entry k adds weights[k] x[columns[k]] to the sum rows[k]; dense if that is faster."""
        rows, columns, weights = np.asarray(rows, int), np.asarray(columns, int), np.asarray(weights, float)
        if len(weights) > 0.2 * count * len(x) and len(weights) > 16:
            matrix = np.zeros((count, len(x)))
            np.add.at(matrix, (rows, columns), weights)
            return self.add_dense(matrix, x)
        return self.add_sparse(rows, columns, weights, x, count)

    def make_contiguous(self, x: Slots) -> Slots:
        """`x` if it is contiguous in memory, and otherwise a contiguous copy."""
        if len(self.find_blocks([x])) == 1 and (np.diff(x) == 1).all():
            return x
        return self.add_map(make_slot_reference(0), [x], len(x))

    def get_block_indices(self, slots: Slots) -> np.ndarray:
        """The index into `blocks` of each of the `slots`."""
        return np.searchsorted(self._block_starts, slots, side="right") - 1

    def find_blocks(self, slot_arrays: Iterable[Slots]) -> set[int]:
        """The indices of the blocks that contain any slot of `slot_arrays`."""
        return set(np.flatnonzero(np.bincount(self.get_block_indices(concatenate_slots(slot_arrays)))).tolist())

    def get_dependencies(self, slots: Slots) -> int:
        """The union of the dependency flags of `slots`."""
        return self._combine_dependencies(self.find_blocks([slots]))

    def select_operations(self, outputs: Iterable[Slots], dependencies: int = TIME | STATE | SWITCH) -> list[Operation]:
        """In execution order, the operations that `outputs` require and that have one of the flags `dependencies`."""
        required = self.find_blocks(outputs)
        for index in reversed(range(len(self.blocks))):
            if index in required:
                required |= self.blocks[index].input_blocks
        blocks = (self.blocks[index] for index in sorted(required))
        return [block.operation for block in blocks if block.operation and block.dependencies & dependencies]

    def select_constant_operations(self) -> list[Operation]:
        """The operations whose outputs are constant during a member's run."""
        return [block.operation for block in self.blocks if block.operation and not block.dependencies]

    def _combine_dependencies(self, block_indices: Iterable[int]) -> int:
        flags = 0
        for index in block_indices:
            flags |= self.blocks[index].dependencies
        return flags
