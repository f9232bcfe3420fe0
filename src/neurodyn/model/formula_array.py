"""Arrays whose entries are numbers or formulas."""

import reprlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from neurodyn.errors import ModelError
from neurodyn.expressions import Expr, evaluate_formula, fold_constants, make_number, parse_formula, resolve_names
from neurodyn.expressions.functions import FUNCTIONS
from neurodyn.model.array_literal import parse_array_literal, parse_number
from neurodyn.model.inputs import ArrayInput
from neurodyn.numerics.index_sets import sort_distinct

type Index = tuple[int, ...]

_ABBREVIATED_REPR = reprlib.Repr(maxlist=8, maxstring=200)
_MAX_CACHED_LENGTH = 1000  # characters
_MAX_CACHED_FORMULAS = 1000  # in one array


@dataclass(frozen=True, eq=False)
class FormulaArray:
    """An immutable array whose entries are numbers or formulas.

    Attributes
    ----------
    numbers : ndarray or scipy.sparse.sparray
        The numeric entries, with zero at each index of `formulas`. A sparse matrix is in CSR form, and a sparse array
        of shape (n, n, blade) in COO form.
    formulas : mapping
        The other entries, by index.
    label : str
        The argument's name in error messages.
    """

    numbers: Any
    formulas: Mapping[Index, Expr]
    label: str

    @classmethod
    def from_value(cls, value: ArrayInput, label: str) -> FormulaArray:
        """Copy `value`: a number, a formula, nested lists of both, an array or a sparse matrix. Errors name `label`."""
        if isinstance(value, FormulaArray):
            return cls(value.numbers, value.formulas, label)
        if (type(value) is float or type(value) is int) and abs(value) < 1e308:
            return cls(_make_read_only(np.array(value, float)), {}, label)
        if type(value) is list and 0 < len(value) <= _MAX_CACHED_FORMULAS and set(map(type, value)) == {str}:
            return _parse_texts(tuple(value), label)
        if type(value) is str and len(value) <= _MAX_CACHED_LENGTH and "[" not in value:
            return _parse_texts(np.str_(value), label)
        if hasattr(value, "build_formulas"):  # a Signal or a Switched
            value = value.build_formulas()
        if hasattr(value, "tocsr"):
            return cls(_copy_sparse(value, label), {}, label)
        if isinstance(value, str) and (entries := parse_array_literal(value, label)):
            value = _convert_literal_entries(entries)
        try:
            array = np.asarray(value)
        except ValueError:
            raise ModelError(f"{label}: the rows differ in length") from None
        formulas: dict[Index, Expr] = {}
        if array.dtype.kind not in "biufc":
            array = _extract_formulas(np.asarray(value, dtype=object), label, formulas)
        array = np.array(array, dtype=complex if array.dtype.kind == "c" else float, order="C")
        if np.count_nonzero(np.isfinite(array)) < array.size:
            index = tuple(np.argwhere(~np.isfinite(array))[0])
            raise ModelError(f"{_format_entry_label(label, index)} is {array[index]}; it must be finite")
        return cls(_make_read_only(array), formulas, label)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.numbers.shape

    @property
    def is_complex(self) -> bool:
        """Whether `numbers` is complex."""
        return self.numbers.dtype.kind == "c"

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.numbers, np.ndarray)

    def format_entry_label(self, index: Index) -> str:
        return _format_entry_label(self.label, index)

    def get_entry(self, index: Index) -> Expr:
        return self.formulas.get(index) or make_number(self.numbers[index])

    def get_entries(self) -> list[Expr]:
        """Return every entry, in row-major order."""
        return [self.get_entry(index) for index in np.ndindex(self.shape)]

    def select_numbers(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the dense array of the numbers at (rows[k], columns[k]), with k as the first axis."""
        if not len(rows):
            return np.zeros((0, *self.shape[2:]))
        if not self.is_sparse or len(self.shape) == 2:
            return np.asarray(self.numbers[rows, columns])
        flat_columns = columns[:, None] * self.shape[2] + np.arange(self.shape[2])
        return self.to_value()[np.repeat(rows, self.shape[2]), flat_columns.ravel()].reshape(flat_columns.shape)

    def get_free_names(self) -> set[str]:
        return set().union(*(expr.get_free_names() for expr in set(self.formulas.values())))

    def resolve_names(self, variables: Collection[str], states: Collection[str] = ()) -> FormulaArray:
        """Return the array with `resolve_names` applied to each formula, for `variables` and `states`."""
        if not self.formulas or _are_names_resolved(tuple(self.formulas.values()), variables, states):
            return self
        resolved: dict[Expr, Expr] = {}
        for index, expr in self.formulas.items():
            if expr not in resolved:
                resolved[expr] = resolve_names(expr, self.format_entry_label(index), variables, states)
        return FormulaArray(self.numbers, {index: resolved[expr] for index, expr in self.formulas.items()}, self.label)

    def to_dense(self) -> FormulaArray:
        return FormulaArray.from_value(self.numbers.toarray(), self.label) if self.is_sparse else self

    def to_vector(self, diagonal: bool = False) -> FormulaArray:
        """Reduce a row or column vector, as MATLAB stores them, to one axis; with `diagonal`, a diagonal matrix too."""
        if len(self.shape) != 2:
            return self
        if 1 in self.shape:
            numbers = self.to_dense().numbers.squeeze()
            formulas = {(max(index),)[: numbers.ndim]: expr for index, expr in self.formulas.items()}
            return FormulaArray(numbers, formulas, self.label)
        may_be_diagonal = diagonal and self.shape[0] == self.shape[1]
        if may_be_diagonal and np.array_equal(*self.numbers.nonzero()) and all(i == j for i, j in self.formulas):
            return FormulaArray(self.numbers.diagonal(), {i[:1]: expr for i, expr in self.formulas.items()}, self.label)
        return self

    def broadcast_to(self, shape: tuple[int, ...], shape_description: str) -> FormulaArray:
        """Return a real array of `shape`, repeating a scalar. `shape_description` explains `shape` in an error."""
        if self.is_complex:
            raise ModelError(
                f"{self.label} must be real. Weights, inputs and states may be complex with algebra='complex'"
            )
        if self.shape == shape:
            return self.to_dense()
        if len(shape) == 1 and (flat := self.to_vector()).shape in (shape, ()) and flat is not self:
            return flat.broadcast_to(shape, shape_description)
        if self.shape:
            raise ModelError(
                f"{self.label} has shape {self.shape}; give one value, or {shape_description}: shape {shape}"
            )
        formulas = dict.fromkeys(np.ndindex(shape), self.formulas[()]) if self.formulas else {}
        return FormulaArray(_repeat_scalar(self.numbers, shape), formulas, self.label)

    def reshape_to(self, shape: tuple[int, ...]) -> FormulaArray:
        """Return the entries in row-major order as an array of `shape`."""
        formulas: dict[Index, Expr] = {}
        if self.formulas:
            positions = np.ravel_multi_index(tuple(np.transpose(list(self.formulas))), self.shape)
            indices = np.transpose(np.unravel_index(positions, shape)).tolist()
            formulas = dict(zip(map(tuple, indices), self.formulas.values(), strict=True))
        return FormulaArray(self.to_dense().numbers.reshape(shape), formulas, self.label)

    def bind_parameters(self, params: Mapping[str, float]) -> FormulaArray:
        """Substitute `params`. Each formula that becomes constant moves into `numbers`."""
        if not self.formulas:
            return self
        folded = {expr: fold_constants(expr, params) for expr in set(self.formulas.values())}
        numbers, formulas = np.array(self.numbers), {}
        for index, expr in self.formulas.items():
            if folded[expr].op != "number":
                formulas[index] = folded[expr]
            elif np.isfinite(folded[expr].value):
                numbers[index] = folded[expr].value
            else:
                raise ModelError(
                    f"{self.format_entry_label(index)} = {expr} is {folded[expr].value}; it must be finite"
                )
        return FormulaArray(numbers, formulas, self.label)

    def evaluate_constant(self, params: Mapping[str, float]) -> Any:
        """Return the numeric array. Raise `ModelError` if a formula depends on anything but `params`."""
        bound = self.bind_parameters(params)
        for index, expr in bound.formulas.items():
            names = ", ".join(sorted(expr.get_free_names()))
            raise ModelError(f"{self.format_entry_label(index)} must be constant, but depends on {names}")
        return bound.numbers

    def evaluate_entries(self, values: Mapping[str, Any], leading_shape: tuple[int, ...] = ()) -> np.ndarray:
        """Return the entries as an array of shape `leading_shape + shape`, for `values` of shape `leading_shape`."""
        result = np.array(np.broadcast_to(self.to_dense().numbers, leading_shape + self.shape))
        for index, expr in self.formulas.items():
            selection: Any = (..., *index)
            result[selection] = evaluate_formula(expr, values)
        return result

    def to_value(self) -> Any:
        """Invert `from_value`: return the number or array, or nested lists if there are formulas.

        Sparse weights of an algebra become a matrix of shape (n, n * blade), which files can store.
        """
        if self.is_sparse and len(self.shape) == 3:
            return self.numbers.reshape(self.shape[0], -1).tocsr()
        if not self.formulas:
            return self.numbers if self.shape else self.numbers.item()
        if signal := _find_whole_signal(self):
            return signal
        entries = self.numbers.astype(object)
        for index, expr in self.formulas.items():
            entries[index] = formula_to_value(expr)
        return entries.tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.to_dense().evaluate_constant({}), dtype=dtype)

    def __getitem__(self, index: Any) -> Any:
        return (np.array(self.to_value(), object) if self.formulas else self.numbers)[index]

    def __float__(self) -> float:
        return float(np.asarray(self).item())

    def __repr__(self) -> str:
        return _ABBREVIATED_REPR.repr(self.to_value()) if self.formulas else repr(self.to_value())


def formula_to_value(expr: Expr) -> Any:
    """Return the text of `expr`, or the `Signal` if `expr` is one that has no name."""
    return expr.value.channel.to_signal() if expr.op == "signal" and expr.value.name is None else str(expr)


def _find_whole_signal(array: FormulaArray) -> Any:
    """Return the `Signal` whose components are exactly the entries of `array`, if there is one."""
    first = next(iter(array.formulas.values()))
    if first.op != "signal" or first.value.name is not None:
        return None
    signal = first.value.channel.signal
    return signal if signal.shape == array.shape and [*signal.build_formulas().flat] == array.get_entries() else None


def find_connections(matrices: tuple[FormulaArray, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns, in row order, at which any of the `matrices` has a nonzero number or a formula."""
    n, keys = matrices[0].shape[0], []
    if masks := [matrix.numbers.reshape(n * n, -1).any(axis=1) for matrix in matrices if not matrix.is_sparse]:
        keys.append(np.flatnonzero(np.any(masks, axis=0)))
    for matrix in matrices:
        if matrix.is_sparse:
            entries = matrix.numbers.tocoo()
            rows, columns = (axis[entries.data != 0] for axis in entries.coords[:2])
            keys.append(rows.astype(int) * n + columns)
        if matrix.formulas:
            keys.append(np.array([i * n + j for i, j, *_ in matrix.formulas], int))
    return np.divmod(keys[0] if masks and len(keys) == 1 else sort_distinct(np.concatenate(keys)), n)


def _make_read_only(array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array


def _repeat_scalar(scalar: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return `np.broadcast_to(scalar, shape)` in a fifth of the time."""
    return _make_read_only(np.ndarray(shape, scalar.dtype, scalar.tobytes(), strides=(0,) * len(shape)))


@lru_cache(maxsize=16)
def _parse_texts(texts: tuple[str, ...] | np.str_, label: str) -> FormulaArray:
    """Return the array of the formulas `texts`. A fitting loop passes the same ones for each of its models."""
    return FormulaArray.from_value(texts, label)


def _are_names_resolved(exprs: tuple[Expr, ...], variables: Collection[str], states: Collection[str]) -> bool:
    """Return whether `exprs` are functions of only the time and `states`, which `resolve_names` leaves as they are."""
    names = _find_plain_names(exprs) if len(exprs) <= _MAX_CACHED_FORMULAS else None
    return names is not None and all(name in states or (name == "t" and name in variables) for name in names)


@lru_cache(maxsize=16)
def _find_plain_names(exprs: tuple[Expr, ...]) -> frozenset[str] | None:
    """Return the names in `exprs`, or None if these hold anything but names, numbers and functions of those."""
    nodes = [node for expr in set(exprs) for node in expr.iterate_nodes()]
    if not all(node.op in FUNCTIONS or node.op in ("name", "number", "add") for node in nodes):
        return None
    return frozenset(node.value for node in nodes if node.op == "name")


def _format_entry_label(label: str, index: Index) -> str:
    return label + "".join(f"[{i}]" for i in index)


def _copy_sparse(matrix: Any, label: str) -> Any:
    import scipy.sparse

    array_type = scipy.sparse.csr_array if len(matrix.shape) <= 2 else scipy.sparse.coo_array
    copy = array_type(matrix, dtype=complex if matrix.dtype.kind == "c" else float, copy=True)
    copy.sum_duplicates()
    if not np.isfinite(copy.data).all():
        raise ModelError(f"{label} holds NaN or infinity")
    copy.data.flags.writeable = False
    return copy


def _convert_literal_entries(entries: list[Any] | str) -> Any:
    """Replace each string in the nested `entries` by its number, unless it is a formula."""
    if isinstance(entries, list):
        return [_convert_literal_entries(entry) for entry in entries]
    return entries if (number := parse_number(entries)) is None else number


def _extract_formulas(entries: np.ndarray, label: str, formulas: dict[Index, Expr]) -> np.ndarray:
    """Move the formulas among `entries` into `formulas`, and return the numbers."""
    numbers = np.zeros(entries.shape, complex)
    parsed: dict[str, Expr] = {}
    for index, entry in np.ndenumerate(entries):
        if isinstance(entry, str):
            if entry not in parsed:
                parsed[entry] = parse_formula(entry, _format_entry_label(label, index))
            entry = parsed[entry]
        elif hasattr(entry, "build_formulas") and (entry := entry.build_formulas()).size == 1:
            entry = entry.item()
        if isinstance(entry, Expr) and entry.op != "number":
            formulas[index] = entry
        elif isinstance(entry, Expr | float | complex | np.number) or (isinstance(entry, int) and abs(entry) < 1e308):
            numbers[index] = entry.value if isinstance(entry, Expr) else entry
        else:
            hint = '; write a function as text, such as "sin(t)"' * callable(entry)
            raise ModelError(
                f"{_format_entry_label(label, index)} must be a number or a formula, not {entry!r:.60}{hint}"
            )
    return numbers if numbers.imag.any() else numbers.real
