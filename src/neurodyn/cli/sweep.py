"""neurodyn sweep"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurodyn.cli.console import print_note, report_progress
from neurodyn.cli.options import (
    FigureFormat,
    FiguresOption,
    IntervalOption,
    MemoryOption,
    ModelArgument,
    OutOption,
    OverwriteOption,
    RestartOption,
    SchedulerOption,
    SetOption,
    ThreadsOption,
    VaryOption,
)
from neurodyn.cli.output import MAX_CSV_VALUES, OutputDirectory
from neurodyn.errors import SolverError

if TYPE_CHECKING:
    from neurodyn.sweeps import Sweep


def run_command(
    model: ModelArgument,
    vary: VaryOption = None,
    reduce: Annotated[
        list[str] | None,
        typer.Option(metavar="KIND", help="Keep min, max, mean, peaks, period, exponents or sync_time too."),
    ] = None,
    state: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A state to reduce; the first is drawn.  [default: all]")
    ] = None,
    transient: Annotated[
        float | None, typer.Option(metavar="TIME", help="The initial time span that reductions discard.")
    ] = None,
    trajectories: Annotated[
        bool, typer.Option("--trajectories", help="Keep every member's states at the file's simulate.times.")
    ] = False,
    count: Annotated[int | None, typer.Option(metavar="N", help="The number of exponents.  [default: 1]")] = None,
    paths: Annotated[int | None, typer.Option(metavar="N", help="The number of random paths at each point.")] = None,
    memory: MemoryOption = None,
    interval: IntervalOption = None,
    out: OutOption = None,
    overrides: SetOption = None,
    threads: ThreadsOption = None,
    scheduler: SchedulerOption = None,
    figures: FiguresOption = FigureFormat.png,
    restart: RestartOption = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Run a model over a grid of parameters. The same command resumes a sweep that was interrupted."""
    from neurodyn.errors import ModelError
    from neurodyn.files.models import read_model_file
    from neurodyn.files.sweep_section import build_sweep_arguments
    from neurodyn.model.drive_response import DriveResponse
    from neurodyn.sweeps import sweep

    file = read_model_file(model, overrides)
    kinds = [kind.strip() for text in reduce or () for kind in text.split(",")]
    arguments = build_sweep_arguments(
        file,
        vary or (),
        reduce=kinds,
        states=state,
        transient=transient,
        count=count,
        paths=paths,
        memory=memory,
        interval=interval,
    )
    if not trajectories:
        arguments.pop("times", None)
    elif "times" not in arguments:
        raise ModelError("--trajectories needs simulate.times, such as --set 'times={count = 200}'")
    if isinstance(model := arguments["model"], DriveResponse) and not model.lag:
        arguments.setdefault("reduce", "sync_time")
    output = OutputDirectory(out, file.name, overwrite)
    run_with_checkpoint(
        "sweep", sweep, {**arguments, "threads": threads, "client": scheduler}, output, figures, restart
    )


def run_with_checkpoint(
    stem: str, run: Callable[..., Any], arguments: dict[str, Any], output: OutputDirectory, figures: str, restart: bool
) -> None:
    """Call `run` with `arguments` and a checkpoint, save its result as `stem`, then delete the checkpoint.

    Sequential runs, which `direction` selects, have no checkpoint.
    """
    from neurodyn.sweeps.checkpoint import CheckpointMismatchError, delete_checkpoint

    checkpoint = output.directory / f"{stem}-checkpoint"
    if checkpoint.is_dir() and restart:
        delete_checkpoint(checkpoint)
    elif checkpoint.is_dir():
        print_note(f"Found the unfinished {stem} in {checkpoint}")
    try:
        with report_progress(stem) as progress:
            result = run(**arguments, checkpoint=None if arguments.get("direction") else checkpoint, progress=progress)
    except CheckpointMismatchError as error:
        raise CheckpointMismatchError(f"{error} (--out, or --restart)") from None
    except KeyboardInterrupt:
        if checkpoint.is_dir():
            print_note(f"The finished chunks are in {checkpoint}; the same command resumes from them.")
        raise
    members = getattr(result, "sweep", result)
    try:
        result.save(output.reserve_path(f"{stem}.npz"))
        if not arguments.get("direction"):
            delete_checkpoint(checkpoint)
        _print_summary(members)
        if members.status.size * members.job.values_per_member <= 4 * MAX_CSV_VALUES:
            result.to_csv(output.reserve_path(f"{stem}.csv"))
        else:
            print_note("No CSV is written for a result of this size; to_csv() of the loaded result writes one.")
        if figures != FigureFormat.none:
            result.plot(output.reserve_path(f"{stem}.{figures}"))
    finally:
        output.back_up_stale_files(*(f"{stem}.{suffix}" for suffix in ("csv", *FigureFormat)))
        output.print_written_files()
    if not members.ok.any():
        raise SolverError("no member reached the end")


def _print_summary(result: Sweep) -> None:
    import numpy as np

    axes = " x ".join(f"{len(v):,} of {name} from {v[0]:g} to {v[-1]:g}" for name, v in result.axes.items())
    print(f"{result.status.size:,} members ({axes}), of which {np.count_nonzero(result.ok):,} reached the end")
    for status in np.unique(result.status[~result.ok]):
        indices = np.argwhere(result.status == status)
        parameters = ", ".join(
            f"{name} = {values[k]:g}" for (name, values), k in zip(result.axes.items(), indices[0], strict=True)
        )
        print(f"{len(indices):,} stopped as at {parameters}: {result.message(indices[0])}")
