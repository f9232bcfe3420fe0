"""Every feature, through Python and the command line, from a small input to ten times the usual one, with peak memory.

Each case runs in a process of its own. In Python the time is the processor's, on one thread and once compiled. The last
size is ten times the one before it, where no limit forbids that. Its time may grow by three times what the job itself
does, as its data no longer fits in the processor's cache. A command's time is the whole process's, figures and files
included. `python benchmarks/surface.py WORD` runs the cases whose names hold WORD.
"""

import contextlib
import json
import sys
import tempfile
import time
from pathlib import Path

from harness import Row, format_duration, run_in_new_process
from surface_cases import CASES, COMMANDS

MIN_SIGNIFICANT_TIME = 0.1  # seconds, below which growth is not judged


def measure_case(name: str) -> None:
    """Print the processor time of a case at each size, after a first call that compiles and imports."""
    prepare_case, sizes, _ = CASES[name]
    prepare_case(sizes[0])()
    minimum_times = []
    for size in sizes:
        run_case, times = prepare_case(size), []
        while sum(times) < 0.2 or (len(times) < 2 and times[0] < 3):  # the first call may compile
            start_time = time.process_time()
            run_case()
            times.append(time.process_time() - start_time)
        minimum_times.append(min(times))
    print(json.dumps(minimum_times))


def measure_python_row(name: str) -> Row:
    _, sizes, power = CASES[name]
    benchmark_directory = str(Path(__file__).parent)
    _, peak, output = run_in_new_process(
        f"import sys; sys.path.append({benchmark_directory!r}); import surface; surface.measure_case({name!r})"
    )
    times = json.loads(output)
    growth, allowed = times[2] / times[1], 3 * (sizes[2] / sizes[1]) ** power
    measured = "; ".join(f"{size:,}: {format_duration(elapsed)}" for size, elapsed in zip(sizes, times, strict=True))
    met = growth <= allowed or times[2] < MIN_SIGNIFICANT_TIME
    return Row(name, f"{measured}; grows {growth:.0f}x; peak {peak:.0f} MB", f"grows under {allowed:,.0f}x", met)


def measure_command_row(name: str) -> Row:
    prepare_case, sizes = COMMANDS[name]

    def run_command(size: int) -> str:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            code = f"import neurodyn.cli; assert not neurodyn.cli.main({prepare_case(size).split()!r})"
            elapsed, peak, _ = run_in_new_process(code)
        return f"{size:,}: {format_duration(elapsed)}, {peak:.0f} MB"

    run_command(sizes[0])
    return Row(f"neurodyn {name}", "; ".join(map(run_command, sizes)))


def generate_rows(substring: str = ""):
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        yield from (measure_python_row(name) for name in CASES if substring in name)
        yield from (measure_command_row(name) for name in COMMANDS if substring in f"neurodyn {name}")


if __name__ == "__main__":
    for row in generate_rows(*sys.argv[1:]):
        print(row.case, row.measured, "MISSED" if row.met is False else "", sep=" | ", flush=True)
