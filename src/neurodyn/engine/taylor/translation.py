"""From the right-hand side of a lowered problem to a graph of series.

The terms that do not depend on the present state, such as delayed states, are known over the whole step. They are the
forcing: the tapes evaluate them at Chebyshev points, and their interpolants enter the series.
"""

import contextlib

import numpy as np

from neurodyn.engine.state import VECTOR_WIDTH
from neurodyn.engine.tape import Tapes
from neurodyn.engine.taylor.kernel import KernelStructure, MonitoredArgument
from neurodyn.engine.taylor.series import UNSUPPORTED_FUNCTIONS, SeriesGraph
from neurodyn.expressions import Expr
from neurodyn.expressions.functions import KINK_FUNCTIONS
from neurodyn.lowering.graph import STATE, TIME
from neurodyn.lowering.operations import (
    DelayedOperation,
    DenseOperation,
    LinearOperation,
    MapOperation,
    Operation,
    ScalarsOperation,
    Slots,
)
from neurodyn.lowering.problem import LoweredProblem, pad_to_vector_width
from neurodyn.native.backend import IS_PYTHON
from neurodyn.native.target import has_wide_registers

_MAX_INLINE_PRODUCTS = 150  # of vectors, in one matrix; a larger one is left to its tape entry
_MIN_STATES_FOR_LOOP = 17
_MAX_STATES = 2000
_MAX_KINKS = 64  # with more, steps that end at every crossing are too short
_MAX_DEPTH = 100  # of the graph, which is traced by recursion


class UnsupportedProblemError(Exception):
    """The Taylor stepper cannot treat the problem."""


def translate_problem(problem: LoweredProblem, tapes: Tapes) -> Translation:
    """The translation of `problem`: with a loop if it is a large network, so that the code does not grow with it."""
    if problem.state_count > _MAX_STATES:
        raise UnsupportedProblemError("the series would take too much memory")
    if tapes.lane_count == 1 and problem.state_count >= _MIN_STATES_FOR_LOOP:
        with contextlib.suppress(UnsupportedProblemError):
            return Translation(problem, tapes, has_loop=True)
    return Translation(problem, tapes, has_loop=False)


class Translation:
    """The `graph` of `problem`, and the data that its generated code reads.

    Offsets are those of the problem's values in one lane. A vector holds `size` adjacent ones. With `has_loop`, only
    the first vector of each operation is translated, which requires that they all act elementwise on all states.
    """

    def __init__(self, problem: LoweredProblem, tapes: Tapes, has_loop: bool) -> None:
        self._problem, self._tapes, self._lane_count = problem, tapes, tapes.lane_count
        self.size = 1 if self._lane_count > 1 else 8 if has_wide_registers() and problem.state_count > 4 else 4
        self._loop_count = -(-problem.state_count // self.size) if has_loop else 0
        self._vector_offsets = set(range(problem.state_count))  # those that only a loop over vectors computes
        self.graph = SeriesGraph()
        self.weights = [0.0]
        self.has_calls = False
        self.products: list[Operation] = []
        self.batched_products: list[list[int]] = []
        self.kink_sizes: dict[int, int] = {}  # by node
        self.forcing_indices: dict[int, int] = {}  # the position of each sampled vector, by its value index
        self._arguments: list[MonitoredArgument] = []
        self._forcing_offsets: list[int] = []
        self._sampled_operations: dict[int, Operation] = {}  # those that only the tapes execute, by output offset
        self._read_slots: list[int] = []  # an output of each of them that the series read

        # The node, and the index in its vector, of each offset that is not constant.
        self._elements = {int(problem.slot_offsets[problem.time_slots[0]]): (self.graph.add_node("time"), 0)}
        vectors = self._split_offsets(problem.state_slots)
        for i, offsets in enumerate(vectors):
            self._define_elements(offsets, self.graph.add_node("state", (), i))
        for operation in problem.graph.select_operations([problem.rhs_slots]):
            self._add_operation(operation)
        self._rhs = [
            self._gather_offsets(offsets, is_padded=True) for offsets in self._split_offsets(problem.rhs_slots)
        ]
        self.forcing_program = problem.graph.select_operations([np.array(self._read_slots, int)])
        self._check_graph()
        if self._lane_count == 1:
            self._batch_products()

    def create_structure(self, order: int) -> KernelStructure:
        state_count, lane_count = self._problem.state_count, self._lane_count
        if lane_count > 1 and not self.has_calls and not has_wide_registers():
            lane_count //= 2  # half the code, and fewer spilled registers
        return KernelStructure(
            nodes=tuple(self.graph.nodes),
            rhs=tuple(self._rhs),
            kinks=tuple(self.kink_sizes.items()),
            arguments=tuple(self._arguments),
            forcing_offsets=tuple(self._forcing_offsets),
            sample_size=len(self.forcing_indices) * VECTOR_WIDTH,
            array_size=pad_to_vector_width(state_count * self._lane_count),
            lane_count=lane_count,
            width=self.size * lane_count,
            pitch=pad_to_vector_width(state_count) if self._loop_count else self.size * self._lane_count,
            order=order,
            loop_count=self._loop_count,
        )

    def _check_graph(self) -> None:
        depths: list[int] = []
        for node, is_varying in zip(self.graph.nodes, self.graph.is_varying, strict=True):
            depths.append(1 + max((depths[arg] for arg in node.args), default=0))
            if (is_varying and node.op in UNSUPPORTED_FUNCTIONS) or node.op == "polygamma":
                raise UnsupportedProblemError(f"{node.op} has no recurrence")
        if max(depths) > _MAX_DEPTH or sum(self.kink_sizes.values()) > (0 if self._loop_count else _MAX_KINKS):
            raise UnsupportedProblemError("the formulas are too deep, or have too many kinks")

    def _split_offsets(self, slots: Slots) -> list[list[int]]:
        offsets = self._problem.slot_offsets[slots].tolist()
        if self._loop_count:
            first, count = offsets[0], self._problem.state_count
            if offsets != [first] * count and (first % VECTOR_WIDTH or offsets != list(range(first, first + count))):
                raise UnsupportedProblemError("an operation does not act on all states in their order")
            return [offsets[: self.size]]
        return [offsets[first : first + self.size] for first in range(0, len(offsets), self.size)]

    def _define_elements(self, offsets: list[int], node: int) -> None:
        self._elements.update((offset, (node, index)) for index, offset in enumerate(offsets))

    def _find_sample_offset(self, offset: int) -> int:
        """The position of the value `offset` in a row of samples, to which all outputs of its operation are added."""
        operation, index = self._sampled_operations[offset], offset * self._lane_count
        first = int(self._problem.slot_offsets[operation.outputs[0]]) * self._lane_count
        if first not in self.forcing_indices:
            self._read_slots.append(operation.outputs[0])
            for k in range(0, len(operation.outputs) * self._lane_count, VECTOR_WIDTH):
                self.forcing_indices[first + k] = len(self.forcing_indices)
        return self.forcing_indices[first] * VECTOR_WIDTH + index - first

    def _batch_products(self) -> None:
        """Move the dense products that end the forcing out of its tape, to apply each matrix to all samples at once."""
        graph, offsets = self._problem.graph, self._problem.slot_offsets
        input_blocks = graph.find_blocks(slots for operation in self.forcing_program for slots in operation.inputs)
        for operation in list(self.forcing_program):
            if isinstance(operation, DenseOperation) and input_blocks.isdisjoint(
                graph.find_blocks([operation.outputs])
            ):
                ends = (operation.inputs[0][0], operation.outputs[0])
                positions = [self._find_sample_offset(int(offsets[slot])) for slot in ends]
                self.batched_products.append([self._add_entry(operation), *positions])
                self.forcing_program.remove(operation)

    def _get_element(self, offset: int) -> tuple[int, int]:
        if offset in self._sampled_operations and offset not in self._elements:
            sample_offset = self._find_sample_offset(offset) - offset % self.size
            if sample_offset not in self._forcing_offsets:
                self._forcing_offsets.append(sample_offset)
            node = self.graph.add_node("forcing", (), self._forcing_offsets.index(sample_offset))
            self._elements[offset] = node, offset % self.size
        if offset in self._elements:
            return self._elements[offset]
        return self.graph.add_node("constant", (), (offset * self._lane_count, 1)), 0

    def _gather_offsets(self, offsets: list[int], is_padded: bool = False) -> int:
        """The node of the vector of `offsets`, or of a scalar if they are equal. If `is_padded`, zeros follow them."""
        graph, first = self.graph, offsets[0]
        if self.size == 1:
            return self._get_element(first)[0]
        is_contiguous = len(offsets) > 1 and offsets == list(range(first, first + len(offsets)))
        if is_contiguous and not any(
            offset in self._elements or offset in self._sampled_operations for offset in offsets
        ):
            elements = [(graph.add_node("constant", (), (first, self.size)), index) for index in range(len(offsets))]
        else:
            elements = [self._get_element(offset) for offset in offsets]
        nodes = list(dict.fromkeys(node for node, _ in elements))
        is_whole = len(offsets) > 1 and elements == [(nodes[0], index) for index in range(len(offsets))]
        if self._loop_count:
            if is_padded and (not is_whole or self._problem.state_count % self.size):
                return graph.add_node("masked", (self._gather_offsets(offsets),))
            if not is_whole and (len(set(offsets)) > 1 or first in self._vector_offsets):
                raise UnsupportedProblemError("an operand is one element of a vector")
        if is_whole and not (is_padded and len(offsets) < self.size):
            return nodes[0]
        positions: list[tuple[int, int] | None] = [(nodes.index(node), index) for node, index in elements]
        if is_padded or len(set(offsets)) > 1:
            positions += [None if is_padded else positions[-1]] * (self.size - len(positions))
        else:
            del positions[1:]
        return graph.add_node("pack", tuple(nodes), tuple(positions))

    def _add_operation(self, operation: Operation) -> None:
        graph, offsets = self._problem.graph, self._problem.slot_offsets
        if not isinstance(operation, DelayedOperation | LinearOperation | MapOperation | ScalarsOperation):
            raise UnsupportedProblemError(f"{type(operation).__name__} has no recurrence")
        if isinstance(operation, DelayedOperation) and graph.get_dependencies(operation.delays) & STATE:
            raise UnsupportedProblemError("a delay depends on the state")
        dependencies = graph.get_dependencies(operation.outputs)
        is_sampled = dependencies & TIME and not dependencies & STATE and self._is_sampled(operation)
        if is_sampled or not isinstance(operation, ScalarsOperation):
            self._vector_offsets.update(offsets[operation.outputs].tolist())
        elif self._loop_count and len(operation.outputs) >= self._problem.state_count:
            raise UnsupportedProblemError("the formulas differ between the states")
        if is_sampled:
            self._sampled_operations.update(dict.fromkeys(offsets[operation.outputs].tolist(), operation))
        elif isinstance(operation, LinearOperation):
            self._add_product(operation)
        elif isinstance(operation, MapOperation) and len(operation.outputs) > 1:
            inputs = [
                self._split_offsets(np.broadcast_to(slots, operation.outputs.shape)) for slots in operation.inputs
            ]
            for i, outputs in enumerate(self._split_offsets(operation.outputs)):
                operands = [self._gather_offsets(vectors[i]) for vectors in inputs]
                self._define_elements(outputs, self._add_template(operation.template, operands, len(outputs)))
                self._add_arguments(operation, operands, i * self.size, len(outputs))
        elif isinstance(operation, MapOperation | ScalarsOperation):
            scalars = operation.to_scalars() if isinstance(operation, MapOperation) else operation
            operands = [self._gather_offsets([int(offsets[slots[0]])]) for slots in scalars.inputs]
            for offset, template in zip(offsets[scalars.outputs].tolist(), scalars.templates, strict=True):
                self._define_elements([offset], self._add_template(template, operands, 1))
            self._add_arguments(operation, operands, 0, 1)

    def _is_sampled(self, operation: Operation) -> bool:
        """Whether `operation`, which is independent of the state, is part of the forcing. A sine of the time is not."""
        if isinstance(operation, DelayedOperation):
            return True
        inputs = self._problem.slot_offsets[np.concatenate(operation.inputs)].tolist()
        return operation in self._tapes.feature_table.rows or not self._sampled_operations.keys().isdisjoint(inputs)

    def _add_template(self, template: Expr, operands: list[int], size: int) -> int:
        for subtree in template.iterate_nodes():
            if (
                subtree.op in KINK_FUNCTIONS
                and self.graph.is_varying[node := self.graph.add_formula(subtree, operands)]
            ):
                self.kink_sizes[node] = max(self.kink_sizes.get(node, 0), size)
        return self.graph.add_formula(template, operands)

    def _add_arguments(self, operation: Operation, operands: list[int], first: int, size: int) -> None:
        """Monitor the features of `size` outputs of `operation` from `first` on, except the located kinks."""
        table = self._tapes.feature_table
        for each in table.rows.get(operation, ()):
            if each.feature.node.op not in KINK_FUNCTIONS:
                node = self._add_template(each.feature.argument, operands, size)
                offset = self._tapes.feature_offset + (each.rows.start + first) * self._lane_count
                width = each.feature.scale.width if each.feature.scale else 0.0
                maximum_offset = offset + table.row_count * self._lane_count
                self._arguments.append(MonitoredArgument(node, size, offset, maximum_offset, width))

    def _add_product(self, operation: LinearOperation) -> None:
        """A block is one input times a vector of weights. A dense matrix is read from its tape entry, never copied."""
        graph, inputs = self.graph, self._problem.slot_offsets[operation.inputs[0]].tolist()
        outputs, column_count = self._split_offsets(operation.outputs), len(inputs)
        if isinstance(operation, DenseOperation):
            blocks = np.arange(len(outputs) * column_count)
        else:
            rows, columns, weights = operation.get_entries()
            blocks, block_indices = np.unique(rows // self.size * column_count + columns, return_inverse=True)
        if self._loop_count or len(blocks) > _MAX_INLINE_PRODUCTS:
            self._add_tape_product(operation, inputs, outputs)
            return
        if isinstance(operation, DenseOperation):
            entry, rows = self._add_entry(operation), blocks // column_count * self.size
            weight_offsets = (rows // 8 * column_count + blocks % column_count) * 8 + rows % 8
        else:
            block_weights = np.zeros((len(blocks), self.size))
            np.add.at(block_weights, (block_indices, rows % self.size), weights)
            entry, weight_offsets = None, len(self.weights) + self.size * np.arange(len(blocks))
            self.weights += block_weights.ravel().tolist()
        terms: list[list[int]] = [[] for _ in outputs]
        for block, offset in zip(blocks.tolist(), weight_offsets.tolist(), strict=True):
            weight = graph.add_node("weight", (), (offset, self.size, entry))
            operand = self._gather_offsets([inputs[block % column_count]])
            terms[block // column_count].append(graph.add_node("mul", (weight, operand)))
        for offsets, products in zip(outputs, terms, strict=True):
            node = graph.add_node("add", tuple(products)) if products else graph.add_node("weight", (), (0, 1, None))
            self._define_elements(offsets, node)

    def _add_entry(self, operation: Operation) -> int:
        """Append `operation` to `products`, and return the offset of its entry in their tape."""
        self.products.append(operation)
        return len(self._tapes.build_tape(self.products[:-1])) - 1

    def _add_tape_product(self, operation: Operation, inputs: list[int], outputs: list[list[int]]) -> None:
        if IS_PYTHON:
            raise UnsupportedProblemError("generated code cannot call the interpreter")
        if self._loop_count:
            vectors = self._split_offsets(operation.inputs[0])
            firsts = [vectors[0][0]]
        else:
            firsts, used_offsets = sorted({offset - offset % self.size for offset in inputs}), set(inputs)
            vectors = [[k if k in used_offsets else inputs[0] for k in range(i, i + self.size)] for i in firsts]
        value = (self._add_entry(operation), tuple(first * self._lane_count for first in firsts))
        product, self.has_calls = self.graph.add_node("product", tuple(map(self._gather_offsets, vectors)), value), True
        for offsets in outputs:
            self._define_elements(offsets, self.graph.add_node("output", (product,), offsets[0] * self._lane_count))
