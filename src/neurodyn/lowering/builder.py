"""The interface through which a model declares its lowered problem."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache as memoize
from functools import partial, singledispatch

import numpy as np
from numpy.typing import ArrayLike

from neurodyn.errors import ModelError
from neurodyn.expressions import Expr, collect_linear_terms, fold_constants, make_name, make_number, sum_terms
from neurodyn.expressions.functions import DISCONTINUOUS_FUNCTIONS
from neurodyn.expressions.templates import make_template
from neurodyn.expressions.tree import ZERO
from neurodyn.lowering.distributed_delays import (
    ConvolutionReader,
    Delays,
    FilterBank,
    add_filter_bank,
    read_filter_bank,
)
from neurodyn.lowering.events import Assignment, Event, Schedule
from neurodyn.lowering.graph import STATE, TIME, OperationGraph, find_referenced_slots, make_slot_reference
from neurodyn.lowering.operations import Slots
from neurodyn.lowering.signal_sources import SignalSources
from neurodyn.lowering.surfaces import PointwiseSurfaceRegistry, SurfaceRegistry
from neurodyn.lowering.vectorize import emit_formulas, get_operand_slots, replace_nodes
from neurodyn.model.base import Model
from neurodyn.model.formula_array import FormulaArray
from neurodyn.model.impulses import Impulses
from neurodyn.model.orders import VariableOrder

type Scope = Mapping[str, int | Expr]  # the meaning of each name: a state's slot, or a formula in slots

# An "integral" node is a resolved "distributed" one: its value is (kernel, window), and its argument the integrand.
_HISTORY_OPERATIONS = frozenset({"delayed", "derivative", "integral", "signal"})
_STATEFUL_OPERATIONS = DISCONTINUOUS_FUNCTIONS | _HISTORY_OPERATIONS

NOMINAL_HORIZON = (1.0, 2.0)  # for a problem that is only validated or inspected


class ProblemBuilder:
    """Collects states, right-hand sides, delays, switching surfaces and events. A model's own states come first.

    The parameters named in `varied` get `parameter_slots`, whose values may differ between the members of an ensemble.
    The other `params` are substituted as numbers. `grid` is given in discrete time. Kernels without an exact filter
    are fitted to the relative error `kernel_tolerance`, up to their largest window in the times of `horizon`.
    """

    def __init__(
        self,
        params: Mapping[str, float],
        varied: Collection[str] = (),
        grid: VariableOrder | None = None,
        kernel_tolerance: float = 1e-10,
        horizon: tuple[float, float] = NOMINAL_HORIZON,
    ) -> None:
        graph = self.graph = OperationGraph()
        self.grid, self.grid_orders = grid, grid.evaluate_orders(params) if grid else np.ones(1)
        self.surfaces = PointwiseSurfaceRegistry(graph, grid.scheme == "implicit") if grid else SurfaceRegistry(graph)
        self.time_slots = graph.allocate_slots(1, TIME)
        self.fixed_parameters = {key: value for key, value in params.items() if key not in varied}
        self.parameter_slots = {key: int(graph.add_constants(params[key])[0]) for key in varied}
        self.state_slots: list[Slots] = []
        self.orders: list[np.ndarray] = []
        self.right_hand_sides: list[tuple[Slots, Slots, Slots | None]] = []  # the arguments of `set_rhs`
        self.constant_delay_slots: list[Slots] = []
        self.varying_delays: dict[Expr, int] = {}  # the slot of each delay's formula
        self.events: list[Event] = []
        self.signal_slots: Slots = np.zeros(0, int)  # what a single run records beside the state
        self.kernel_tolerance, self.horizon, self.has_varying_window = kernel_tolerance, horizon, False
        self.sources = SignalSources()
        self.filter_banks: list[FilterBank] = []
        self._history_references: dict[Expr, Expr] = {}  # the slot reference of each delayed or integral node
        self._emitted_slots: dict[tuple[Expr, ...], Slots] = {}

    @contextmanager
    def override_parameters(self, params: Mapping[str, float]) -> Iterator[None]:
        """Within the block, the names of `params` have those fixed values."""
        previous = self.fixed_parameters
        self.fixed_parameters = {**previous, **params}
        try:
            yield
        finally:
            self.fixed_parameters = previous

    def add_states(self, orders: ArrayLike) -> Slots:
        """One new state for each of the Caputo `orders`."""
        self.orders.append(np.ravel(orders).astype(float))
        self.state_slots.append(self.graph.allocate_slots(len(self.orders[-1]), STATE))
        return self.state_slots[-1]

    def add_discrete_states(self, initial_values: np.ndarray) -> Slots:
        """Slots that only events change."""
        return self.graph.allocate_slots(initial_values.size, TIME, initial_values.ravel())

    def set_rhs(self, states: Slots, rhs: Slots, decay: Slots | None = None) -> None:
        """Declare D^order states = rhs. `decay` is the d of a term -d x in `rhs`; it preconditions implicit steps."""
        self.right_hand_sides.append((states, rhs, decay))

    def add_map(self, expr: Expr, **operands: Slots) -> Slots:
        """`expr` elementwise, a formula in `operands`, t and the parameters. An operand of one slot is broadcast."""
        nodes = (node for node in expr.iterate_nodes() if node.op == "signal")
        if signals := list(dict.fromkeys(node for node in nodes if node.get_free_names().isdisjoint(operands))):
            names = [f"signal {k}" for k in range(len(signals))]
            operands.update(zip(names, self.add_formulas(signals, {})[:, None], strict=True))
            (expr,) = replace_nodes([expr], dict(zip(signals, map(make_name, names), strict=True)))
        expr = expr.substitute_names({key: make_name("." + key) for key in operands})
        expr = self.surfaces.rewrite_formula(fold_constants(expr, self.fixed_parameters))
        slots = {"." + key: np.ravel(value) for key, value in operands.items()}
        count = max(map(len, slots.values()))
        is_pointwise = self.grid and self.grid.scheme == "explicit"
        is_steep = self.surfaces.has_steep_transition(expr)
        if is_steep or expr.has_operation({"signal"} if is_pointwise else {"signal", *DISCONTINUOUS_FUNCTIONS}):
            columns = {key: np.broadcast_to(value, count) for key, value in slots.items()}
            scopes = ({key: column[i] for key, column in columns.items()} for i in range(count))
            return self.add_resolved_formulas([self._resolve_formula(expr, scope, {}) for scope in scopes])
        slots.update({key: np.array([slot]) for key, slot in self.parameter_slots.items()}, t=self.time_slots)
        leaves: list[Expr] = []
        template = make_template(expr, leaves, {})
        inputs = [slots[leaf.value] if leaf.op == "name" else get_operand_slots(self.graph, [leaf]) for leaf in leaves]
        return self.graph.add_map(template, inputs, count) if expr.args else np.broadcast_to(inputs[0], count)

    def add_sum(self, *terms: Slots) -> Slots:
        """The elementwise sum of `terms`."""
        operands = {f"term{k}": term for k, term in enumerate(terms)}
        return self.add_map(sum_terms(map(make_name, operands)), **operands)

    def add_formulas(self, exprs: Sequence[Expr], scope: Scope) -> Slots:
        """One slot for each of `exprs`, which may contain delays, integrals and discontinuous functions."""
        return self.add_resolved_formulas(self.resolve_formulas(exprs, scope))

    def add_formula_array(self, array: FormulaArray, scope: Scope) -> Slots:
        """One slot for each entry of the dense `array`, in its shape."""
        array = array.bind_parameters(self.fixed_parameters)
        if len(array.formulas) == math.prod(array.shape):
            return self.add_formulas(array.get_entries(), scope).reshape(array.shape)
        slots = self.graph.add_constants(array).reshape(array.shape).copy()
        for index, slot in zip(array.formulas, self.add_formulas(list(array.formulas.values()), scope), strict=True):
            slots[index] = slot
        return slots

    def resolve_formulas(self, exprs: Sequence[Expr], scope: Scope) -> list[Expr]:
        """`exprs` as formulas in slots, with the fixed parameters substituted."""
        return list(map(memoize(partial(self._resolve_formula, scope=scope, cache={})), exprs))

    def add_resolved_formulas(self, exprs: Sequence[Expr]) -> Slots:
        """As `add_formulas`, for formulas in slots."""
        if (key := tuple(exprs)) not in self._emitted_slots:  # a drive and its response share their input
            # Delayed states come first, so that each delay is registered as a formula that can be bounded.
            lowered = self.lower_pointwise(list(map(memoize(self.surfaces.rewrite_formula), exprs)))
            lowered = self._lower_stateful_nodes(lowered, _STATEFUL_OPERATIONS)
            lowered = list(map(memoize(self.surfaces.lower_singular_terms), lowered))
            self._emitted_slots[key] = emit_formulas(self.graph, lowered)
        return self._emitted_slots[key].copy()

    def lower_pointwise(self, exprs: Sequence[Expr]) -> list[Expr]:
        """`exprs`, formulas in slots, for an event's instant: their discontinuous functions create no surfaces."""
        return self._lower_stateful_nodes(list(exprs), _HISTORY_OPERATIONS)

    def add_delayed_states(self, states: Slots, delays: Delays, delay_indices: np.ndarray | int = 0) -> Slots:
        """Each of `states` at the time t - delays[delay_indices], for one index or one for each state."""
        delay_indices, outputs = np.broadcast_to(delay_indices, len(states)), np.array(states)
        values, is_number = self._split_delays(delays)
        if (is_delayed := ((values > 0) | ~is_number)[delay_indices]).any():
            delay_slots = self._add_delay_slots(delays, values, is_number, values > 0)
            outputs[is_delayed] = self.graph.add_delayed(states[is_delayed], delay_slots[delay_indices[is_delayed]])
        return outputs

    def add_delayed_derivatives(self, states: Slots, delays: Delays, delay_indices: np.ndarray) -> Slots:
        """The time derivative of each of `states` at the time t - delays[delay_indices]."""
        if self.grid:
            raise ModelError(
                "a neutral term (a delayed derivative) cannot be combined with discrete time, where the state has no "
                "derivative; write a difference of delayed states"
            )
        if (np.concatenate(self.orders)[np.isin(np.concatenate(self.state_slots), states)] < 1).any():
            raise ModelError(
                "a neutral term (a delayed derivative) needs a state of order 1: under a Caputo order the first "
                "derivative is unbounded after t0, and the neutral term would repeat that singularity"
            )
        values, is_number = self._split_delays(delays)
        delay_slots = self._add_delay_slots(delays, values, is_number, is_number)
        return self.graph.add_derivatives(states, delay_slots[delay_indices])

    def _split_delays(self, delays: Delays) -> tuple[np.ndarray, np.ndarray]:
        """The value of each of `delays`, which is 0 for a formula, and whether it is a number."""
        if isinstance(delays, np.ndarray):
            values, is_number = delays, np.ones(len(delays), bool)
        else:
            values = np.array([delay.value if delay.op == "number" else 0.0 for delay in delays])
            is_number = np.array([delay.op == "number" for delay in delays])
        self._validate_delays(values)
        return values, is_number

    def _add_delay_slots(self, delays: Delays, values: np.ndarray, is_number: np.ndarray, is_read: np.ndarray) -> Slots:
        """A slot for each of `delays` that is a formula, or a number for which `is_read` is set."""
        slots = np.zeros(len(delays), int)
        slots[is_read] = self.graph.add_constants(values[is_read])
        self.constant_delay_slots.append(slots[is_read])
        if not is_number.all():
            slots[~is_number] = self._add_delay_formulas([delays[k] for k in np.flatnonzero(~is_number).tolist()])
        return slots

    def add_convolutions(
        self, kernels: Sequence[tuple[Expr, Expr]], kernel_indices: np.ndarray, signals: Slots, label: str
    ) -> ConvolutionReader:
        """Convolve signals[k] with the (kernel, window) kernels[kernel_indices[k]]. `label` starts error messages."""
        if self.grid:
            raise ModelError(
                f"{label}: a distributed delay cannot be combined with discrete time, where the state has no values "
                "between steps; write it as a sum of delays that are multiples of the step h"
            )
        kernel_parameters = {key: value for key, value in self.fixed_parameters.items() if key != "s"}
        bound_kernels = []
        for kernel, window in kernels:
            kernel, window = fold_constants(kernel, kernel_parameters), fold_constants(window, self.fixed_parameters)
            self._validate_kernel(kernel, window, label)
            bound_kernels.append((kernel, window))
        return self._realize_convolutions(bound_kernels, kernel_indices, signals, label)

    def add_impulses(self, train: Impulses, targets: Slots, values: Sequence[Expr], scope: Scope) -> None:
        """Assign `values` to `targets` at the times of `train`."""
        if train.memory is None and self.grid_orders.min() < 1:
            raise ModelError(
                "impulses.memory: under a fractional difference an impulse has two meanings. Choose memory='keep' (the "
                "sum still starts with its interval) or memory='restart' (it starts again at each impulse)"
            )
        restarts_memory = train.memory == "restart"
        resolved = self.resolve_formulas(values, scope)
        changed = [i for i, value in enumerate(resolved) if value != make_slot_reference(targets[i]) or restarts_memory]
        lowered = self.lower_pointwise([resolved[i] for i in changed])
        action = Assignment(targets[changed], emit_formulas(self.graph, lowered), restarts_memory)
        parameters = self.fixed_parameters
        self.events.append(Event(Schedule(lambda t0, t_end: train.compute_times(t0, t_end, parameters)), action))

    def _realize_convolutions(
        self, kernels: Sequence[tuple[Expr, Expr]], kernel_indices: np.ndarray, signals: Slots, label: str
    ) -> ConvolutionReader:
        """`add_convolutions` for `kernels` without parameters, by auxiliary states."""
        from neurodyn.lowering.kernels.realize import realize_kernel

        if any(window.op != "number" for _, window in kernels):
            return self._realize_varying_windows(kernels, kernel_indices, signals, label)
        filters = [realize_kernel(kernel, window.value, self.kernel_tolerance, label) for kernel, window in kernels]
        bank = add_filter_bank(self, filters, kernel_indices, signals)
        if len(bank.real_slots):
            self.filter_banks.append(bank)
        return partial(read_filter_bank, self, bank)

    def _realize_varying_windows(
        self, kernels: Sequence[tuple[Expr, Expr]], kernel_indices: np.ndarray, signals: Slots, label: str
    ) -> ConvolutionReader:
        from neurodyn.lowering import varying_windows

        self.has_varying_window, time = True, {"t": make_slot_reference(self.time_slots[0])}
        windows = [varying_windows.enclose_window(window, time, self.horizon, label) for _, window in kernels]
        filters = [
            varying_windows.realize_windowed_kernel(kernel, window, self.kernel_tolerance, label)
            for (kernel, _), window in zip(kernels, windows, strict=True)
        ]
        bank = add_filter_bank(self, filters, kernel_indices, signals)
        if len(bank.real_slots):
            self.filter_banks.append(bank)
        return varying_windows.make_window_reader(self, bank, windows, kernel_indices)

    def _validate_kernel(self, kernel: Expr, window: Expr, label: str) -> None:
        if varied := (kernel.get_free_names() - {"s"}) | (window.get_free_names() - {"t"}):
            raise ModelError(f"{label}: {min(varied)!r} occurs in a kernel, so it cannot differ between members")

    def _validate_delays(self, delays: np.ndarray) -> None:
        for delay in delays[~((delays >= 0) & (delays < np.inf))]:
            cause = "looks into the future" if delay < 0 else "is not a time"
            raise ModelError(f"a delayed state has the delay {delay:g}, which {cause}")
        if self.grid and (is_off_grid := np.abs((delays / self.grid.h + 0.5) % 1 - 0.5) > 1e-6).any():
            raise ModelError(
                f"the delay {delays[is_off_grid][0]:.9g} is off the grid: in discrete time it must be an integer "
                f"multiple of the step h = {self.grid.h:g}"
            )

    def _resolve_formula(self, expr: Expr, scope: Scope, cache: dict[Expr, Expr]) -> Expr:
        """`cache` holds the subtrees that were resolved in this `scope`; large systems repeat most of theirs."""

        def resolve_node(node: Expr) -> Expr:
            if node.op == "derivative" and not self._is_delayed_state(node.args[0]):
                raise ModelError("derivative(...) takes a state or an error, and not a control or a held value")
            if node.op not in ("name", "delayed"):
                return fold_constants(node, {}) if node.args and all(arg.op == "number" for arg in node.args) else node
            if not isinstance(node.value, str):
                return node
            if node.value in self.fixed_parameters:
                return make_number(self.fixed_parameters[node.value])
            if node.value == "t":
                binding = self.time_slots[0]
            else:
                binding = scope.get(node.value, self.parameter_slots.get(node.value))
            if not isinstance(binding, Expr):
                binding = make_slot_reference(binding)
            if node.op == "name":
                return binding
            return binding.substitute_names(
                {slot: Expr("delayed", node.args, slot) for slot in binding.get_free_names()}
            )

        def visit_node(node: Expr) -> Expr:
            if node.op == "number":
                return node
            if node.op != "distributed":
                return cache.get(node) or cache.setdefault(
                    node, resolve_node(node.with_args(map(visit_node, node.args)))
                )
            kernel, integrand, window = node.args
            if integrand.has_operation({"distributed"}):
                raise ModelError("distributed(...) cannot be nested inside another one; write the two kernels as one")
            return Expr("integral", (visit_node(integrand),), (kernel, window))

        return visit_node(expr)

    def _lower_stateful_nodes(self, exprs: list[Expr], operations: frozenset[str]) -> list[Expr]:
        """`exprs` with every node of one of the `operations` replaced by slots, innermost first."""
        references = self._history_references
        while nodes := _find_innermost_nodes(exprs, operations):
            if delayed := [node for node in nodes if node.op == "delayed" and node not in references]:
                slots = self.add_delayed_states(*self._parse_lookups(delayed))
                references.update(zip(delayed, map(make_slot_reference, slots), strict=True))
            if signals := [node for node in nodes if node.op == "signal" and node not in references]:
                references.update(zip(signals, map(make_slot_reference, self._lower_signals(signals)), strict=True))
            if slopes := [node for node in nodes if node.op == "derivative" and node not in references]:
                slots = self.add_delayed_derivatives(*self._parse_lookups([node.args[0] for node in slopes]))
                references.update(zip(slopes, map(make_slot_reference, slots), strict=True))
            if integrals := [node for node in nodes if node.op == "integral" and node not in references]:
                slots = self._lower_integrals(integrals)
                references.update(zip(integrals, map(make_slot_reference, slots), strict=True))
            discontinuities = [node for node in nodes if node.op in DISCONTINUOUS_FUNCTIONS]
            switches = dict(zip(discontinuities, self.surfaces.lower_discontinuities(discontinuities), strict=True))
            exprs = replace_nodes(exprs, references | switches)
        return exprs

    def _is_delayed_state(self, node: Expr) -> bool:
        return node.op == "delayed" and any(
            slots[0] <= node.value <= slots[-1] for slots in self.state_slots if len(slots)
        )

    def _parse_lookups(self, nodes: list[Expr]) -> tuple[Slots, list[Expr], np.ndarray]:
        """(states, delays, delay_indices) of the delayed states `nodes`."""
        time_indices = {time: k for k, time in enumerate(dict.fromkeys(node.args[0] for node in nodes))}
        delays = [_merge_linear_terms(make_slot_reference(self.time_slots[0]) - time) for time in time_indices]
        states, delay_indices = np.array([(node.value, time_indices[node.args[0]]) for node in nodes]).T
        return states, delays, delay_indices

    def _lower_signals(self, nodes: list[Expr]) -> Slots:
        return self.sources.lower_nodes(self, nodes)

    def _lower_integrals(self, nodes: list[Expr]) -> Slots:
        kernels = {kernel: k for k, kernel in enumerate(dict.fromkeys(node.value for node in nodes))}
        kernel_indices = np.array([kernels[node.value] for node in nodes])
        signals = self.add_resolved_formulas([node.args[0] for node in nodes])
        read_convolutions = self.add_convolutions(list(kernels), kernel_indices, signals, "distributed(...)")
        return read_convolutions(np.arange(len(nodes)), [ZERO], np.zeros(len(nodes), int))

    def _add_delay_formulas(self, delays: list[Expr]) -> Slots:
        """One slot for each of `delays`, registered as a constant or a varying delay."""
        slots = np.zeros(len(delays), int)
        is_constant = np.array([self._is_constant(delay) for delay in delays])
        slots[is_constant] = self.add_resolved_formulas([delays[k] for k in np.flatnonzero(is_constant)])
        self.constant_delay_slots.append(slots[is_constant])
        varying = [delays[k] for k in np.flatnonzero(~is_constant)]
        new_delays = [delay for delay in dict.fromkeys(varying) if delay not in self.varying_delays]
        self.varying_delays.update(zip(new_delays, self.add_resolved_formulas(new_delays).tolist(), strict=True))
        slots[~is_constant] = [self.varying_delays[delay] for delay in varying]
        return slots

    def _is_constant(self, expr: Expr) -> bool:
        return not (
            expr.has_operation(_STATEFUL_OPERATIONS) or self.graph.get_dependencies(find_referenced_slots(expr))
        )


@singledispatch
def lower_model(model: Model, builder: ProblemBuilder) -> None:
    """Declare the problem of `model` in `builder`. Each class of model registers an implementation."""
    raise ModelError(f"the model must be an nd.System or an nd.Network, not a {type(model).__name__}")


def _find_innermost_nodes(exprs: list[Expr], operations: frozenset[str]) -> list[Expr]:
    """The distinct nodes of `exprs` that have one of the `operations`, and no such node among their descendants."""
    innermost: list[Expr] = []
    cache: dict[Expr, bool] = {}

    def contains_operation(node: Expr) -> bool:
        if node not in cache:
            args = node.args[0].args if node.op == "derivative" else node.args  # its delayed state is not read
            matching_args = [arg for arg in args if arg.args and contains_operation(arg)]
            cache[node] = bool(matching_args) or node.op in operations
            if cache[node] and not matching_args:
                innermost.append(node)
        return cache[node]

    for expr in exprs:
        contains_operation(expr)
    return innermost


def _merge_linear_terms(expr: Expr) -> Expr:
    return sum_terms(make_number(factor) * term for term, factor in collect_linear_terms(expr).items())
