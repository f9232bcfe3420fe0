"""Compile every entry point for platforms that CI cannot run, and check that it needs only the C library."""

import ast
import sys

import lief

from neurodyn.native import elementary, sources
from neurodyn.native.target import Target
from neurodyn.native.worker import compile_source

TARGETS = [
    Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
    Target("arm64-apple-darwin", "apple-m1", "+neon"),
    Target("x86_64-pc-windows-msvc-elf", "haswell", "+avx2,+fma"),  # llvmlite loads ELF objects on Windows too
]
MATH_SYMBOLS = (
    "acos acosh asin asinh atan atan2 atanh cbrt cos cosh erf exp exp2 expm1 hypot ldexp log log10 log1p log2 "
    "nextafter pow sin sincos sinh sqrt tan tanh tgamma"
)
# __chkstk is the stack probe of Windows' C runtime.
C_LIBRARY_SYMBOLS = {*MATH_SYMBOLS.split(), "bzero", "memcpy", "memmove", "memset", "memset_pattern16", "__chkstk"}
PRIMITIVE_MODULES = {f"neurodyn.native.{name}" for name in ("compiler", "pointers", "simd")}
ELEMENTARY_SOURCE = """
from neurodyn.native import elementary
from neurodyn.native.simd import load, store
from neurodyn.native.struct import Floats

def generated(x: Floats) -> int:
{statements}
    return 0
"""


def iterate_entry_points():
    """Yield (source, function) for each public, undecorated function of a compiled module that returns an int."""
    for module, (_, text, _) in sorted(sources.MODULES.items()):
        statements = ast.parse(text).body
        imports = {node.module for node in statements if isinstance(node, ast.ImportFrom)}
        if imports & PRIMITIVE_MODULES and not module.startswith("neurodyn.native."):
            for node in statements:
                match node:
                    case ast.FunctionDef(name=name, decorator_list=[], returns=ast.Name(id="int")) if name[0] != "_":
                        yield f"from {module} import {name}", name
    unary_functions = [name for name in MATH_SYMBOLS.split() if hasattr(elementary, name) and name != "atan2"]
    statements = [
        f"    store(x, {8 * k}, elementary.{name}(load(x, {8 * k})))" for k, name in enumerate(unary_functions)
    ]
    yield ELEMENTARY_SOURCE.format(statements="\n".join(statements)), "generated"


def find_undefined_symbols(object_file):
    binary = lief.parse(list(object_file))
    if isinstance(binary, lief.ELF.Binary):
        return {symbol.name for symbol in binary.symbols if symbol.shndx == 0 and symbol.name}
    return {symbol.name.removeprefix("_") for symbol in binary.symbols if symbol.numberof_sections == 0}


def check_entry_points():
    entry_points, all_symbols, failure_count = list(iterate_entry_points()), set(), 0
    for source, function in entry_points:
        for target in TARGETS:
            symbols = find_undefined_symbols(compile_source(source, function, target).partition(b"\n")[2])
            all_symbols |= symbols
            if symbols - C_LIBRARY_SYMBOLS:
                print(f"{function} for {target.triple} needs {sorted(symbols - C_LIBRARY_SYMBOLS)}")
                failure_count += 1
    print(f"{len(entry_points)} entry points on {len(TARGETS)} targets use: {' '.join(sorted(all_symbols))}")
    return int(failure_count > 0 or len(entry_points) < 10 or "pow" not in all_symbols)


if __name__ == "__main__":
    sys.exit(check_entry_points())
