"""neurodyn run --paths"""

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from neurodyn.cli.console import format_state, print_note, report_progress
from neurodyn.cli.options import FigureFormat
from neurodyn.cli.output import OutputDirectory
from neurodyn.errors import ModelError, format_count

if TYPE_CHECKING:
    import numpy as np

    from neurodyn.files.models import ModelFile
    from neurodyn.model.base import Model

MOMENT_FILES = ["ensemble.npz", *(f"moments.{suffix}" for suffix in ("csv", "png", "pdf", "svg"))]


def run_paths(
    file: ModelFile,
    path_count: int,
    output: OutputDirectory,
    figures: FigureFormat,
    states: Any,
    csv: bool | None,
    has_envelope: bool,
) -> None:
    """Run `path_count` random paths of `file`, and write and print their moments, with the bound if `has_envelope`."""
    import numpy as np

    from neurodyn.files.sweep_section import build_model_and_options
    from neurodyn.simulation.ensemble import ensemble

    model, options = build_model_and_options(file)
    evaluate_envelope = _certify_envelope(file, model, options) if has_envelope else None
    with report_progress(file.name) as progress:
        result = ensemble(model, paths=path_count, reduce="moments", progress=progress, **options)
    moments = result.moments
    result.save(output.reserve_path("ensemble.npz"))
    if csv is not False:
        moments.to_csv(output.reserve_path("moments.csv"))
    print(f"{file.name}: {format_count(path_count, 'path')} to t = {moments.t[-1]:g}")
    print(f"last mean: {format_state(model.names, moments.mean[-1])}")
    print(f"last variance: {format_state(model.names, moments.variance[-1])}")
    error, standard_error = moments.mean_square_error[-1], moments.standard_errors["mean_square_error"][-1]
    print(f"last mean-square error: {error:.4g}, with the standard error {standard_error:.2g}")
    envelope = evaluate_envelope(moments.t) if evaluate_envelope else None
    if envelope is not None:
        print(f"last certified bound: {np.square(envelope[-1]).sum():.4g}")
    print(f"seed: {result.seed}")
    if result.path_error is not None:
        print(f"step: {result.step:g}, at which trial paths have the relative error {result.path_error:.2g}")
    if len(stopped := np.flatnonzero(~result.ok)):
        print_note(f"{format_count(len(stopped), 'path')} stopped early; the first: {result.message(stopped[0])}")
    if figures != FigureFormat.none:
        moments.plot(output.reserve_path(f"moments.{figures}"), states=states, envelope=envelope)


def _certify_envelope(file: ModelFile, pair: Model, options: Mapping[str, Any]) -> Callable[[np.ndarray], np.ndarray]:
    """Return the function from times to the certified bound on each error of `pair`, for the history in `options`."""
    import numpy as np

    from neurodyn.cli.certify import certify_model_file
    from neurodyn.expressions import make_operation
    from neurodyn.expressions.ranges.subdivision import enclose_range
    from neurodyn.model.drive_response import DriveResponse
    from neurodyn.model.history import History

    if file.synchronize is None or not isinstance(pair, DriveResponse):
        raise ModelError(f"{file.path}: --envelope needs a [synchronize] section")
    report = certify_model_file(file)
    if not (proof := report["practical-synchronization"]) or not proof.envelope:
        reason = report["synchronization"].statement
        raise ModelError(f"--envelope: no bound on the error is proved ({reason}); run `neurodyn certify` for details")
    if proof.envelope.slope_weights is not None:
        raise ModelError("--envelope does not cover neutral terms; call the certificate's envelope with initial_slope")
    t0, size = report.problem.t0, pair.network.size
    initial = np.zeros(size)
    for key, earliest_time in (("history", -math.inf), ("start", t0)):
        if options.get(key) is not None and (array := History(pair, options[key], key).formula_array):
            entries, domain = array.bind_parameters(pair.params).get_entries(), {"t": (earliest_time, t0)}
            errors = (make_operation("abs", entries[size + i] - entries[i]) for i in range(size))
            initial = np.maximum(initial, [enclose_range(error, "t", domain)[1] for error in errors])
    if not np.isfinite(initial).all():
        raise ModelError(f"--envelope: the error in the history is not shown to be bounded for all t <= {t0:g}")
    print(f"{proof.criterion}: {proof.statement}")
    return lambda t: proof.envelope(t - t0, initial.reshape(pair.network.shape))
