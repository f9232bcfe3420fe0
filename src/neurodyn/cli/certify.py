"""neurodyn certify"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from neurodyn.cli.console import report_compilation
from neurodyn.cli.options import OverwriteOption, SetOption
from neurodyn.cli.output import OutputDirectory
from neurodyn.errors import ModelError

if TYPE_CHECKING:
    from neurodyn.certificates.report import Report
    from neurodyn.files.models import ModelFile

_MODEL_HELP = "A model file (.toml), the name of a built-in example, or a saved report (.json) to verify."
_OUT_HELP = "Write report.json, report.tex and equations.tex to this directory."
_REQUIRE_HELP = "Exit with status 1 unless this claim is proved."
_DESIGN_HELP = "Design linear and sign gains for this rate, and certify those."


def run_command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=_MODEL_HELP)],
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="DIR", help=_OUT_HELP)] = None,
    overrides: SetOption = None,
    require: Annotated[list[str] | None, typer.Option(metavar="CLAIM", help=_REQUIRE_HELP)] = None,
    design: Annotated[float | None, typer.Option(metavar="RATE", help=_DESIGN_HELP)] = None,
    max_delay: Annotated[bool, typer.Option("--max-delay", help="Also find the largest certified delay.")] = False,
    overwrite: OverwriteOption = False,
) -> None:
    """Try every criterion that applies to a network, and print what is proved."""
    from neurodyn.certificates.certificate import CLAIMS
    from neurodyn.certificates.max_delay import max_delay as find_max_delay
    from neurodyn.certificates.report import load_report
    from neurodyn.files.models import read_model_file
    from neurodyn.formats.file_io import open_atomically
    from neurodyn.validation import require_choice

    claims = [require_choice(claim, "--require", CLAIMS) for claim in require or ()]
    output = None if out is None else OutputDirectory(out, "", overwrite)
    with report_compilation():
        if model.lower().endswith(".json"):
            if overrides or design is not None:
                raise ModelError("--set and --design need a model file, not a saved report")
            report = load_report(model)
            print("Every proof in the file was checked again against its model, and holds.\n")
        else:
            report = certify_model_file(read_model_file(model, overrides), design)
        print(report)
        if max_delay:
            problem = report.problem
            margin = find_max_delay(
                problem.model, target=problem.target, t0=problem.t0, assume=problem.assume, effort=problem.effort
            )
            print(f"\nDelay margin: {margin.summary}")
    if output:
        report.save(output.reserve_path("report.json"))
        report.save(output.reserve_path("report.tex"))
        with open_atomically(output.reserve_path("equations.tex"), "wb") as file:
            file.write(f"{report.problem.source.to_latex()}\n".encode())
        output.print_written_files()
    if not all(map(report.proves, claims)):
        raise typer.Exit(1)


def certify_model_file(file: ModelFile, rate: float | None = None) -> Report:
    """Certify `file` with its controller, or with one that is designed for `rate`."""
    from neurodyn.certificates.certify import certify
    from neurodyn.control.design import design_controller
    from neurodyn.errors import ModelError
    from neurodyn.formats.schema import Section

    class CertifySection(Section):
        criteria: list[str] | str | None = None
        rate: float | None = None
        effort: int | None = None
        assume: dict[str, Any] | None = None
        independent: list[str] | None = None
        box: dict[str, Any] | None = None
        constants: dict[str, Any] | None = None

    options = file.read_section("certify", CertifySection).get_explicit_values()
    problem_arguments: dict[str, Any] = {
        key: (file.synchronize or {}).get(key) for key in ("disturbance", "impulses", "target", "noise")
    }
    if unknown := (file.synchronize or {}).keys() & {"response_model", "scale", "lag", "controlled"}:
        raise ModelError(f"no criterion covers synchronize.{min(unknown)}")
    problem_arguments["t0"] = file.simulate.get("t0", 0.0)
    controller = None if "drive_response" in file.tables else file.controller
    if rate is not None:
        controller = design_controller(file.model, rate, assume=options.get("assume"), **problem_arguments)  # type: ignore[call-overload]
        p, sign = controller.p.numbers.tolist(), controller.sign.numbers.tolist()
        print(f'[controller]\nkind = "linear"\np = {p}\nsign = {sign}\n')
    return certify(file.model, controller, **problem_arguments, **options)
