"""neurodyn run"""

import math
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurodyn.cli.console import format_state, print_note, report_progress
from neurodyn.cli.options import FigureFormat, FiguresOption, ModelArgument, OutOption, OverwriteOption, SetOption
from neurodyn.cli.output import MAX_CSV_VALUES, OutputDirectory
from neurodyn.cli.paths import MOMENT_FILES, run_paths
from neurodyn.errors import ModelError, SolverError, format_count

if TYPE_CHECKING:
    from neurodyn.files.models import ModelFile
    from neurodyn.simulation.solution import Solution
    from neurodyn.simulation.synchronization import Synchronization

type RunResult = Solution | Synchronization

_OUTPUT_FILES = [
    *MOMENT_FILES,
    *(f"{stem}.{suffix}" for stem in ("solution", "partial") for suffix in ("npz", "csv")),
    *(f"{stem}.{suffix}" for stem in ("series", "phase", "synchronization") for suffix in ("png", "pdf", "svg")),
]


def run_command(
    model: ModelArgument,
    out: OutOption = None,
    overrides: SetOption = None,
    figures: FiguresOption = FigureFormat.png,
    csv: Annotated[
        bool | None, typer.Option(help="Whether to write the states as CSV too.  [default: up to 5 million values]")
    ] = None,
    paths: Annotated[
        int | None, typer.Option(metavar="N", help="Run this many random paths, and write their moments instead.")
    ] = None,
    envelope: Annotated[
        bool, typer.Option("--envelope", help="With --paths, draw the certified bound on the mean-square error.")
    ] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Simulate a model, and write its data and figures."""
    from neurodyn.files.models import read_model_file

    if envelope and paths is None:
        raise ModelError("--envelope needs --paths")
    file = read_model_file(model, overrides)
    options = _read_plot_options(file)
    output = OutputDirectory(out, file.name, overwrite)
    if paths is not None:
        run_paths(file, paths, output, figures, options.get("states"), csv, envelope)
        output.back_up_stale_files(*_OUTPUT_FILES)
        output.print_written_files()
        return
    failure = None
    try:
        with report_progress(file.name) as progress:
            result = file.run(progress)
    except SolverError as error:
        if error.solution is None or not len(error.solution.t):
            raise
        failure, result = error, error.solution

    try:
        _write_data(result, output, "partial" if failure else "solution", csv)
        _print_summary(file, result, options["threshold"], failed=failure is not None)
        if figures != FigureFormat.none:
            _write_figures(result, output, figures, options)
    finally:
        output.back_up_stale_files(*_OUTPUT_FILES)
        output.print_written_files()
    if failure:
        raise failure


def _read_plot_options(file: ModelFile) -> dict[str, Any]:
    """Read and validate the [plot] section of `file`, so that an error is reported before the integration."""
    from neurodyn.files.sections import PlotTable
    from neurodyn.formats.model_spec import prefix_errors
    from neurodyn.formats.toml_values import evaluate_constant
    from neurodyn.simulation.states import select_columns
    from neurodyn.validation import require_finite, require_positive

    options = {"threshold": 1e-3, **file.read_section("plot", PlotTable).get_explicit_values()}
    with prefix_errors(str(file.path)):
        for key, validate in (("lag", require_positive), ("after", require_finite), ("threshold", require_positive)):
            if key in options:
                options[key] = validate(
                    evaluate_constant(options[key], f"plot.{key}", file.model.params), f"plot.{key}"
                )
        select_columns(file.model, options.get("states"), options.get("phase"), {})
    return options


def _get_solution(result: RunResult) -> Solution:
    """Return `result`, or for a synchronization the solution of the combined drive and response."""
    from neurodyn.simulation.solution import Solution

    return result if isinstance(result, Solution) else result.solution


def _write_data(result: RunResult, output: OutputDirectory, stem: str, csv: bool | None) -> None:
    solution = _get_solution(result)
    result.save(output.reserve_path(f"{stem}.npz"))
    if csv or (csv is None and solution.x.size <= MAX_CSV_VALUES):
        result.to_csv(output.reserve_path(f"{stem}.csv"))
    elif csv is None:
        print_note(f"No CSV is written for {solution.x.size:,} values unless you give --csv.")


def _print_summary(file: ModelFile, result: RunResult, threshold: float, failed: bool) -> None:
    from neurodyn.simulation.solution import Solution

    solution = _get_solution(result)
    t = solution.t
    print(f"{file.name}: {len(t):,} times from t = {t[0]:g} to {t[-1]:g}{', where the run stopped' if failed else ''}")
    if isinstance(result, Solution):
        print(f"last state: {format_state(solution.names, solution.x[-1])}")
    else:
        crossing = result.last_crossing(threshold)
        verdict = f"within {threshold:g} from t = {crossing:.4g} on" if crossing < math.inf else f"above {threshold:g}"
        print(f"last error: {result.norm[-1]:.3g}, {verdict}")
        if result.model.controller:
            print(f"control: energy {result.control_energy:.4g}, peak {result.control_peak:.4g}")
        if result.event_times:
            print(f"updates: {result.update_count:,}, at least {result.min_interval:.4g} apart")
    if isinstance(result, Solution) and result.event_times:
        print(f"events: {sum(map(len, result.event_times)):,}")
    for name, path in solution.modes.items():
        print(f"modes of {name}: {format_count(len(path.times) - 1, 'jump')}, last mode {path.modes[-1]}")
    if "seed" in solution.settings:
        print(f"seed: {solution.settings['seed']}")
    for note in solution.notes:
        print(f"note: {note}")


def _write_figures(result: RunResult, output: OutputDirectory, suffix: str, options: dict[str, Any]) -> None:
    from neurodyn.model.graphs.coupled import CoupledNodes
    from neurodyn.simulation.solution import Solution

    options = dict(options)
    threshold = options.pop("threshold")
    if options.get("after", -math.inf) >= result.t[-1]:  # the run was shortened, or it failed
        del options["after"]
    is_synchronization = not isinstance(result, Solution)
    if not isinstance(result, Solution):
        result.plot(output.reserve_path(f"synchronization.{suffix}"), threshold=threshold)
        result = result.response if result.model.hold else result.drive
    # The synchronization figure has no panels for the components of an algebra.
    if result.model.algebra or not is_synchronization:
        result.plot(output.reserve_path(f"series.{suffix}"), kind="series", **options)
    result.plot(output.reserve_path(f"phase.{suffix}"), kind="phase", **options)
    if result.model.events and result.event_times:
        result.plot(output.reserve_path(f"events.{suffix}"), kind="events")
    if isinstance(result.model, CoupledNodes):
        kind: Any = "space" if result.model.grid else "nodes"
        result.plot(output.reserve_path(f"{kind}.{suffix}"), kind=kind, after=options.get("after"))
