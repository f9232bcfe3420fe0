"""What the benchmarks share: timing, comparison at equal measured error, and the rows of the table."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

TOLERANCES = tuple(10 ** (-k / 2) for k in range(4, 28))


@dataclass
class Row:
    case: str
    measured: str
    target: str = ""
    met: bool | None = None  # None where there is no target


def measure_seconds(function: Callable[[], object], budget: float = 1.0) -> float:
    """The minimum wall time of a call, repeated for about `budget` seconds, and at least twice unless over 5 s."""
    times = []
    while not times or (sum(times) < budget and len(times) < 1000) or (len(times) < 2 and times[0] < 5):
        start_time = time.perf_counter()
        function()
        times.append(time.perf_counter() - start_time)
    return min(times)


def measure_alternately(functions: Sequence[Callable[[], object]], round_count: int = 8) -> list[float]:
    """`measure_seconds` for each of `functions`, in turns, so that a slow phase of a shared machine affects all."""
    return np.min([[measure_seconds(function, 0.2) for function in functions] for _ in range(round_count)], 0).tolist()


def bind_tolerance(
    solve: Callable[[float], np.ndarray], reference: np.ndarray, error: float, tolerances: Iterable = TOLERANCES
) -> Callable[[], np.ndarray] | None:
    """`solve` at the loosest tolerance whose result is within `error` of `reference`, or None."""
    calls = (partial(solve, tolerance) for tolerance in tolerances)
    return next((call for call in calls if np.abs(call() - reference).max() <= error), None)


def time_at_error(
    solve: Callable[[float], np.ndarray], reference: np.ndarray, error: float, tolerances: Iterable = TOLERANCES
):
    """(seconds, measured error) at the loosest tolerance whose result is within `error` of the reference, or None."""
    call = bind_tolerance(solve, reference, error, tolerances)
    return call and (measure_seconds(call), float(np.abs(call() - reference).max()))


def format_duration(value: float) -> str:
    value = float(f"{value:.3g}")
    return f"{value:g} s" if value >= 1 else f"{value * 1e3:.3g} ms" if value >= 1e-3 else f"{value * 1e6:.3g} us"


def make_speedup_row(case: str, our_time: float, peer: str, peer_time: float, target: float) -> Row:
    ratio = peer_time / our_time
    measured = (
        f"{format_duration(our_time)}; {peer} {format_duration(peer_time)}: {ratio:,.{1 if ratio < 100 else 0}f}x"
    )
    return Row(case, measured, f"{target:g}x", ratio >= target)


def make_limit_row(case: str, measured: float, limit: float) -> Row:
    return Row(case, format_duration(measured), f"under {format_duration(limit)}", measured < limit)


def run_in_new_process(code: str) -> tuple[float, float, str]:
    """Run Python code in a process of its own: (wall seconds, peak megabytes, what it printed)."""
    peak = "[int(line.split()[1]) for line in open('/proc/self/status') if line.startswith('VmHWM')][0]"
    start_time = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-c", f"{code}\nprint({peak})"], stdout=subprocess.PIPE, text=True, check=True
    )
    output, _, kilobytes = process.stdout.rstrip().rpartition("\n")
    return time.perf_counter() - start_time, json.loads(kilobytes) / 1024, output
