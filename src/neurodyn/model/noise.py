"""Noise terms: gains times the increments of Wiener processes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from neurodyn.errors import ModelError
from neurodyn.expressions import Expr
from neurodyn.model.component import Component
from neurodyn.model.formula_array import FormulaArray
from neurodyn.model.inputs import ArrayInput, StateInput
from neurodyn.validation import require_choice

MAX_CORRELATED_PROCESSES = 4000


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Wiener(Component):
    """The term gains[i] dW in the equation of each state i, where W is a standard Wiener process.

    Parameters
    ----------
    gains : array_like of numbers or formulas, or mapping
        One value, one for each state, or a mapping by state name in which the default is 0. Formulas may use `t`, the
        parameters, and current and delayed states; `x` is the state itself, unless the model has that name.
    shared : bool or sequence of int, default False
        False gives each state its own process, and True gives one process to all. A list has the index of each
        state's process, counted from 0.
    calculus : {"ito", "stratonovich"}, default "ito"
        The meaning of the stochastic integral. It matters only if a gain depends on a current state.
    correlation : array_like, optional
        The correlation matrix of the processes, or one coefficient for all pairs. By default they are independent.
    common : bool, optional
        Whether copies of the model receive the same processes. By default a drive and its response do, and the nodes
        of `couple` do only if `shared` is True.

    Examples
    --------
    >>> Wiener("0.3*x", shared=True)
    Wiener(gains='0.3*x', shared=True)
    """

    gains: Any  # in a model, a FormulaArray of the state's shape
    shared: bool | tuple[int, ...]
    calculus: Literal["ito", "stratonovich"]
    correlation: FormulaArray | None
    common: bool | None

    def __init__(
        self,
        gains: StateInput,
        shared: bool | Sequence[int] = False,
        calculus: Literal["ito", "stratonovich"] = "ito",
        correlation: ArrayInput | None = None,
        common: bool | None = None,
    ) -> None:
        if common is not None and not isinstance(common, bool | np.bool_):
            raise ModelError(f"noise.common must be true or false, not {common!r:.60}")
        self._set_attributes(
            gains=dict(gains) if isinstance(gains, Mapping) else FormulaArray.from_value(gains, "noise.gains"),
            shared=_validate_shared(shared),
            calculus=require_choice(calculus, "noise.calculus", ("ito", "stratonovich")),
            correlation=None if correlation is None else FormulaArray.from_value(correlation, "noise.correlation"),
            common=None if common is None else bool(common),
        )

    def get_process_indices(self, state_count: int) -> np.ndarray:
        """Return the index of the process of each of `state_count` real states."""
        if isinstance(self.shared, bool):
            return np.zeros(state_count, int) if self.shared else np.arange(state_count)
        if len(self.shared) != state_count or max(self.shared) >= state_count:
            raise ModelError(f"noise.shared must list {state_count} indices below {state_count}, one for each state")
        return np.array(self.shared)

    def evaluate_correlation(self, state_count: int, params: Mapping[str, float]) -> np.ndarray | None:
        """Return the validated correlation matrix of the processes of `state_count` states, or None without one."""
        count = int(self.get_process_indices(state_count).max()) + 1
        if self.correlation is None:
            return None
        if count > MAX_CORRELATED_PROCESSES:
            raise ModelError(f"noise.correlation: {count:,} processes exceed the limit of {MAX_CORRELATED_PROCESSES:,}")
        matrix = self.correlation.to_dense().resolve_names(params).evaluate_constant(params)
        if matrix.shape not in ((), (count, count)) or np.iscomplexobj(matrix):
            raise ModelError(
                f"noise.correlation has shape {matrix.shape}; give one real coefficient, or a matrix with a row for "
                f"each process: shape {(count, count)}"
            )
        if count == 1:
            raise ModelError("noise.correlation needs several processes, and this term has one")
        if not matrix.shape:
            matrix = np.where(np.eye(count), 1.0, matrix)
        if max(np.abs(matrix - matrix.T).max(), np.abs(matrix.diagonal() - 1).max()) > 1e-12:
            raise ModelError("noise.correlation must be symmetric with ones on its diagonal; variances are gains^2")
        if (minimum := np.linalg.eigvalsh(matrix)[0]) < -1e-12 * count:
            raise ModelError(f"noise.correlation must be positive semidefinite, but has the eigenvalue {minimum:.3g}")
        return matrix


type NoiseInput = StateInput | Wiener | Sequence[Wiener] | None


def to_noise_terms(value: NoiseInput) -> tuple[Wiener, ...]:
    """Return the terms of the argument `noise`. Any `value` that holds no `Wiener` is the gains of one term."""
    if value is None or (isinstance(value, Sequence | Mapping) and not isinstance(value, str) and not value):
        return ()
    items: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    if not any(isinstance(item, Wiener) for item in items):
        return (Wiener(value),)  # type: ignore[arg-type]
    if not all(isinstance(item, Wiener) for item in items):
        raise ModelError("noise must be gains, an nd.Wiener, or a list of nd.Wiener, and not a mixture of those")
    return tuple(items)


def resolve_gains(gains: FormulaArray, names: Sequence[str], params: Collection[str], signals: str) -> FormulaArray:
    """Return `gains`, one for each of the states `names`, with resolved names; see `Model.resolve_noise`."""
    prefixes = {letter: "" if letter == "x" else f"{letter}_" for letter in signals}
    states = {prefix + name for prefix in prefixes.values() for name in names}
    aliases = {letter: prefix for letter, prefix in prefixes.items() if letter not in states and letter not in params}
    gains = gains.resolve_names({"t", *params}, states | aliases.keys())

    def rename_aliases(node: Expr, name: str) -> Expr:
        arguments = [rename_aliases(argument, name) for argument in node.args]
        if node.op in ("name", "delayed") and node.value in aliases:
            return Expr(node.op, tuple(arguments), aliases[node.value] + name)
        return node if arguments == list(node.args) else node.with_args(arguments)

    formulas = {
        index: rename_aliases(expr, names[int(np.ravel_multi_index(index, gains.shape))])
        for index, expr in gains.formulas.items()
    }
    return FormulaArray(gains.numbers, formulas, gains.label)


def _validate_shared(shared: Any) -> bool | tuple[int, ...]:
    if isinstance(shared, bool | np.bool_):
        return bool(shared)
    indices = FormulaArray.from_value(shared, "noise.shared")
    numbers = indices.to_dense().numbers.ravel()
    if indices.formulas or not indices.shape or not numbers.size or (numbers != np.abs(np.round(numbers.real))).any():
        raise ModelError(f"noise.shared must be true, false, or a process index for each state, not {shared!r:.60}")
    return tuple(map(int, numbers))
