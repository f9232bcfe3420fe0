"""The local features of a lowered problem: the arguments whose range the engine monitors in each step.

Each monitored argument has a row. The rows of a map with n outputs form one block for each feature, padded to a
multiple of 8, so that the generated loop updates them as vectors.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from neurodyn.expressions import Expr, evaluate_formula
from neurodyn.expressions.functions import KINK_FUNCTIONS, PERIODIC_SCALE
from neurodyn.expressions.local_features import FeatureKind, LocalFeature, find_local_features
from neurodyn.lowering.graph import STATE, TIME, concatenate_slots
from neurodyn.lowering.operations import HistoryOperation, MapOperation, Operation, ScalarsOperation
from neurodyn.lowering.problem import LoweredProblem, pad_to_vector_width

# Jumps and branch cuts are switching surfaces.
_MONITORED_KINDS = frozenset({FeatureKind.KINK, FeatureKind.DOMAIN_EDGE, FeatureKind.POLE, FeatureKind.SCALE})


@dataclass(frozen=True)
class FeatureRows:
    """The `rows` of `feature`. `magnitudes` are those of the constant terms of its argument.

    A kink `is_nonlinear` unless its argument is piecewise linear in the time and the present and delayed states.
    """

    feature: LocalFeature
    rows: slice
    magnitudes: Any
    is_nonlinear: bool


class FeatureTable:
    """The features of `problem`, by operation. `program` evaluates all of their arguments."""

    def __init__(self, problem: LoweredProblem) -> None:
        self._problem, self.row_count = problem, 0
        self.rows: dict[Operation, list[FeatureRows]] = {}
        if not problem.grid:
            features = dict(self._iterate_features())
            for operation in sorted(features, key=lambda each: _get_width(each) == 1):  # blocks first, to align them
                self.rows[operation] = [self._allocate_rows(operation, feature) for feature in features[operation]]
        self.row_count = pad_to_vector_width(self.row_count)
        self.program = problem.graph.select_operations([each.outputs for each in self.rows]) if self.rows else []

    def _iterate_features(self) -> Iterator[tuple[Operation, list[LocalFeature]]]:
        """A sine is nowhere flat, so error control resolves it; it is monitored only inside a feature or a guard."""
        problem, graph = self._problem, self._problem.graph
        rhs_operations = set(graph.select_operations([problem.rhs_slots]))
        inner_blocks = graph.find_blocks([problem.guard_slots])  # those on which a guard or a feature depends
        for operation in reversed(graph.select_operations([problem.rhs_slots, problem.guard_slots])):
            block_index = int(graph.get_block_indices(operation.outputs[0]))
            is_inner, features = block_index in inner_blocks, []
            if isinstance(operation, MapOperation | ScalarsOperation):
                features = self._find_operation_features(operation)
                inner_nodes = {node for each in features for node in each.argument.iterate_nodes()}
                features = [
                    each
                    for each in features
                    if (each.scale is not PERIODIC_SCALE or is_inner or each.node in inner_nodes)
                    and (each.kind is not FeatureKind.KINK or operation in rhs_operations)
                ]
            if features:
                yield operation, features
            if is_inner and not isinstance(operation, HistoryOperation):
                inner_blocks |= graph.blocks[block_index].input_blocks
            elif features:
                names: set[Any] = set().union(*(each.argument.get_free_names() for each in features))
                inner_blocks |= graph.find_blocks(operation.inputs[k] for k in names)

    def _find_operation_features(self, operation: MapOperation | ScalarsOperation) -> list[LocalFeature]:
        features = find_local_features(_sum_templates(operation), lambda expr: self._get_constant(operation, expr))
        return [each for each in features if each.kind in _MONITORED_KINDS]

    def _get_constant(self, operation: Operation, expr: Expr) -> np.ndarray | None:
        """None if `expr` varies during a step, and otherwise its values, or NaN if they are unknown before the run."""
        problem, graph = self._problem, self._problem.graph
        names: set[Any] = expr.get_free_names()
        slots = concatenate_slots(operation.inputs[k] for k in names)
        blocks = [graph.blocks[index] for index in graph.find_blocks([slots])]
        if any(block.dependencies & (TIME | STATE) for block in blocks):
            return None
        varied_slots = set(problem.parameter_slots.values())
        if any(block.operation or block.dependencies or block.slots[0] in varied_slots for block in blocks):
            return np.array(np.nan)
        operands = {k: problem.get_initial_values(operation.inputs[k]) for k in names}
        return np.asarray(evaluate_formula(expr, operands))

    @cached_property
    def _nonlinear_blocks(self) -> set[int]:
        """The indices of the blocks that are not piecewise linear in the time and the present and delayed states."""
        indices: set[int] = set()
        for index, block in enumerate(self._problem.graph.blocks):
            operation = block.operation
            if not indices.isdisjoint(block.input_blocks) or (
                isinstance(operation, MapOperation | ScalarsOperation)
                and self._has_nonlinear_node(operation, _sum_templates(operation))
            ):
                indices.add(index)
        return indices

    def _has_nonlinear_node(self, operation: Operation, expr: Expr) -> bool:
        """Whether `expr` is not piecewise linear in the inputs of `operation` that vary during a step."""
        names: set[Any] = expr.get_free_names()
        varying = {k for k in names if self._problem.graph.get_dependencies(operation.inputs[k]) & (TIME | STATE)}
        for node in expr.iterate_nodes():
            if node.op not in KINK_FUNCTIONS | {"add", "neg"}:
                flags = [not varying.isdisjoint(arg.get_free_names()) for arg in node.args]
                if all(flags) if node.op == "mul" else flags[1] if node.op == "div" else any(flags):
                    return True
        return False

    def _is_argument_nonlinear(self, operation: Operation, argument: Expr) -> bool:
        names: set[Any] = argument.get_free_names()
        blocks = self._problem.graph.find_blocks(operation.inputs[k] for k in names)
        return self._has_nonlinear_node(operation, argument) or not self._nonlinear_blocks.isdisjoint(blocks)

    def _allocate_rows(self, operation: Operation, feature: LocalFeature) -> FeatureRows:
        width, first = _get_width(operation), self.row_count
        self.row_count += pad_to_vector_width(width) if width > 1 else 1
        magnitudes = 0.0
        if feature.kind is FeatureKind.DOMAIN_EDGE and feature.argument.op == "add":
            constants = (self._get_constant(operation, term) for term in feature.argument.args)
            magnitudes = sum(np.abs(np.nan_to_num(value)) for value in constants if value is not None)
        is_nonlinear = feature.kind is FeatureKind.KINK and self._is_argument_nonlinear(operation, feature.argument)
        return FeatureRows(feature, slice(first, first + width), magnitudes, is_nonlinear)


def _sum_templates(operation: MapOperation | ScalarsOperation) -> Expr:
    return Expr("add", (operation.template,) if isinstance(operation, MapOperation) else operation.templates)


def _get_width(operation: Operation) -> int:
    return len(operation.outputs) if isinstance(operation, MapOperation) else 1
