"""The names in a controller's formulas: `e` for the error of the state at hand, `e_x1` for that of x1, and so on."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from neurodyn.errors import ModelError
from neurodyn.expressions import Expr, make_name, make_operation, resolve_names, sum_terms
from neurodyn.model.base import Model
from neurodyn.model.lookups import differentiate_in_time

HELD_SIGNALS = ("e", "x", "y", "u")
SINGLE_TRIGGER = "network"  # in place of a state's name, in the names that belong to a trigger for all states
REDUCTIONS = ("norm", "norm1", "sum")


class ControlNames:
    """Resolves formulas for the `controlled` states of `model`.

    An alias, such as `e`, is a name whose meaning depends on the state. `signals` are further aliases that may be
    delayed, and `values` are those that may not. The alias k means k_x1 for the state x1.
    """

    def __init__(
        self, model: Model, controlled: Sequence[str], signals: Iterable[str] = (), values: Iterable[str] = ()
    ) -> None:
        self._model, self._controlled = model, controlled
        signals, values = ["e", "x", "y", *signals], list(values)
        self._aliases = {*signals, *values}
        self._reserved_names = frozenset(self._aliases)  # includes those that `add_shared_names` takes from the aliases
        self._variables = {"t", *model.params, *values, *_join_names(values, model.names)}
        self._states = {*model.names, *signals, *_join_names(signals, model.names)}
        self._renames = {f"x_{state}": state for state in model.names if f"x_{state}" not in model.state_indices}

    def add_shared_names(self, signals: Collection[str], values: Collection[str]) -> None:
        """Add names that belong to the single trigger, and mean the same for every state."""
        self._aliases -= {*signals, *values}
        self._states |= {*signals}
        self._variables |= {*values}
        self._renames |= {name: f"{name}_{SINGLE_TRIGGER}" for name in (*signals, *values)}

    def uses_aliases(self, expr: Expr) -> bool:
        """Return whether `expr` has an alias outside all reductions, so that it differs between the states."""
        if self._is_reduction(expr):
            return False
        return (expr.op in ("name", "delayed") and expr.value in self._aliases) or any(
            map(self.uses_aliases, expr.args)
        )

    def resolve_formula(self, expr: Expr, label: str, states: Sequence[str]) -> list[Expr]:
        """Return `expr` for each of `states`, in the full names. Errors name `label`."""
        self._reject_ambiguities(expr, label)
        if SINGLE_TRIGGER in states and states is not self._controlled and self.uses_aliases(expr):
            raise ModelError(
                f"{label}: one trigger serves all states, so write e inside norm(...) or sum(...), or e_x1"
            )
        expr = resolve_names(expr, label, self._variables, {*self._states, *REDUCTIONS})
        for name in (node.value for node in expr.iterate_nodes() if node.op == "name"):
            if name in REDUCTIONS and name not in self._states and name not in self._variables:
                raise ModelError(f"{label}: {name!r} is a function and needs an argument, as in {name}(e)")
        reductions: dict[Expr, Expr] = {}
        return [self._bind_state(expr, state, reductions) for state in states]

    def _is_reduction(self, node: Expr) -> bool:
        return node.op == "delayed" and node.value in REDUCTIONS and node.value not in self._states

    def _bind_state(self, node: Expr, state: str, reductions: dict[Expr, Expr]) -> Expr:
        if self._is_reduction(node):
            if node not in reductions:
                terms = [self._bind_state(node.args[0], each, reductions) for each in self._controlled]
                if node.value == "norm":
                    reductions[node] = make_operation("sqrt", sum_terms(term**2 for term in terms))
                else:
                    reductions[node] = sum_terms(
                        make_operation("abs", x) if node.value == "norm1" else x for x in terms
                    )
            return reductions[node]
        args = tuple(self._bind_state(arg, state, reductions) for arg in node.args)
        if node.op not in ("name", "delayed"):
            return node.with_args(args)
        name = f"{node.value}_{state}" if node.value in self._aliases else node.value
        return Expr(node.op, args, self._renames.get(name, name))

    def _reject_ambiguities(self, expr: Expr, label: str) -> None:
        model = self._model
        for name in sorted(expr.get_free_names() & self._reserved_names):
            if name in model.params:
                raise ModelError(f"{label}: {name!r} has a meaning of its own in a control formula; rename yours")
            if name in model.state_indices and model.names != ("x",):
                raise ModelError(
                    f"{label}: {name!r} is a state, and has a meaning of its own in a control formula; write "
                    f"x_{name} for the drive, y_{name} for the response and e_{name} for the error"
                )
        for node in expr.iterate_nodes():
            if node.op == "pow" and node.args[0] == make_name("e") and node.args[1].get_free_names() - {*model.params}:
                raise ModelError(
                    f"{label}: {node} is ambiguous, because e is the error here; write exp({node.args[1]}) for the "
                    "exponential, or abs(e)^(...) for a power of the error"
                )


def _join_names(prefixes: Iterable[str], states: Sequence[str]) -> list[str]:
    return [f"{prefix}_{state}" for prefix in prefixes for state in states]


def substitute_signals(expr: Expr, signals: Mapping[str, Expr], states: Collection[str]) -> Expr:
    """Replace each name of `signals` in `expr`, present or delayed, by its formula in t and the `states`."""

    def shift_node(node: Expr, time: Expr) -> Expr:
        if node.op != "name":
            return node
        return time if node.value == "t" else Expr("delayed", (time,), node.value) if node.value in states else node

    def substitute_node(node: Expr) -> Expr:
        lookup = node.args[0] if node.op == "derivative" else node
        if lookup.op not in ("name", "delayed") or lookup.value not in signals:
            return node.with_args(map(substitute_node, node.args))
        signal = signals[lookup.value] if lookup is node else differentiate_in_time(signals[lookup.value], states)
        if not lookup.args:
            return signal
        time = substitute_node(lookup.args[0])
        return signal.rewrite_nodes(lambda inner: shift_node(inner, time))

    return substitute_node(expr)
