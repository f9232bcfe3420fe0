"""`solve`: a law on a problem, in continuous time or by a discrete formula."""

import numpy as np

from neurodyn.engine.options import Method, Options, TimesInput, check_output_size
from neurodyn.errors import ModelError, SolverError
from neurodyn.model.inputs import ArrayInput
from neurodyn.progress import ProgressOption, open_progress
from neurodyn.validation import require_finite, require_positive
from neurodyn.zeroing.coefficients import Coefficient, CoefficientInput
from neurodyn.zeroing.difference_formulas import DifferenceFormula, FormulaInput, parse_difference_formula
from neurodyn.zeroing.integrate import ZeroingIntegrator
from neurodyn.zeroing.iterate import DiscreteNetwork, build_time_grid, check_stability
from neurodyn.zeroing.laws import Law
from neurodyn.zeroing.noise import Noise, ParsedNoise
from neurodyn.zeroing.output import measure_run
from neurodyn.zeroing.problems import ZeroingProblem
from neurodyn.zeroing.result import Run
from neurodyn.zeroing.steppers.base import ZeroingStepper
from neurodyn.zeroing.steppers.closed_form import ResidualStepper
from neurodyn.zeroing.steppers.gradient_flow import GradientFlowStepper
from neurodyn.zeroing.steppers.radau import RadauStepper


def solve(
    problem: ZeroingProblem,
    law: Law,
    t_end: float,
    history: CoefficientInput | None = None,
    *,
    start: CoefficientInput | None = None,
    noise: Noise | None = None,
    step: float | None = None,
    formula: FormulaInput | None = None,
    t0: float = Options.t0,
    times: TimesInput | None = None,
    dense: bool | None = None,
    rtol: float = Options.rtol,
    atol: ArrayInput | None = None,
    max_step: float | None = None,
    method: Method = Options.method,
    progress: ProgressOption = None,
) -> Run:
    """Integrate a zeroing network.

    Parameters
    ----------
    problem
        The equation E(x, t) = 0, such as `Sylvester(U, V, W)`.
    law
        The dynamics of E, such as `ZNN(1)`.
    t_end
        The final time.
    history, start
        The state at `t0`, under either name: one value for every entry, or an array. By default zero.
    noise
        Errors in the coefficients, their derivatives or the law.
    step, formula
        With `step`, the network is the iteration that `formula` makes of it: a `DifferenceFormula`, its coefficients or
        its name; by default "euler". The output is at multiples of `step`, and the tolerances do not apply.
    t0
        The initial time.
    times
        The output times; by default the end of every step.
    dense
        Whether to keep dense output; by default only without `times`.
    rtol, atol
        The relative and absolute tolerances of the state. `atol` may have one value for each entry. By default it is
        1e-9 or, after a nonzero start, 1e-6 of the state's peak if that is smaller.
    max_step
        The maximum step size.
    method
        "auto", "explicit" or "implicit". It affects only the gradient network.
    progress
        A function of the completed fraction, or True for a progress bar on a terminal.

    Raises
    ------
    ModelError
        For invalid input.
    SolverError
        If the equation becomes singular, a program infeasible, or the step size underflows. It holds the time and the
        run up to it.
    """
    if not isinstance(problem, ZeroingProblem) or not isinstance(law, Law):
        raise ModelError("solve takes a problem, such as Sylvester(U, V, W), and then a law, such as ZNN(1)")
    t0, parsed_noise = require_finite(t0, "t0"), ParsedNoise(noise, problem)
    start = history if start is None else start
    initial = None if start is None else Coefficient(start, "start", problem.params)(np.array([t0]))[0]
    if parsed_noise.is_complex(t0):
        initial = np.asarray((0 if initial is None else initial) + 0j)
    equations = problem.build_equations(t0, initial, parsed_noise.coefficients)
    if initial is not None and initial.shape not in ((), equations.shape):
        raise ModelError(f"start has shape {initial.shape}; give one value, or shape {equations.shape}")
    x = np.zeros(equations.shape, complex if equations.is_complex else float) + (0 if initial is None else initial)
    if step is None and formula is not None:
        raise ModelError("a discrete formula needs step")
    if step is not None and (dense or max_step is not None or method != Options.method):
        raise ModelError("dense, max_step and method do not apply to a discrete formula with a fixed step")
    if law.gradient and parsed_noise.derivatives:
        raise ModelError("noise.derivatives: the gradient network uses no derivatives")
    dense = times is None if dense is None else dense
    options = Options.from_arguments(equations.shape, t_end, t0, times, dense, rtol, atol, max_step, method)
    check_output_size(x.size * (0 if options.times is None else len(options.times)))
    if step is not None:
        discrete_formula = parse_difference_formula("euler" if formula is None else formula)
        return _solve_discrete(
            problem, law, parsed_noise, options, x, require_positive(step, "step"), discrete_formula, progress
        )
    stepper_type: type[ZeroingStepper] = ResidualStepper
    if law.gradient:
        stepper_type = GradientFlowStepper
    elif parsed_noise.has_forcing or law.integral:
        stepper_type = RadauStepper
    with open_progress(progress, "solve") as report_progress, np.errstate(all="ignore"):
        stepper = stepper_type(problem, law, parsed_noise, options, equations)
        integrator = ZeroingIntegrator(stepper, equations.to_canonical_shape(x[None])[0])
        failure = integrator.integrate_to_end(report_progress)
        run = integrator.recorder.build_run(x, integrator.t, integrator, integrator.stats, failure is None)
    if failure:
        raise SolverError(*failure, run)
    return run


def _solve_discrete(
    problem: ZeroingProblem,
    law: Law,
    noise: ParsedNoise,
    options: Options,
    start: np.ndarray,
    step: float,
    formula: DifferenceFormula,
    progress: ProgressOption,
) -> Run:
    """Return the iteration of `solve` from the state `start`, for its validated arguments."""
    check_stability(formula, law, step)
    grid, output_indices = build_time_grid(options, step, start.size)
    equations, failure = problem.build_equations(options.t0, start, noise.coefficients), None
    if equations.is_linear:  # the iteration alone could step over a singular time
        try:
            solve(problem, Law(1.0), grid[-1], start=start, t0=options.t0, times=grid[:1])
        except SolverError as error:
            assert error.time is not None
            failure, grid = (
                (str(error), error.time),
                grid[: max(int(np.searchsorted(grid, error.time - 1e-6 * step)), 1)],
            )
    with open_progress(progress, "solve") as report_progress, np.errstate(all="ignore"):
        network = DiscreteNetwork(equations, law, noise, formula, step)
        states, divergence = network.iterate_states(grid, equations.to_canonical_shape(start[None])[0], report_progress)
        indices = output_indices[output_indices < len(states)]
        run = measure_run(problem, law, noise, options, start, grid[indices], states[indices])
    run.settings.update(step=step, formula=repr(formula))
    run.stats.update(steps=len(states) - 1)
    if failure := divergence or failure:
        raise SolverError(*failure, run)
    return run
