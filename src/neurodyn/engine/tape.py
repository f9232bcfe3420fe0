"""A problem's programs as tapes: integer arrays that compiled code executes, with one function call per operation.

An entry is (function address, entry length, count, output offset, *arguments), and a zero ends the tape. Values have
the layout (slot, lane), so the offsets in a tape are multiplied by the number of lanes.
"""

from functools import partial, singledispatchmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from neurodyn.engine.codegen import Access, generate_loop_source, generate_scalars_source
from neurodyn.expressions.local_features import LocalFeature
from neurodyn.lowering.feature_table import FeatureTable
from neurodyn.lowering.operations import (
    DelayedOperation,
    DenseOperation,
    DerivativeOperation,
    HistoryOperation,
    MapOperation,
    Operation,
    ScalarsOperation,
    SparseOperation,
)
from neurodyn.lowering.problem import LoweredProblem, pad_to_vector_width
from neurodyn.lowering.signal_operations import SourceOperation
from neurodyn.model.array_source import ArraySource
from neurodyn.native.loader import load_function, load_source
from neurodyn.native.struct import allocate_aligned, get_address

_COMPILED_PACKAGE = "neurodyn.engine.compiled."


class TapeBuilder:
    """Encodes programs of `problem` for `lane_count` lanes, and keeps the arrays to which the tapes point."""

    def __init__(self, problem: LoweredProblem, lane_count: int) -> None:
        self.slot_offsets, self.lane_count = problem.slot_offsets, lane_count
        self.cursor_count = 0  # the cached positions in the history buffer that each lane needs
        self.cursors: dict[Operation, np.ndarray] = {}  # the index of that position, for each delayed state
        self._arrays: list[np.ndarray] = []
        self._entries: dict[Operation, list[int]] = {}
        self._derived_builders: dict[int, TapeBuilder] = {}
        self._updaters = problem.updaters
        self.feature_table = FeatureTable(problem)
        self.feature_offset = problem.value_count * lane_count  # the monitor's values follow the slots
        self.value_count = self.feature_offset + 3 * self.feature_table.row_count * lane_count + 2

    def derive_builder(self, problem: LoweredProblem, lane_count: int) -> TapeBuilder:
        """A builder for the same `problem` and another `lane_count`, whose tapes live as long as this one's."""
        return self._derived_builders.setdefault(lane_count, TapeBuilder(problem, lane_count))

    def store_array(self, values: ArrayLike) -> int:
        """The address of an aligned, zero-padded copy of `values`, which lives as long as the tapes."""
        values = np.asarray(values)
        copy = allocate_aligned(*values.shape, dtype=np.float64 if values.dtype.kind == "f" else np.int64)
        copy[...] = values
        self._arrays.append(copy)
        return get_address(copy)

    def build_tape(self, program: list[Operation]) -> np.ndarray:
        for operation in program:
            if operation not in self._entries:
                function, count, *arguments = self._encode_operation(operation)
                if rows := self.feature_table.rows.get(operation):
                    first_row = self.feature_offset + rows[0].rows.start * self.lane_count
                    arguments += [first_row, self.feature_table.row_count * self.lane_count, self.value_count - 1]
                if isinstance(operation, MapOperation | ScalarsOperation):
                    arguments.append(self.value_count - 2)
                output_offset = self.slot_offsets[operation.outputs[0]] * self.lane_count
                self._entries[operation] = [function.address, 4 + len(arguments), count, output_offset, *arguments]
        return np.array([*(word for operation in program for word in self._entries[operation]), 0], np.int64)

    def _get_features(self, operation: Operation) -> list[LocalFeature]:
        return [rows.feature for rows in self.feature_table.rows.get(operation, ())]

    @singledispatchmethod
    def _encode_operation(self, operation: Operation) -> list[Any]:
        """[compiled function, count, *arguments] of the entry of `operation`."""
        raise TypeError(f"there is no tape entry for {type(operation).__name__}")

    @_encode_operation.register
    def _encode_map(self, operation: MapOperation) -> list[Any]:
        features = self._get_features(operation)
        if len(operation.outputs) == 1:
            return self._encode_templates(operation.to_scalars(), features)
        input_offsets = [self.slot_offsets[slots] for slots in operation.inputs]
        accesses = [_classify_access(offsets) for offsets in input_offsets]
        function = load_source(generate_loop_source(operation.template, accesses, self.lane_count, features))
        operands = [
            self.store_array(offsets * self.lane_count) if access == "gather" else offsets[0] * self.lane_count
            for offsets, access in zip(input_offsets, accesses, strict=True)
        ]
        return [function, len(operation.outputs) * self.lane_count, *operands]

    @_encode_operation.register
    def _encode_scalars(self, operation: ScalarsOperation) -> list[Any]:
        return self._encode_templates(operation, self._get_features(operation))

    def _encode_templates(self, operation: ScalarsOperation, features: list[LocalFeature]) -> list[Any]:
        source = generate_scalars_source(operation.templates, len(operation.inputs), self.lane_count, features)
        function = load_source(source)
        return [function, 0, *(self.slot_offsets[slots[0]] * self.lane_count for slots in operation.inputs)]

    @_encode_operation.register
    def _encode_signal(self, operation: SourceOperation) -> list[Any]:
        from neurodyn.engine.signal_entries import encode_signal_operation

        return encode_signal_operation(operation, self.slot_offsets, self.lane_count, self.store_array)

    @_encode_operation.register
    def _encode_dense(self, operation: DenseOperation) -> list[Any]:
        row_count, column_count = operation.source.shape
        panels = allocate_aligned(pad_to_vector_width(row_count) // 8, column_count, 8)
        self._updaters.append(partial(_write_panels, operation.source, panels))
        _write_panels(operation.source, panels)
        function = load_function(
            _COMPILED_PACKAGE + "products", "multiply_dense" if self.lane_count == 1 else "multiply_dense_in_lanes"
        )
        input_offset = self.slot_offsets[operation.inputs[0][0]] * self.lane_count
        return [function, row_count, input_offset, column_count, get_address(panels)]

    @_encode_operation.register
    def _encode_sparse(self, operation: SparseOperation) -> list[Any]:
        is_sorted = (operation.rows[:-1] <= operation.rows[1:]).all()
        order = slice(None) if is_sorted else np.argsort(operation.rows, kind="stable")
        row_ends = np.cumsum(np.bincount(operation.rows, minlength=len(operation.outputs)))
        input_offsets = self.slot_offsets[operation.inputs[0][operation.columns[order]]] * self.lane_count
        function = load_function(
            _COMPILED_PACKAGE + "products", "multiply_sparse" if self.lane_count == 1 else "multiply_sparse_in_lanes"
        )
        weights = np.ascontiguousarray(operation.weights[order], float)  # scalar loads need no padded copy
        self._arrays += [row_ends, input_offsets, weights]
        return [function, len(operation.outputs), *map(get_address, self._arrays[-3:])]

    @_encode_operation.register
    def _encode_delayed(self, operation: DelayedOperation) -> list[Any]:
        states, delays = self.slot_offsets[operation.states], self.slot_offsets[operation.delays]
        cursor, count = self.cursor_count, len(states)
        if _classify_access(delays) == "broadcast" and (count == 1 or _classify_access(states) == "contiguous"):
            self.cursor_count, self.cursors[operation] = cursor + 1, np.full(count, cursor)
            name = "evaluate_delayed_block" if self.lane_count == 1 else "evaluate_delayed_block_in_lanes"
            function = load_function(_COMPILED_PACKAGE + "delayed_states", name)
            return [function, count, states[0], delays[0] * self.lane_count, cursor]
        self.cursor_count, self.cursors[operation] = cursor + count, cursor + np.arange(count)
        function = load_function(_COMPILED_PACKAGE + "delayed_states", "evaluate_delayed_states")
        return [function, count, self.store_array(states), self.store_array(delays * self.lane_count), cursor]

    @_encode_operation.register
    def _encode_derivatives(self, operation: DerivativeOperation) -> list[Any]:
        states, delays = self.slot_offsets[operation.states], self.slot_offsets[operation.delays] * self.lane_count
        function = load_function(_COMPILED_PACKAGE + "neutral", "evaluate_delayed_derivatives")
        cursor, self.cursor_count = self.cursor_count, self.cursor_count + len(states)
        return [function, len(states), self.store_array(states), self.store_array(delays), cursor]


class Tapes(TapeBuilder):
    """One tape for each of `problem.programs`, for `lane_count` lanes. Tapes are read-only, so threads share them."""

    def __init__(self, problem: LoweredProblem, lane_count: int) -> None:
        super().__init__(problem, lane_count)
        self.feature_arguments = self.build_tape(self.feature_table.program)
        programs = problem.programs
        self.setup = self.build_tape(programs.setup)
        self.rhs = self.build_tape(programs.rhs)
        self.undelayed = self.build_tape([each for each in programs.rhs if not isinstance(each, HistoryOperation)])
        self.switched = self.build_tape(programs.switched)
        self.guards = self.build_tape(programs.guards)
        self.events = [self.build_tape(program) for program in programs.events]
        self.signals = self.build_tape(programs.signals)
        self.conditions = (
            [self.build_tape(program) for program in problem.conditions.programs] if problem.conditions else []
        )


def _write_panels(source: ArraySource, panels: np.ndarray) -> None:
    """Copy the matrix of `source` to `panels`, whose axes are (row // 8, column, row % 8)."""
    matrix = source.current_values
    full_count, rows = len(matrix) // 8, panels.transpose(0, 2, 1)
    rows[:full_count] = matrix[: 8 * full_count].reshape(full_count, 8, matrix.shape[1])
    if len(matrix) % 8:
        rows[full_count, : len(matrix) % 8] = matrix[8 * full_count :]


def _classify_access(offsets: np.ndarray) -> Access:
    strides = np.diff(offsets)
    return "broadcast" if not strides.any() else "contiguous" if (strides == 1).all() else "gather"
