"""One lowering for many models that differ only in numbers on which the lowering does not depend.

A template is a copy of a model in which every array is a `TrackedArray`. It runs in place of another model if all
else is equal and each `ArraySource` accepts that model's numbers. The result is then the same, bit for bit.
"""

import threading
import weakref
from collections.abc import Hashable
from types import MappingProxyType
from typing import Any

import numpy as np

from neurodyn.expressions import Expr
from neurodyn.model.array_source import ArraySource, TrackedArray
from neurodyn.model.base import Model
from neurodyn.model.formula_array import FormulaArray
from neurodyn.model.randomness import has_noise

# Templates outlive their models, so their number and size are bounded.
_MAX_STRUCTURES, _MAX_STATES, _MAX_NUMBERS = 8, 2000, 500_000
_ATOMIC_TYPES = frozenset({str, int, bool, type(None), Expr})


class _UnsupportedValueError(Exception):
    """A model holds a value that cannot be compared or copied."""


class _Template:
    """`sources` are those of the arrays of `model`, in the order of `_describe_value`."""

    def __init__(self, model: Model, arrays: list[FormulaArray]) -> None:
        copies: dict[int, Any] = {id(each): TrackedArray(each.numbers, each.formulas, each.label) for each in arrays}
        self.sources: list[ArraySource] = [copies[id(array)].source for array in arrays]
        self.model: Model = _copy_value(model, copies)
        self.lock = threading.Lock()
        self._loaded_arrays: list[FormulaArray] | None = arrays

    def acquire_for(self, arrays: list[FormulaArray]) -> bool:
        """Take `lock` and load the numbers of `arrays`, unless the template is in use or does not accept them."""
        if not self.lock.acquire(blocking=False):
            return False
        if arrays is not self._loaded_arrays:
            numbers = [array.numbers for array in arrays]
            if not all(map(ArraySource.accepts_values, self.sources, numbers, strict=True)):
                self.lock.release()
                return False
            self._loaded_arrays = None
            for source, values in zip(self.sources, numbers, strict=True):
                source.replace_values(values)
            self._loaded_arrays = arrays
        return True


_templates: dict[Hashable, _Template | None] = {}  # by structure, oldest first; None until the second model
_assignments: weakref.WeakKeyDictionary[Model, tuple[_Template, list[FormulaArray]] | None] = (
    weakref.WeakKeyDictionary()
)
_templates_lock = threading.Lock()


class TemplateLease:
    """A context manager that yields `model` or an equivalent template. Nothing may refer to it after the block."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._template: _Template | None = None

    def __enter__(self) -> Model:
        try:
            assignment = _assignments[self._model]
        except KeyError:
            assignment = _assignments[self._model] = _assign_template(self._model)
        if assignment is None or not assignment[0].acquire_for(assignment[1]):
            return self._model
        self._template = assignment[0]
        return self._template.model

    def __exit__(self, *exception: object) -> None:
        if self._template:
            self._template.lock.release()


def _assign_template(model: Model) -> tuple[_Template, list[FormulaArray]] | None:
    """Return a template for `model` and the arrays of `model`, or None if it is large or the first of its structure."""
    if model.size > _MAX_STATES or has_noise(model):  # the lowering of noise reads numbers that it does not track
        return None
    arrays: list[FormulaArray] = []
    try:
        structure = _describe_value(model, arrays, {})
    except _UnsupportedValueError:
        return None
    if sum([array.numbers.size for array in arrays]) > _MAX_NUMBERS or not _templates_lock.acquire(blocking=False):
        return None
    try:
        is_known, template = structure in _templates, _templates.pop(structure, None)
        if template and template.acquire_for(arrays):
            template.lock.release()
        elif is_known:
            template = _Template(model, arrays)
        _templates[structure] = template
        if len(_templates) > _MAX_STRUCTURES:
            del _templates[next(iter(_templates))]
    finally:
        _templates_lock.release()
    return (template, arrays) if template else None


def _describe_value(value: Any, arrays: list[FormulaArray], visited: dict[int, int]) -> Hashable:
    """Return all of `value` but the numbers of its arrays, which are appended to `arrays`.

    `visited` numbers the objects by their id. A repeated one is described by its number.
    """
    kind: Any = type(value)
    if kind is float:
        return kind, value.hex()
    if kind is list or isinstance(value, tuple):
        return kind, _describe_items(value, arrays, visited)
    if kind is dict or kind is MappingProxyType:
        return kind, _describe_items(value, arrays, visited), _describe_items(value.values(), arrays, visited)
    if id(value) in visited:
        return object, visited[id(value)]
    if kind is FormulaArray and not value.is_sparse:
        visited[id(value)] = len(visited)
        arrays.append(value)
        numbers, formulas = value.numbers, value.formulas
        return numbers.shape, numbers.dtype, value.label, tuple(formulas), tuple(formulas.values())
    if _is_copied(value):
        visited[id(value)] = len(visited)
        return kind, tuple(vars(value)), _describe_items(vars(value).values(), arrays, visited)
    if isinstance(value, np.ndarray | np.generic) and value.size <= _MAX_STATES and not value.dtype.hasobject:
        return kind, value.shape, value.dtype, value.tobytes()
    if kind is frozenset or kind is set:
        return kind, tuple(value)
    raise _UnsupportedValueError


def _describe_items(values: Any, arrays: list[FormulaArray], visited: dict[int, int]) -> Hashable:
    if _ATOMIC_TYPES.issuperset(map(type, values)):
        return tuple(values)
    return tuple([each if type(each) in _ATOMIC_TYPES else _describe_value(each, arrays, visited) for each in values])


def _is_copied(value: object) -> bool:
    """Return whether `value` is a part of a model that consists only of its attributes."""
    kind = type(value)
    return kind.__module__.startswith("neurodyn.model.") and kind.__new__ is object.__new__


def _copy_value(value: Any, copies: dict[int, Any]) -> Any:
    """Return a deep copy of `value`, which `_describe_value` supports. `copies` holds finished objects by their id."""
    kind = type(value)
    if id(value) in copies:
        return copies[id(value)]
    if kind is list or isinstance(value, tuple):
        return getattr(kind, "_make", kind)(_copy_value(each, copies) for each in value)
    if kind is dict or kind is MappingProxyType:
        return kind({_copy_value(key, copies): _copy_value(each, copies) for key, each in value.items()})
    if not _is_copied(value):
        return value
    copy = copies[id(value)] = object.__new__(kind)
    vars(copy).update({name: _copy_value(each, copies) for name, each in vars(value).items()})
    return copy
