"""Taylor coefficients of a graph of functions, by the recurrences that follow from the function table.

With y = f(u), the equation y' = f'(u) u' gives k y_k = sum_j j u_j f'(u)_(k-j). The table's derivative is added to the
graph, where equal nodes are merged, so the series of 1 - tanh(u)^2 reads that of tanh(u).
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from neurodyn.expressions.functions import DISCONTINUOUS_FUNCTIONS, FUNCTIONS, KINK_FUNCTIONS
from neurodyn.expressions.tree import ONE, Expr
from neurodyn.native.tracing import (
    Operand,
    Value,
    load_elementary_functions,
    pack_elements,
    round_product,
    select,
)

# Functions without a recurrence: they jump, or their derivatives are ever new functions.
UNSUPPORTED_FUNCTIONS = DISCONTINUOUS_FUNCTIONS | {"where", "atan2", "gamma", "polygamma"}
_VARIABLES = frozenset({"state", "time", "forcing"})
_PIECEWISE_LINEAR_OPS = KINK_FUNCTIONS | {"state", "time", "add", "neg", "pack", "masked", "product", "output"}
_U, _V = Expr("name", (), 0), Expr("name", (), 1)


class Node(NamedTuple):
    """A series of vectors. `args` are indices of earlier nodes.

    | op | value |
    |---|---|
    | state, forcing | the index of the vector |
    | time | |
    | number | the number |
    | constant | (offset, elements in one lane) in the problem's values |
    | weight | (offset, elements, offset of the tape entry of a dense matrix, or None for the sparse weights) |
    | masked | the vector of states args[0], with zeros in its padding |
    | pack | for each element, (position in `args`, index in that vector), or None for zero |
    | product | (offset of a tape entry, the offset of each of `args` in its values) |
    | output | the offset of a vector of results of the product args[0] |
    | add, or a key of FUNCTIONS | as in `Expr` |
    """

    op: str
    args: tuple[int, ...] = ()
    value: Any = None


class SeriesGraph:
    """Distinct nodes in topological order.

    `is_varying` tells for each whether it changes during a step. `is_linear` tells whether it is piecewise linear in
    the states and the time, so that its series is as accurate as those of the states. `degrees` holds its degree as a
    polynomial in the states and the functions, which indicates how many terms of its series may vanish together.
    """

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.nodes: list[Node] = []
        self.is_varying: list[bool] = []
        self.is_linear: list[bool] = []
        self.degrees: list[float] = []
        self._indices: dict[Node, int] = {}
        for node in nodes:
            self.add_node(*node)

    def add_node(self, op: str, args: tuple[int, ...] = (), value: Any = None) -> int:
        node = Node(op, args, value)
        if node not in self._indices:
            self._indices[node] = len(self.nodes)
            self.nodes.append(node)
            self.is_varying.append(op in _VARIABLES or any(self.is_varying[arg] for arg in args))
            is_scaling = (op == "mul" and not self.is_varying[args[0]]) or (
                op in ("mul", "div") and not self.is_varying[args[1]]
            )
            preserves_linearity = is_scaling or op in _PIECEWISE_LINEAR_OPS
            self.is_linear.append(
                not self.is_varying[-1] or (preserves_linearity and all(self.is_linear[arg] for arg in args))
            )
            self.degrees.append(self._compute_degree(node) if self.is_varying[-1] else 0.0)
        return self._indices[node]

    def _compute_degree(self, node: Node) -> float:
        degrees = [self.degrees[arg] for arg in node.args]
        if node.op == "pow" and degrees[0]:
            exponent = self.nodes[node.args[1]]
            return max(degrees[0] * abs(exponent.value), 1.0) if exponent.op == "number" else math.inf
        return sum(degrees) if node.op == "mul" else max(degrees, default=1.0)

    def add_formula(self, template: Expr, operands: Sequence[int] | Mapping[int, int]) -> int:
        """The node of `template`, whose name k stands for the node operands[k]."""
        if template.op == "name":
            return operands[template.value]
        return self.add_node(
            template.op, tuple(self.add_formula(arg, operands) for arg in template.args), template.value
        )

    def add_kink_argument(self, index: int) -> int:
        """The node whose sign selects the branch of the kink `index`."""
        op, args, _ = self.nodes[index]
        return self.add_formula(_U if op == "abs" else _U - _V, args)


def _order_by_latency(first: int, k: int) -> list[int]:
    """The indices j from `first` to `k`, those last for which j or k - j is a high order and so is computed late."""
    return sorted(range(first, k + 1), key=lambda j: max(j, k - j))


class Expansion:
    """The coefficients of the nodes of `graph`, each traced when it is first requested.

    `get_leaf(index, k)` supplies coefficient k of a node that is no function of the graph's other nodes. A kink keeps
    the branch that `signs` gives by node, or else the one that holds at the point of expansion. If `has_few_vectors`,
    latency limits the speed, and a matrix's sums are split. Any other sum keeps its order, so that a term that is zero
    changes no rounding: two copies of a model that start equal stay equal.
    """

    def __init__(
        self,
        graph: SeriesGraph,
        get_leaf: Callable[[Expansion, int, int], Operand],
        has_few_vectors: bool,
        signs: Mapping[int, Value] | None = None,
    ) -> None:
        self.graph, self._get_leaf, self._has_few_vectors = graph, get_leaf, has_few_vectors
        self._signs = dict(signs or {})
        self._coefficients: dict[tuple[int, int], Operand] = {}
        self._slopes: dict[int, int] = {}
        self._rounding_errors: dict[int, Operand] = {}

    def get_coefficient(self, index: int, k: int) -> Operand:
        if k and not self.graph.is_varying[index]:
            return 0.0
        if (index, k) not in self._coefficients:
            self._coefficients[index, k] = round_product(self._compute_coefficient(index, k))
        return self._coefficients[index, k]

    def get_sign(self, index: int) -> Value:
        """1 or -1 for the branch of the kink `index`."""
        if index not in self._signs:
            self._signs[index] = select(self.get_coefficient(self.graph.add_kink_argument(index), 0) > 0.0, 1.0, -1.0)
        return self._signs[index]

    def get_rounding_error(self, index: int) -> Operand:
        """An estimate of the rounding error of coefficient 0 of node `index`, in units of the machine epsilon."""
        if index not in self._rounding_errors:
            self._rounding_errors[index] = self._propagate_rounding_errors(index)
        return self._rounding_errors[index]

    def _propagate_rounding_errors(self, index: int) -> Operand:
        op, args, value = self.graph.nodes[index]
        get_error = self.get_rounding_error

        def get_magnitude(node: int) -> Operand:
            return abs(self.get_coefficient(node, 0))

        match op if self.graph.is_varying[index] else "constant":
            case "add" | "neg" | "abs":
                return sum(map(get_error, args))
            case "min" | "max":
                return select(self.get_sign(index) > 0.0, *map(get_error, args if op == "max" else args[::-1]))
            case "mul":
                return get_magnitude(args[0]) * get_error(args[1]) + get_magnitude(args[1]) * get_error(args[0])
            case "div":
                return (get_error(args[0]) + get_magnitude(index) * get_error(args[1])) / get_magnitude(args[1])
            case "pack":
                return pack_elements([(get_error(args[each[0]]), each[1]) if each else (0.0, 0) for each in value])
            case "pow" if (expanded := self._expand_power(*args)) is not None:
                return get_error(expanded)
            case name if name in FUNCTIONS:
                return get_magnitude(index) + get_magnitude(self._get_slope(index)) * get_error(args[0])
        return get_magnitude(index)

    def _compute_coefficient(self, index: int, k: int) -> Operand:
        op, args, value = self.graph.nodes[index]
        get, is_varying = self.get_coefficient, self.graph.is_varying[index]
        match op:
            case "number":
                return value
            case "add":
                terms = [self._get_term(arg, k) for arg in args]
                is_split = self._has_few_vectors and len(terms) > 3 and self._is_matrix_term(args[0])
                return sum(terms[::2]) + sum(terms[1::2]) if is_split else sum(terms)
            case "neg":
                return -get(args[0], k)
            case "mul":
                return self._multiply_series(args[0], args[1], k)
            case "pack":
                return pack_elements([(get(args[each[0]], k), each[1]) if each else (0.0, 0) for each in value])
            case "div" if k:
                known = sum(get(args[1], j) * get(index, k - j) for j in _order_by_latency(1, k))
                return (get(args[0], k) - known) * (1.0 / get(args[1], 0))
            case "div":
                return get(args[0], 0) / get(args[1], 0)
            case "pow" if (expanded := self._expand_power(*args)) is not None:
                return get(expanded, k)
            case "abs" if is_varying:
                return self.get_sign(index) * get(args[0], k)
            case "min" | "max" if is_varying:
                a, b = (get(arg, k) for arg in (args if op == "max" else args[::-1]))
                return select(self.get_sign(index) > 0.0, a, b)
        if op not in FUNCTIONS:
            return self._get_leaf(self, index, k)
        if not k:
            parameters = [value] if FUNCTIONS[op].has_parameter else []
            function = load_elementary_functions()[FUNCTIONS[op].compiled_name or op]
            return function(*(get(arg, 0) for arg in args), *parameters)
        slope, u = self._get_slope(index), args[0]
        earlier = sum(get(u, j) * float(j) * get(slope, k - j) for j in _order_by_latency(1, k) if j < k)
        return earlier * (1.0 / k) + get(u, k) * get(slope, 0)

    def _get_term(self, index: int, k: int) -> Operand:
        """Coefficient `k` of node `index` for a sum, with which a constant factor is fused."""
        op, args, _ = self.graph.nodes[index]
        if op == "neg":
            return -self._get_term(args[0], k)
        if op == "mul" and not self.graph.is_varying[args[0]]:
            return self.get_coefficient(args[1], k) * self.get_coefficient(args[0], 0)
        return self.get_coefficient(index, k)

    def _is_matrix_term(self, index: int) -> bool:
        op, args, _ = self.graph.nodes[index]
        return op == "mul" and self.graph.nodes[args[0]].op == "weight"

    def _multiply_series(self, u: int, v: int, k: int) -> Operand:
        get = self.get_coefficient
        if u != v or not k:
            return sum(get(u, j) * get(v, k - j) for j in _order_by_latency(0, k))
        half = sum(get(u, j) * get(u, k - j) for j in _order_by_latency(0, k) if 2 * j < k)
        return (0.0 if k % 2 else get(u, k // 2) * get(u, k // 2)) + half * 2.0

    def _expand_power(self, base: int, exponent: int) -> int | None:
        """The node of an equal formula, unless the exponent is a constant that is known only at run time."""
        graph = self.graph
        if graph.is_varying[exponent]:
            return graph.add_node("exp", (graph.add_node("mul", (exponent, graph.add_node("log", (base,)))),))
        op, _, power = graph.nodes[exponent]
        if op != "number" or power % 0.5:
            return None
        if power <= 0:
            return graph.add_formula(1 / _U**-power if power else ONE, [base])
        if power <= 1:
            return base if power == 1 else graph.add_node("sqrt", (base,))
        first = power // 2 if power % 2 == 0 else power - (power % 1 or 1)
        return graph.add_formula(_U**first * _U ** (power - first), [base])

    def _get_slope(self, index: int) -> int:
        """The node of the derivative of the function `index` by its first argument."""
        if index not in self._slopes:
            op, args, value = self.graph.nodes[index]
            if op == "pow":
                self._slopes[index] = self.graph.add_formula(_V * Expr("name", (), 2) / _U, [*args, index])
            elif op == "sigmoid":  # the table's form needs a second function, and cancels in the lower tail
                self._slopes[index] = self.graph.add_formula(_U - _U**2, [index])
            else:
                assert op not in KINK_FUNCTIONS | UNSUPPORTED_FUNCTIONS
                self._slopes[index] = self.graph.add_formula(
                    FUNCTIONS[op].derivative(Expr(op, (_U,), value), ONE), args
                )
        return self._slopes[index]
