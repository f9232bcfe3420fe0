"""Forward differentiation of a problem: its sparse Jacobian at a point, and its variational equation."""

from dataclasses import replace
from functools import singledispatchmethod
from typing import Any

import numpy as np

from neurodyn.errors import ModelError
from neurodyn.expressions import Expr, differentiate_formula, make_name, parse_formula, sum_terms
from neurodyn.expressions.functions import DISCONTINUOUS_FUNCTIONS
from neurodyn.expressions.tree import ZERO
from neurodyn.lowering.builder import ProblemBuilder, lower_model
from neurodyn.lowering.conditions import list_comparisons
from neurodyn.lowering.events import NEVER, Assignment, Event, Schedule
from neurodyn.lowering.graph import make_slot_reference
from neurodyn.lowering.operations import (
    DelayedOperation,
    DenseOperation,
    DerivativeOperation,
    MapOperation,
    Operation,
    ScalarsOperation,
    Slots,
    SparseOperation,
)
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.lowering.vectorize import emit_formulas
from neurodyn.model.base import Model
from neurodyn.model.impulses import Impulses

_DELAY_CORRECTION = parse_formula("tangent - delay_tangent*slope")


def compute_jacobian(problem: LoweredProblem, values: np.ndarray, seeds: Slots, delay_threshold: float = 0.0) -> Any:
    """d rhs/d seeds as a `scipy.sparse.csr_array`, at the array of `values` of `problem`, by the chain rule.

    `seeds` are any slots: states, switching variables or delayed states. A state that is delayed by less than
    `delay_threshold` counts as undelayed. A partial derivative that is not finite counts as zero.
    """
    from scipy.sparse import csr_array

    slot_values, slot_count = values[problem.slot_offsets], problem.graph.slot_count
    jacobian = csr_array((np.ones(len(seeds)), (seeds, np.arange(len(seeds)))), shape=(slot_count, len(seeds)))
    for operation in problem.programs.rhs:
        rows, columns, partials = operation.compute_partials(slot_values, delay_threshold)
        partials = np.where(np.isfinite(partials), partials, 0.0)
        jacobian = jacobian + csr_array((partials, (rows, columns)), shape=(slot_count, slot_count)) @ jacobian
    return jacobian[problem.rhs_slots]


class TangentModel(Model):
    """The problem of `base`, whose N states are followed by `vector_count` tangent vectors of N states each.

    Lowering appends two events that never trigger. Their sources are the guards of the conditions and those of the
    switching surfaces of `base`, each followed by their derivatives along each tangent vector.
    """

    base: Model
    vector_count: int
    restart_interval: float | None  # between restarts of the Caputo memory

    def __init__(self, base: Model, vector_count: int, restart_interval: float | None = None) -> None:
        self._set_attributes(base=base, vector_count=vector_count, restart_interval=restart_interval)
        self._set_attributes(names=base.names, shape=base.shape, params=base.params, order=base.order)

    def get_arguments(self) -> dict[str, Any]:
        return {"base": self.base, "vector_count": self.vector_count, "restart_interval": self.restart_interval}


@lower_model.register
def _lower_tangent_model(model: TangentModel, builder: ProblemBuilder) -> None:
    builder.surfaces.solves_powers = False
    lower_model(model.base, builder)
    if interval := model.restart_interval:
        x = builder.state_slots[0]
        schedule = Schedule(
            lambda t0, t_end: Impulses(every=interval, first=t0 + interval, gain=1).compute_times(t0, t_end, {})
        )
        builder.events.append(Event(schedule, Assignment(x, x, restarts_memory=True)))
    graph, right_hand_sides, events = builder.graph, list(builder.right_hand_sides), list(builder.events)
    guards = emit_formulas(graph, [surface.guard for surface in builder.surfaces.get_surfaces()])
    comparisons = emit_formulas(graph, [comparison.guard for comparison in list_comparisons(events)])
    propagator = _TangentPropagator(builder, model.vector_count)
    tangents = propagator.tangents
    outputs = [
        guards,
        comparisons,
        *(rhs for _, rhs, _ in right_hand_sides),
        *(event.action.sources for event in events),
    ]
    rhs_operations = set(graph.select_operations([rhs for _, rhs, _ in right_hand_sides]))
    for operation in graph.select_operations(outputs):
        propagator.is_pointwise = operation not in rhs_operations
        if any(propagator.has_tangent(slots).any() for slots in operation.inputs):
            tangents[:, operation.outputs] = propagator.add_tangents(operation)
    for states, rhs, decay in right_hand_sides:
        for vector in tangents:
            builder.set_rhs(vector[states], vector[rhs], decay)
    for k, event in enumerate(events):
        action = event.action
        is_state = propagator.has_tangent(action.targets)
        targets, sources = (
            np.append(slots, tangents[:, slots[is_state]]) for slots in (action.targets, action.sources)
        )
        gates = action.assignment_gates
        gates = np.append(gates, np.tile(gates[is_state], model.vector_count)) if len(gates) else gates
        action = replace(action, targets=targets, sources=sources, assignment_gates=gates)
        builder.events[k] = replace(event, action=action)
    for slots in (comparisons, guards):
        builder.events.append(Event(NEVER, Assignment(slots[:0], np.append(slots, tangents[:, slots]))))


class _TangentPropagator:
    """Emits the chain rule. tangents[k, slot] is the slot that holds the derivative of `slot` along vector k.

    While `is_pointwise` is set, the derivative of a kink gets no switching surface. That is for guards and actions,
    which are evaluated at single times, also between the jumps of one instant, where no surface is updated.
    """

    is_pointwise = False

    def __init__(self, builder: ProblemBuilder, vector_count: int) -> None:
        self.builder, self.graph, self.vector_count = builder, builder.graph, vector_count
        states = np.concatenate(builder.state_slots)
        self.zero_slot = self.graph.add_constants(0.0)[0]
        self.tangents = np.full((vector_count, self.graph.slot_count), self.zero_slot)
        self.tangents[:, states] = builder.add_states(np.tile(np.concatenate(builder.orders), vector_count)).reshape(
            vector_count, -1
        )

    def has_tangent(self, slots: Slots) -> np.ndarray:
        """For each of `slots`, whether its derivative may be nonzero."""
        return self.tangents[0, slots] != self.zero_slot

    def _add_partials(self, exprs: list[Expr]) -> Slots:
        return emit_formulas(self.graph, exprs) if self.is_pointwise else self.builder.add_resolved_formulas(exprs)

    @singledispatchmethod
    def add_tangents(self, operation: Operation) -> Slots:
        """The derivatives of the outputs of `operation`, of shape (vector, output)."""
        raise TypeError(f"there is no tangent rule for {type(operation).__name__}")

    @add_tangents.register
    def _add_dense_tangents(self, operation: DenseOperation) -> Slots:
        return np.array([self.graph.add_dense(operation.matrix, x) for x in self.tangents[:, operation.inputs[0]]])

    @add_tangents.register
    def _add_sparse_tangents(self, operation: SparseOperation) -> Slots:
        entries, count = operation.get_entries(), len(operation.outputs)
        return np.array([self.graph.add_sparse(*entries, x, count) for x in self.tangents[:, operation.inputs[0]]])

    @add_tangents.register
    def _add_delayed_tangents(self, operation: DelayedOperation) -> Slots:
        states, delays = operation.states, operation.delays
        outputs = self.graph.add_delayed(self.tangents[:, states].ravel(), np.tile(delays, self.vector_count))
        outputs = outputs.reshape(self.vector_count, -1).copy()
        # A state-dependent delay adds -x'(t - delay) times the derivative of the delay.
        if (is_dependent := self.has_tangent(delays)).any():
            slopes = self.graph.add_derivatives(states[is_dependent], delays[is_dependent])
            for row, vector in zip(outputs, self.tangents, strict=True):
                row[is_dependent] = self.builder.add_map(
                    _DELAY_CORRECTION,
                    tangent=row[is_dependent],
                    delay_tangent=vector[delays[is_dependent]],
                    slope=slopes,
                )
        return outputs

    @add_tangents.register
    def _add_derivative_tangents(self, operation: DerivativeOperation) -> Slots:
        if self.has_tangent(operation.delays).any():
            raise ModelError(
                "Lyapunov exponents are not available if the delay of a neutral term depends on the state: the "
                "variational equation needs the second derivative, which does not exist at breakpoints"
            )
        states, delays = self.tangents[:, operation.states].ravel(), np.tile(operation.delays, self.vector_count)
        return self.graph.add_derivatives(states, delays).reshape(self.vector_count, -1)

    @add_tangents.register
    def _add_map_tangents(self, operation: MapOperation) -> Slots:
        if len(operation.outputs) == 1:
            return self.add_tangents(operation.to_scalars())
        operands = {f"v{k}": slots for k, slots in enumerate(operation.inputs)}
        names: dict[Any, Expr] = {k: make_name(key) for k, key in enumerate(operands)}
        expr = operation.template.substitute_names(names)
        active = {key: slots for key, slots in operands.items() if self.has_tangent(slots).any()}
        terms = []
        for key in active:
            partial = differentiate_formula(expr, key)
            if self.is_pointwise and partial.has_operation(DISCONTINUOUS_FUNCTIONS):
                rows = zip(*np.broadcast_arrays(operation.outputs, *operation.inputs)[1:], strict=True)
                scopes = (dict(zip(operands, map(make_slot_reference, row), strict=False)) for row in rows)
                operands[f"p{key}"] = self._add_partials([partial.substitute_names(scope) for scope in scopes])
                partial = make_name(f"p{key}")
            elif partial.args and partial.op != "neg":  # computed once for all vectors
                operands[f"p{key}"], partial = self.builder.add_map(partial, **operands), make_name(f"p{key}")
            terms.append(partial * make_name(f"d{key}"))
        differential = sum_terms(terms)
        return np.array(
            [
                self.builder.add_map(differential, **operands, **{f"d{key}": vector[x] for key, x in active.items()})
                for vector in self.tangents
            ]
        )

    @add_tangents.register
    def _add_scalars_tangents(self, operation: ScalarsOperation) -> Slots:
        references: dict[Any, Expr] = {k: make_slot_reference(slots[0]) for k, slots in enumerate(operation.inputs)}
        entries: list[tuple[int, Any, Expr]] = []  # (output index, input slot, partial derivative)
        for row, template in enumerate(operation.templates):
            expr = template.substitute_names(references)
            inputs: list[Any] = sorted(expr.get_free_names())
            entries += [(row, slot, differentiate_formula(expr, slot)) for slot in inputs if self.has_tangent(slot)]
        entries = [entry for entry in entries if entry[2] != ZERO]
        partial_slots = self._add_partials([partial for *_, partial in entries])
        output_count = len(operation.outputs)
        sums: list[list[Expr]] = [[] for _ in range(self.vector_count * output_count)]
        for k, vector in enumerate(self.tangents):
            for (row, slot, _), partial_slot in zip(entries, partial_slots, strict=True):
                sums[k * output_count + row].append(
                    make_slot_reference(partial_slot) * make_slot_reference(vector[slot])
                )
        exprs = [sum_terms(terms) if terms else make_slot_reference(self.zero_slot) for terms in sums]
        return emit_formulas(self.graph, exprs).reshape(self.vector_count, -1)
