"""The input and the result of a batch of members, and the set-up that continuous and discrete time share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from neurodyn.engine.state import POLYNOMIAL_LENGTH, IntegratorState, StepCounts
from neurodyn.engine.status import NEEDS_HISTORY
from neurodyn.engine.workspace import Workspace
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.model.history import extend_history_start
from neurodyn.numerics.piecewise_polynomials import PiecewisePolynomial

type HistoryFunction = Callable[[np.ndarray], np.ndarray]  # times to an array of shape (time, state)

MAX_STATES_FOR_LANES = 32  # with more states, a single member fills the SIMD vectors

_get_counts = attrgetter(*StepCounts.field_types)
_STAT_KEYS = (*StepCounts.field_types, "evaluations", "factorisations")


@dataclass(slots=True)
class Members:
    """Each array has one row per member, and one column per state of the problem or per varied parameter."""

    initial: np.ndarray
    histories: np.ndarray | HistoryFunction  # constant histories, or one function for all members
    varied: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    indices: np.ndarray | None = None  # in the whole ensemble, which select the random numbers; by default 0, 1, ...


@dataclass
class Outcome:
    """`x` has the shape (member, time, state), and is NaN from the time at which a member stopped."""

    t: np.ndarray
    x: np.ndarray
    statuses: np.ndarray
    end_times: np.ndarray
    causes: np.ndarray
    stats: dict[str, int]
    output_count: int  # of the last member in the first lane
    final_state: np.ndarray  # of that member
    dense: PiecewisePolynomial | None
    nonunique_time: float
    drift_corrections: np.ndarray | None = None  # with noise: their root mean square in a step, by state
    history_start: float = 0.0  # with noise: the earliest time at which the history was evaluated


def set_members(solver: IntegratorState, members: Members) -> None:
    """Make `members` the input of `solver`, with no shared initial history."""
    solver.io.set_fields(
        member_count=len(members.initial),
        initial_states=members.initial,
        constant_histories=members.initial if callable(members.histories) else members.histories,
        parameter_values=members.varied,
    )
    solver.io.initial_history.set_fields(segment_count=0, breakpoint_count=0)


def bound_varying_delays(problem: LoweredProblem, members: Members, t0: float, t_end: float) -> float:
    """An upper bound of the varying delays on [t0, t_end], over the parameter values of `members`."""
    if not problem.varying_delays:
        return 0.0
    columns = zip(problem.parameter_slots, members.varied.T, strict=True)
    return problem.bound_varying_delays(t0, t_end, {name: (column.min(), column.max()) for name, column in columns})


def set_initial_history(solver: IntegratorState, history: PiecewisePolynomial, breakpoints: np.ndarray) -> None:
    """Make `history`, which is not smooth at `breakpoints`, the initial function of all members."""
    segment_count, term_count, state_count = history.coefficients.shape
    coefficients = np.zeros((segment_count, POLYNOMIAL_LENGTH, solver.problem.stride))
    coefficients[:, :term_count, :state_count] = history.coefficients
    solver.io.initial_history.set_fields(
        segment_count=segment_count,
        starts=history.starts,
        scales=history.scales,
        coefficients=coefficients,
        breakpoint_count=len(breakpoints),
        breakpoints=breakpoints,
    )


def integrate_with_history(
    workspace: Workspace,
    members: Members,
    history_start: float,
    load_history: Callable[[HistoryFunction, float], None],
    integrate: Callable[[], None],
) -> None:
    """Call `load_history(members.histories, history_start)` if the problem needs that function, and then `integrate`.

    Both are repeated with an earlier start for as long as a delayed argument falls before it.
    """
    solver, history = workspace.solver, members.histories
    if not callable(history) or not solver.problem.has_delays:
        integrate()
        return
    while True:
        load_history(history, history_start)
        integrate()
        missing_times = solver.io.causes[solver.io.statuses == NEEDS_HISTORY]
        if not len(missing_times):
            return
        history_start = extend_history_start(history, missing_times.min(), solver.options.t0)


def collect_outcome(workspace: Workspace, factorization_count: int) -> Outcome:
    """The results in `workspace`, without dense output."""
    solver, output_count = workspace.solver, workspace.lanes[0].next_output
    problem, io = solver.problem, solver.io
    counts = [_get_counts(lane.counts) for lane in workspace.lanes]
    totals = counts[0] if len(counts) == 1 else map(sum, zip(*counts, strict=True))
    stats = dict(zip(_STAT_KEYS, (*totals, solver.step.evaluation_count, factorization_count), strict=True))
    t, x = io.output_times, io.output
    if io.saves_every_step:
        t, x = t[:output_count], x[:, :output_count]
    final_state = solver.step.x[: problem.model_state_count * problem.lane_count : problem.lane_count].copy()
    return Outcome(
        t,
        x,
        io.statuses.copy(),
        io.end_times.copy(),
        io.causes.copy(),
        stats,
        output_count,
        final_state,
        None,
        solver.surfaces.nonunique_time,
    )
