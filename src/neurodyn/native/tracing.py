"""Straight-line vector code, recorded by running Python on symbolic values, and compiled by LLVM without Numba.

Python's loops are unrolled by the recording. Numba takes seconds for a function of a thousand operations; this takes
tens of milliseconds, so it suits code that is specific to one model.
"""

import ast
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from neurodyn.native import sources
from neurodyn.native.target import Target

_NAME = re.compile(r"%v\d+")
_LOOP_START = """br label %before{k}
before{k}:
br label %loop{k}
loop{k}:
%i{k} = phi i64 [0, %before{k}], [%next{k}, %loop{k}]"""
_LOOP_END = """%next{k} = add i64 %i{k}, 1
%more{k} = icmp ult i64 %next{k}, {count}
br i1 %more{k}, label %loop{k}, label %after{k}
after{k}:"""


class Value:
    """A vector of `width` floats, or of flags. One of width 1 is broadcast where it meets a wider one.

    A product remembers its `factors`, and a sum fuses them with its addition. LLVM fuses nothing else, so equal
    formulas round equally wherever they stand. The Python floats 0 and 1 are folded: a product with 0.0 is 0.0 even
    for NaN.
    """

    __array_ufunc__ = None  # a NumPy scalar defers to the reflected operators
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, trace: Trace, name: str, width: int) -> None:
        self.trace, self.name, self.width = trace, name, width
        self.factors: tuple[Value, Operand] | None = None

    def __add__(self, other: Operand) -> Value:
        if is_number(other, 0.0):
            return self
        if isinstance(other, Value) and other.factors:
            return _call_intrinsic("fmuladd", *other.factors, self)
        if self.factors:
            return _call_intrinsic("fmuladd", *self.factors, other)
        return _emit_instruction("fadd {t} {0}, {1}", self, other)

    def __sub__(self, other: Operand) -> Value:
        return self + -other

    def __rsub__(self, other: float) -> Value:
        return -self + other

    def __mul__(self, other: Operand) -> Any:
        if not isinstance(other, Value) and other in (0.0, 1.0):
            return self if other else 0.0
        product = _emit_instruction("fmul {t} {0}, {1}", self, other)
        product.factors = self, other
        return product

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Operand) -> Value:
        return _emit_instruction("fdiv {t} {0}, {1}", self, other)

    def __rtruediv__(self, other: float) -> Value:
        return _emit_instruction("fdiv {t} {0}, {1}", other, self)

    def __neg__(self) -> Value:
        return self.factors[0] * -self.factors[1] if self.factors else _emit_instruction("fneg {t} {0}", self)

    def __abs__(self) -> Value:
        return _call_intrinsic("fabs", self)

    def __lt__(self, other: Operand) -> Value:
        return _emit_instruction("fcmp olt {t} {0}, {1}", self, other)

    def __le__(self, other: Operand) -> Value:
        return _emit_instruction("fcmp ole {t} {0}, {1}", self, other)

    def __gt__(self, other: Operand) -> Value:
        return _emit_instruction("fcmp ogt {t} {0}, {1}", self, other)

    def __ge__(self, other: Operand) -> Value:
        return _emit_instruction("fcmp oge {t} {0}, {1}", self, other)

    def __eq__(self, other: Any) -> Any:
        return _emit_instruction("fcmp oeq {t} {0}, {1}", self, other)

    def __and__(self, other: Value) -> Value:
        return _emit_instruction("and {flags} {0}, {1}", self, other)

    def __bool__(self) -> bool:
        raise TypeError("traced code cannot branch on a value")


type Operand = Any  # a Value or a float


class Pointer:
    """An address in the traced function. Indices are constants, in elements of eight bytes.

    In a trace with a loop, an access to more than one element advances by its width in each iteration.
    """

    def __init__(self, trace: Trace, name: str) -> None:
        self.trace, self.name = trace, name

    def format_address(self, index: int, width: int = 1) -> str:
        base = self.name
        if width > 1 and self.trace.loop_count:
            base = self.trace.add_instruction(f"getelementptr <{width} x double>, ptr {base}, i64 {self.trace.counter}")
        return self.trace.add_instruction(f"getelementptr double, ptr {base}, i64 {index}")

    def load(self, index: int, width: int) -> Value:
        """Equal loads are merged, unless `Trace.call_entry` may have written to this pointer between them."""
        code = f"load <{width} x double>, ptr {self.format_address(index, width)}, align 8"
        version = self.trace.versions.get(self.name, 0)
        return Value(self.trace, self.trace.add_instruction(f"{code} ; {version}", width), width)

    def load_pointer(self, index: int) -> Pointer:
        return Pointer(self.trace, self.trace.add_instruction(f"load ptr, ptr {self.format_address(index)}"))

    def store(self, index: int, width: int, value: Operand) -> None:
        operand = self.trace.format_operand(value, width)
        self.trace.add_effect(f"store <{width} x double> {operand}, ptr {self.format_address(index, width)}, align 8")


class _Section(NamedTuple):
    """The (name, code) of the instructions that precede a loop, of its phi nodes, and of its body."""

    before: list[tuple[str | None, str]]
    phis: list[tuple[str | None, str]]
    body: list[tuple[str | None, str]]


class Trace:
    """The instructions of a function of `pointer_count` pointers that returns an integer.

    With a `loop_count`, the recorded code stands for that many adjacent vectors. It is split into one loop for each
    stretch between calls and reductions, and a vector that outlives its loop passes through `spill_buffer`.
    """

    def __init__(self, pointer_count: int, loop_count: int = 0) -> None:
        self.pointers = [Pointer(self, f"%p{k}") for k in range(pointer_count)]
        self.loop_count = loop_count
        self.spill_buffer: Pointer | None = None
        self.spill_rows = range(0)  # the indices into `spill_buffer` that are free, one for each vector
        self.declarations: dict[str, None] = {}
        self.versions: dict[str, int] = {}  # by the name of a pointer to which a call writes
        self._names: dict[str, str] = {}  # by code, to merge common subexpressions
        self._name_count = 0
        self._sections = [_Section([], [], [])]
        self._loop_values: dict[str, tuple[int, int]] = {}  # the section and the width of each value in a loop
        self._spill_indices: dict[str, int] = {}

    @property
    def counter(self) -> str:
        """The name of the index of the current loop."""
        return f"%i{len(self._sections) - 1}"

    def add_instruction(self, code: str, width: int = 0) -> str:
        """The name of the result of `code`, which has no side effect. `width` is 0 unless it is a float vector."""
        if code not in self._names or not (width or self._is_in_scope(self._names[code])):
            local_code, is_in_loop = self._localize_operands(code)
            name = self._names[code] = self._create_name()
            (self._sections[-1].body if is_in_loop else self._sections[-1].before).append((name, local_code))
            if is_in_loop:
                self._loop_values[name] = len(self._sections) - 1, width
            return name
        return self._names[code]

    def add_effect(self, code: str) -> None:
        code, is_in_loop = self._localize_operands(code)
        (self._sections[-1].body if is_in_loop else self._sections[-1].before).append((None, code))

    def format_operand(self, operand: Operand, width: int) -> str:
        """The code of `operand` as a vector of `width` floats."""
        if not isinstance(operand, Value):
            return f"splat (double 0x{struct.pack('>d', operand).hex()})"
        return operand.name if operand.width == width else shuffle_elements(operand, [0] * width).name

    def call_entry(self, tape: Pointer, index: int, values: Pointer) -> None:
        """Execute the tape entry that starts at tape[index] on `values`; see `engine.tape`."""
        self._sections.append(_Section([], [], []))
        entry, function = tape.format_address(index), tape.load_pointer(index).name
        self.add_effect(f"call i64 {function}(ptr {entry}, ptr {values.name}, ptr null)")
        self.versions[values.name] = len(self._sections)

    def reduce_loop(self, combine: Callable[[Value, Value], Value], value: Value) -> Value:
        """`combine` over the iterations of `value`, starting from zero."""
        if value.name not in self._loop_values:
            return value
        number, kind, total = len(self._sections) - 1, f"<{value.width} x double>", self._create_name()
        self._loop_values[total] = number, value.width
        result = combine(Value(self, total, value.width), value).name
        self._sections[-1].phis.append(
            (total, f"phi {kind} [zeroinitializer, %before{number}], [{result}, %loop{number}]")
        )
        name = self._create_name()
        self._sections.append(_Section([(name, f"freeze {kind} {result}")], [], []))
        return Value(self, name, value.width)

    def _create_name(self) -> str:
        self._name_count += 1
        return f"%v{self._name_count}"

    def _is_in_scope(self, name: str) -> bool:
        return name not in self._loop_values or self._loop_values[name][0] == len(self._sections) - 1

    def _localize_operands(self, code: str) -> tuple[str, bool]:
        """`code`, reading the vectors of earlier loops from `spill_buffer`, and whether it belongs in the loop."""
        if not self.loop_count:
            return code, False
        is_in_loop = self.counter in code or any(name in self._loop_values for name in _NAME.findall(code))
        return _NAME.sub(lambda match: self._reload_value(match[0]), code), is_in_loop

    def _reload_value(self, name: str) -> str:
        if self._is_in_scope(name):
            return name
        number, width = self._loop_values[name]
        assert self.spill_buffer and width
        if name not in self._spill_indices:
            index = self._spill_indices[name] = self.spill_rows[len(self._spill_indices)]
            sections, self._sections = self._sections, self._sections[: number + 1]
            self.spill_buffer.store(index, width, Value(self, name, width))
            self._sections = sections
        return self.spill_buffer.load(self._spill_indices[name], width).name

    def compile_function(self, flags: Value | None, target: Target) -> bytes:
        """The function in the format of `object_code.compile_entry_point`. It returns a bit for each of `flags`."""
        result = "0"
        if flags is not None:
            bits = self.add_instruction(f"bitcast <{flags.width} x i1> {flags.name} to i{flags.width}")
            result = self.add_instruction(f"zext i{flags.width} {bits} to i64")
        lines, used_names = [f"ret i64 {result}"], {result}
        for name, code in reversed(list(self._iterate_instructions())):
            if name is None or name in used_names:
                used_names.update(_NAME.findall(code))
                lines.append(f"{name} = {code}" if name else code)
        parameters = ", ".join(f"ptr {pointer.name}" for pointer in self.pointers)
        header = [*self.declarations, f"define i64 @entry({parameters}) nounwind {{", "start:"]
        module, machine = llvm.parse_assembly("\n".join([*header, *reversed(lines), "}"])), target.create_machine()
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        return b"p" * len(self.pointers) + b"\n" + bytes(machine.emit_object(module))

    def _iterate_instructions(self) -> Iterator[tuple[str | None, str]]:
        for k, section in enumerate(self._sections):
            yield from section.before
            if section.body:
                yield None, _LOOP_START.format(k=k)
                yield from (*section.phis, *section.body)
                yield None, _LOOP_END.format(k=k, count=self.loop_count)


def is_number(operand: Operand, number: float) -> bool:
    """Whether `operand` is the Python float `number`."""
    return not isinstance(operand, Value) and operand == number


def round_product(operand: Operand) -> Operand:
    """`operand`, which no later sum fuses."""
    return Value(operand.trace, operand.name, operand.width) if isinstance(operand, Value) else operand


def _emit_instruction(template: str, *operands: Operand) -> Value:
    """The instruction `template`, in which {t}, {flags} and {integers} are vector types of the widest operand."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    trace, width = values[0].trace, max(value.width for value in values)
    code = template.format(
        *(trace.format_operand(operand, width) for operand in operands),
        t=f"<{width} x double>",
        flags=f"<{width} x i1>",
        integers=f"<{width} x i64>",
    )
    is_float = template.startswith(("fadd", "fmul", "fdiv", "fneg", "call", "select")) or template.endswith("{t}")
    return Value(trace, trace.add_instruction(code, width * is_float), width)


def _call_intrinsic(name: str, *operands: Operand) -> Value:
    widest = max((operand for operand in operands if isinstance(operand, Value)), key=lambda value: value.width)
    function, kind = f"@llvm.{name}.v{widest.width}f64", f"<{widest.width} x double>"
    widest.trace.declarations[f"declare {kind} {function}({', '.join([kind] * len(operands))})"] = None
    return _emit_instruction(
        f"call {{t}} {function}({', '.join(f'{{t}} {{{k}}}' for k in range(len(operands)))})", *operands
    )


def shuffle_elements(value: Value, indices: Sequence[int], element_type: str = "double") -> Value:
    """The elements of `value` at `indices`. The index `value.width` selects zero."""
    kind, mask = f"<{value.width} x {element_type}>", ", ".join(f"i32 {index}" for index in indices)
    code = f"shufflevector {kind} {value.name}, {kind} zeroinitializer, <{len(indices)} x i32> <{mask}>"
    name = value.trace.add_instruction(code, len(indices) * (element_type == "double"))
    return Value(value.trace, name, len(indices))


def pack_elements(elements: Sequence[tuple[Operand, int]]) -> Operand:
    """The vector of the `elements`, each a pair of an operand and an index into it."""
    values = [operand for operand, _ in elements if isinstance(operand, Value)]
    if not values:
        return elements[0][0]
    first, trace, kind = values[0], values[0].trace, f"<{len(elements)} x double>"
    if all(getattr(operand, "name", None) == first.name or is_number(operand, 0.0) for operand, _ in elements):
        return shuffle_elements(
            first, [index % first.width if isinstance(operand, Value) else first.width for operand, index in elements]
        )
    result = "zeroinitializer"
    for position, (operand, index) in enumerate(elements):
        if not is_number(operand, 0.0):
            element = _extract_scalar(trace, operand, index)
            result = trace.add_instruction(
                f"insertelement {kind} {result}, double {element}, i32 {position}", len(elements)
            )
    return Value(trace, result, len(elements))


def _extract_scalar(trace: Trace, operand: Operand, index: int) -> str:
    width = operand.width if isinstance(operand, Value) else 1
    vector = trace.format_operand(operand, width)
    return trace.add_instruction(f"extractelement <{width} x double> {vector}, i32 {index % width}")


def select(flags: Value, if_true: Operand, if_false: Operand) -> Value:
    width = max(operand.width for operand in (flags, if_true, if_false) if isinstance(operand, Value))
    if flags.width < width:
        flags = shuffle_elements(flags, [0] * width, "i1")
    return _emit_instruction("select {flags} {0}, {t} {1}, {t} {2}", flags, if_true, if_false)


def _transform_bits(value: Value, *instructions: str) -> Value:
    value = _emit_instruction("bitcast {t} {0} to {integers}", value)
    for instruction in instructions:
        value = _emit_instruction(instruction, value)
    return _emit_instruction("bitcast {integers} {0} to {t}", value)


def estimate_log2(x: Value) -> Value:
    """The binary logarithm of `x` >= 0, interpolated linearly between powers of two, from the bits of the float."""
    shifted = _transform_bits(
        x, "lshr {integers} {0}, splat (i64 12)", f"or {{integers}} {{0}}, splat (i64 {0x40B << 52})"
    )
    return shifted - (2.0**12 + 1023)


def estimate_exp2(x: Value) -> Value:
    """The inverse of `estimate_log2`, for |x| < 1023."""
    return _transform_bits(x + (2.0**12 + 1023), "shl {integers} {0}, splat (i64 12)")


def _wrap_c_function(name: str, arity: int = 1) -> Callable[..., Value]:
    def apply_elementwise(*operands: Operand) -> Value:
        widest = max((operand for operand in operands if isinstance(operand, Value)), key=lambda value: value.width)
        trace, kind, result = widest.trace, f"<{widest.width} x double>", "zeroinitializer"
        trace.declarations[f"declare double @{name}({', '.join(['double'] * arity)})"] = None
        for index in range(widest.width):
            arguments = ", ".join(f"double {_extract_scalar(trace, operand, index)}" for operand in operands)
            element = trace.add_instruction(f"call double @{name}({arguments})")
            result = trace.add_instruction(
                f"insertelement {kind} {result}, double {element}, i32 {index}", widest.width
            )
        return Value(trace, result, widest.width)

    return apply_elementwise


@cache
def load_elementary_functions() -> dict[str, Any]:
    """The namespace of `native.elementary`, executed with the primitives of this module in place of its imports."""
    tree = ast.parse(sources.MODULES["neurodyn.native.elementary"].text)
    tree.body = [statement for statement in tree.body if not isinstance(statement, ast.ImportFrom)]
    namespace: dict[str, Any] = {
        "inline_function": lambda function: function,
        "fabs": abs,
        "floor": lambda x: _call_intrinsic("floor", x),
        "sqrt": lambda x: _call_intrinsic("sqrt", x),
        "fma": lambda a, b, c: _call_intrinsic("fma", a, b, c),
        "low_bits_as_exponent": lambda x: _transform_bits(x, "shl {integers} {0}, splat (i64 52)"),
        "from_c_library": _wrap_c_function,
        "select": select,
    }
    exec(compile(tree, "neurodyn.native.elementary", "exec"), namespace)
    return namespace
