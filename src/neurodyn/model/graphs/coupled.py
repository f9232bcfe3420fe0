"""`nd.couple` and the models that it returns."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from neurodyn import limits
from neurodyn.errors import ModelError
from neurodyn.expressions import Expr, fold_constants, make_name, make_number, sum_terms
from neurodyn.model.base import Model
from neurodyn.model.coupling import Coupling
from neurodyn.model.formula_array import FormulaArray
from neurodyn.model.graphs.copies import NodeCopies
from neurodyn.model.graphs.grid import Grid
from neurodyn.model.graphs.links import NetworkxGraph, build_link, build_target_input, to_adjacency, to_inner_matrix
from neurodyn.model.inputs import ArrayInput, StateInput
from neurodyn.model.network import Network
from neurodyn.model.signals.modes import FixedMode, Switched
from neurodyn.model.signals.parameters import get_mode_source
from neurodyn.model.system import System
from neurodyn.validation import require_integer

type GraphInput = ArrayInput | Grid | NetworkxGraph

LEADER = "leader"


class CoupledNodes(Model):
    """Copies of `node` on a graph; see `couple`. Attributes that it does not define are those of `flatten_nodes()`.

    Attributes
    ----------
    node : System or Network
        The model of one node.
    adjacency : scipy.sparse.csr_array
        Entry (k, l) is the weight of the edge from node l to node k. Under `Switched`, its summed magnitudes.
    grid : Grid or None
        The grid, if the graph is one.
    node_shape : tuple of int
        The leading axes of the state: the node count, with the leader if there is one, or the grid's points.
    copies : System or Network
        The nodes without their links, as one flat model.
    links : Network
        The terms that the graph and the pinning add to the right-hand side of `copies`.
    """

    node: System | Network
    adjacency: Any
    grid: Grid | None
    node_shape: tuple[int, ...]
    copies: System | Network
    links: Network
    target: FormulaArray | None
    has_leader: bool
    _arguments: dict[str, Any]

    def __init__(
        self,
        node: System | Network,
        graph: GraphInput,
        strength: float | str = 1,
        inner: ArrayInput | None = None,
        delay: ArrayInput = 0,
        pinned: Sequence[int] | None = None,
        pin_gain: float | str | None = None,
        target: StateInput | None = None,
    ) -> None:
        grid = graph if isinstance(graph, Grid) else None
        if isinstance(graph, Switched):
            source = get_mode_source(node.params, graph.by, len(graph.values), "graph")
            matrices = list(map(to_adjacency, graph.values))
            graph = matrices[source.mode] if isinstance(source, FixedMode) else Switched(matrices, graph.by)
        edges: Any = sum(abs(array.numbers) for array in graph.values) if isinstance(graph, Switched) else graph
        adjacency, boundary_weights = grid.build_adjacency() if grid else (to_adjacency(edges), np.zeros(0))
        has_leader = isinstance(target, str) and target == LEADER
        _check_pinning(grid, bool(boundary_weights.any()), pinned, pin_gain, target, has_leader)
        count = adjacency.shape[0] + has_leader
        if count * node.size > limits.MAX_SPARSE_ROWS:
            raise ModelError(f"couple: {count:,} nodes have more than the limit of {limits.MAX_SPARSE_ROWS:,} states")
        self._set_attributes(node=node, adjacency=adjacency, grid=grid, has_leader=has_leader, params=node.params)
        pinned = None if pinned is None else [require_integer(k, "pinned", 0, adjacency.shape[0] - 1) for k in pinned]
        arguments: dict[str, Any] = {
            "strength": self._resolve_array(strength, "strength", [()]),
            "inner": to_inner_matrix(inner, node.shape[0]),
            "delay": self._resolve_array(delay, "delay", [(), adjacency.shape]),
            "pinned": pinned,
            "pin_gain": None if pin_gain is None else self._resolve_array(pin_gain, "pin_gain", [()]),
            "target": target if target is None or has_leader else self._resolve_target(target),
        }
        node_copies, node_shape = NodeCopies(node, count), grid.points if grid else (count,)
        copies = type(node)(**node_copies.build_arguments())
        self._set_attributes(
            _arguments={"node": node, "graph": graph if isinstance(graph, Grid | Switched) else adjacency, **arguments},
            copies=copies,
        )
        self._set_attributes(target=None if has_leader else arguments["target"], node_shape=node_shape)
        self._set_attributes(names=copies.names, shape=(*node_shape, *node.shape), order=copies.order)
        self._set_attributes(impulses=copies.impulses, events=copies.events, algebra=copies.algebra)
        self._set_attributes(noise=copies.noise)
        self._set_attributes(links=self._build_links(node_copies.neurons, boundary_weights))

    def get_arguments(self) -> dict[str, Any]:
        return dict(self._arguments)

    def replace(self, **changes: object) -> Self:
        """Return a copy with some arguments of `couple`, or of the node, changed.

        Parameters
        ----------
        **changes
            New values, by the names of those arguments.
        """
        node_changes = {key: changes.pop(key) for key in list(changes) if key not in self._arguments}
        arguments: dict[str, Any] = self._arguments | changes
        return type(self)(**arguments | {"node": arguments["node"].replace(**node_changes)})

    def get_orders(self) -> np.ndarray:
        return self.copies.get_orders()

    def broadcast_to_states(self, value: StateInput, label: str, missing: ArrayInput | None = None) -> FormulaArray:
        """As for any model. One node's state applies to every node, and a node of one state needs no axis for it."""
        count = math.prod(self.node_shape)
        if isinstance(value, Mapping) and not value.keys() <= self.node.state_indices.keys():
            array = self.copies.broadcast_to_states(value, label, missing)
        elif isinstance(value, Mapping):
            array = NodeCopies(self.node, count).tile_array(self.node.broadcast_to_states(value, label))
        else:
            array = FormulaArray.from_value(value, label)
            state_shape = self.node.shape[:1] if np.iscomplexobj(array.numbers) else self.node.shape
            if array.shape == state_shape:
                array = NodeCopies(self.node, count).tile_array(array)
            elif array.shape == (*self.node_shape, *state_shape) or (array.shape, state_shape) == (
                self.node_shape,
                (1,),
            ):
                array = array.reshape_to((count * state_shape[0], *state_shape[1:]))
            elif array.shape:
                raise ModelError(
                    f"{label} has shape {array.shape}; give one value, one node's state of shape {self.node.shape}, "
                    f"or shape {self.shape}"
                )
            array = self.copies.broadcast_to_states(array, label)
        return array.reshape_to(self.shape)

    def compute_node_errors(
        self, t: np.ndarray, x: np.ndarray, params: Mapping[str, np.ndarray] | None = None
    ) -> np.ndarray:
        """Return each node's distance in the maximum norm from the leader or the target, or else from the mean.

        `x` holds the states at the times `t`, and `params` any parameters that differ between those rows.
        The result has the shape (time, node), without the leader.
        """
        states = x.reshape(len(t), -1, self.node.size)
        if self.has_leader:
            states, reference = states[:, :-1], states[:, -1:]
        elif self.target is not None and self._arguments["pinned"] is not None:
            values = {**self.params, **(params or {}), "t": t}
            reference = self.target.evaluate_entries(values, t.shape).reshape(len(t), 1, -1)
        else:
            reference = states.mean(axis=1, keepdims=True)
        return np.abs(states - reference).max(axis=2)

    def _resolve_array(self, value: ArrayInput, label: str, shapes: list[tuple[int, ...]]) -> FormulaArray:
        """Return `value`, which has one of `shapes`. Only a delay may depend on t, and only a scalar be a formula."""
        array = FormulaArray.from_value(value, label).resolve_names([*self.params, "t"])
        for expr in array.formulas.values() if label != "delay" else ():
            named_signals = (node for node in expr.iterate_nodes() if node.op == "signal" and node.value.name)
            signals = dict.fromkeys(named_signals, make_number(1))
            if "t" in expr.rewrite_nodes(lambda node, signals=signals: signals.get(node, node)).get_free_names():  # type: ignore[misc]
                raise ModelError(f"{label} may vary with t only through a signal or a Markov chain in params")
        if array.shape not in shapes or (array.shape and array.formulas) or array.numbers.dtype.kind == "c":
            matrix_hint = f", or real numbers of shape {shapes[-1]}" * (len(shapes) > 1)
            raise ModelError(f"{label} has shape {array.shape}; give one real number or formula{matrix_hint}")
        if label == "delay" and array.bind_parameters(self.params).numbers.min() < 0:
            raise ModelError("delay is negative, which would require a future state")
        return array

    def _resolve_target(self, target: StateInput) -> FormulaArray:
        return self.node.broadcast_to_states(target, "target").resolve_names(["t", *self.params])

    def _build_links(self, neurons: list[str], boundary_weights: np.ndarray) -> Network:
        import scipy.sparse

        inner, delay, pinned = (self._arguments[key] for key in ("inner", "delay", "pinned"))
        strength, count = self._arguments["strength"].get_entry(()), math.prod(self.node_shape)
        graph, no_delay, terms = self._arguments["graph"], FormulaArray.from_value(0, "delay"), []
        graphs = [(self.adjacency, strength)]
        if isinstance(graph, Switched):
            factors = (strength * indicator for indicator in graph.build_indicators())
            graphs = list(zip((array.numbers for array in graph.values), factors, strict=True))
        for weights, factor in graphs:
            adjacency = weights.copy()
            adjacency.resize(count, count)
            degrees = scipy.sparse.diags_array(adjacency.sum(axis=1))
            if delay.formulas or delay.numbers.max():
                terms += [(adjacency, factor, delay), (-degrees, factor, no_delay)]
            else:
                terms.append((adjacency - degrees, factor, no_delay))
        gains, factor = boundary_weights, strength
        if pinned is not None:
            gains, factor = np.isin(np.arange(count), pinned) * 1.0, self._arguments["pin_gain"].get_entry(())
        if gains.any():
            matrix = -scipy.sparse.diags_array(gains)
            if self.has_leader:
                matrix += scipy.sparse.coo_array((gains, (np.arange(count), [count - 1] * count)), shape=matrix.shape)
            terms.append((matrix, factor, no_delay))
        couplings = [build_link(matrix, inner, scale, lag, self.algebra) for matrix, scale, lag in terms]
        input: Any = 0
        if self.target is not None:
            input = build_target_input(gains, inner, factor, self.target).reshape(self.copies.shape)
        return Network(0, couplings, input, params=self.params, algebra=self.algebra, names=neurons)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "copies" not in vars(self):
            raise AttributeError(name)
        return getattr(self.flatten_nodes(), name)

    def __repr__(self) -> str:
        graph = self.grid or f"a graph of {self.adjacency.shape[0]:,} nodes and {self.adjacency.nnz:,} directed edges"
        return f"<{self.node!r} coupled on {graph}>"


class CoupledNetwork(CoupledNodes, Network):
    """Coupled copies of a `Network`."""

    def flatten_nodes(self) -> Network:
        return self._flat_network

    @cached_property
    def _flat_network(self) -> Network:
        assert isinstance(self.copies, Network)
        input: Any = self.copies.input
        if self.target is not None:
            sums = [a + b for a, b in zip(input.get_entries(), self.links.input.get_entries(), strict=True)]
            input = np.reshape(np.array(sums, object), self.copies.shape)
        return self.copies.replace(couplings=[*self.copies.couplings, *self.links.couplings], input=input)


class CoupledSystem(CoupledNodes, System):
    """Coupled copies of a `System`."""

    def flatten_nodes(self) -> System:
        return self._flat_system

    @cached_property
    def _flat_system(self) -> System:
        """The system with one term for each edge. A simulation does not need it, and uses matrix products instead."""
        assert isinstance(self.copies, System)
        terms = [list(pair) for pair in zip(self.copies.right_hand_sides, self.links.input.get_entries(), strict=True)]
        for coupling in self.links.couplings:
            for receiver, term in _list_edge_terms(coupling, self.names):
                terms[receiver].append(term)
        formulas = (str(fold_constants(sum_terms(row), {})) for row in terms)
        return self.copies.replace(equations=dict(zip(self.names, formulas, strict=True)))


def _list_edge_terms(coupling: Coupling, names: tuple[str, ...]) -> list[tuple[int, Expr]]:
    weights, terms = coupling.matrices[0].numbers.tocoo(), []
    for receiver, sender, weight in zip(weights.row.tolist(), weights.col.tolist(), weights.data.tolist(), strict=True):
        delay = coupling.delay.get_entry((receiver, sender) if coupling.delay.shape else ())
        is_present = delay == make_number(0)
        state = make_name(names[sender]) if is_present else Expr("delayed", (make_name("t") - delay,), names[sender])
        terms.append((receiver, weight * coupling.activations[0].expr.substitute_names({"x": state})))
    return terms


def _check_pinning(
    grid: Grid | None, has_dirichlet_boundary: bool, pinned: object, pin_gain: object, target: object, has_leader: bool
) -> None:
    if grid and (pinned is not None or pin_gain is not None or has_leader):
        raise ModelError("couple: pinning is for a graph; on a grid, target is the value at a Dirichlet boundary")
    if grid and target is not None and not has_dirichlet_boundary:
        raise ModelError("couple: target is the value at a Dirichlet boundary, and this grid has none")
    if not grid and len({value is None for value in (pinned, pin_gain, target)}) > 1:
        raise ModelError(f"couple: give pinned, pin_gain and target together; target may be {LEADER!r}")
    if pinned is not None and (np.ndim(pinned) != 1 or np.asarray(pinned).dtype == bool):  # type: ignore[arg-type]
        raise ModelError("pinned must be a list of node indices, counted from 0")


def couple(
    node: Model,
    graph: GraphInput,
    strength: float | str = 1,
    inner: ArrayInput | None = None,
    delay: ArrayInput = 0,
    *,
    pinned: Sequence[int] | None = None,
    pin_gain: float | str | None = None,
    target: StateInput | None = None,
) -> CoupledNetwork | CoupledSystem:
    """Couple copies of `node`: D x_k = F(x_k) + strength sum_l w_kl inner (x_l(t - delay) - x_k).

    Parameters
    ----------
    node : System or Network
        The model F of each node. Its parameters may be used in the other arguments.
    graph : array_like, sparse matrix, networkx graph or Grid
        The weights w_kl from node l to node k. In a directed networkx graph, an edge (l, k) leads from l to k.
    strength : float or str, default 1
        A number, or a formula in the parameters.
    inner : array_like, optional
        The matrix through which the states, or the neurons of an algebra, act; a vector is its diagonal. By default it
        is the identity.
    delay : float, str or array_like, default 0
        A number, a formula in t and the parameters, or a number for each pair (k, l).
    pinned : sequence of int, optional
        The nodes, counted from 0, that also receive pin_gain inner (target - x_k).
    pin_gain : float or str, optional
        A number, or a formula in the parameters.
    target : array_like of numbers or formulas in t, or "leader", optional
        One node's state. "leader" appends a last node that follows F alone and is the target. On a `Grid`, it is the
        value at a Dirichlet boundary.

    Returns
    -------
    System or Network
        A model of the node's class, whose state has the shape (nodes, *node.shape), or (*points, *node.shape) on a
        grid. The state x of node k, counted from 1, is named x_k.
    """
    if not isinstance(node, System | Network) or isinstance(node, CoupledNodes):
        raise ModelError(f"couple: the node must be an nd.System or an nd.Network, not a {type(node).__name__}")
    model_type = CoupledNetwork if isinstance(node, Network) else CoupledSystem
    return model_type(node, graph, strength, inner, delay, pinned, pin_gain, target)
