"""Filling the records of `engine.state` that depend only on the lowered problem and the lane count."""

import numpy as np
from numpy.typing import ArrayLike

from neurodyn.engine.event_layout import fill_conditions
from neurodyn.engine.feature_layout import fill_feature_monitor
from neurodyn.engine.neutral import fill_neutral_terms
from neurodyn.engine.state import (
    GUARD_SAMPLE_COUNT,
    POLYNOMIAL_LENGTH,
    VECTOR_WIDTH,
    DenseLU,
    EventAction,
    GuardTrigger,
    IntegratorState,
    ProblemData,
    StepWorkspace,
)
from neurodyn.engine.switching_layout import fill_switching_records
from neurodyn.engine.tape import Tapes
from neurodyn.engine.tolerances import allocate_tolerances
from neurodyn.lowering.problem import LoweredProblem, pad_to_vector_width
from neurodyn.native.struct import allocate_aligned
from neurodyn.numerics.index_sets import sort_distinct

_EXPLICIT_STAGE_COUNT = 16


def create_base_state(problem: LoweredProblem, tapes: Tapes, lane_count: int) -> IntegratorState:
    """The values, the problem's data and the arrays of a step."""
    solver = IntegratorState(values=allocate_aligned(tapes.value_count))
    solver.values[: tapes.feature_offset] = np.repeat(problem.get_current_values(), lane_count)
    _fill_problem_data(solver.problem, problem, tapes, lane_count)
    _allocate_step_workspace(solver.step, solver.problem.array_size)
    return solver


def create_integrator_state(problem: LoweredProblem, tapes: Tapes, lane_count: int) -> IntegratorState:
    """The records for `problem` with `tapes`, without lanes, steppers and event actions."""
    solver = create_base_state(problem, tapes, lane_count)
    allocate_tolerances(solver, problem, tapes)
    if guard_count := len(problem.surfaces) + solver.problem.varying_delay_count:
        _allocate_guard_trigger(solver.events.guards, guard_count)
    if problem.surfaces:
        fill_switching_records(solver, problem)
    fill_feature_monitor(solver, problem, tapes)
    if problem.reads_derivatives:
        fill_neutral_terms(solver)
    if problem.conditions:
        fill_conditions(solver.events.conditions, problem, tapes, lane_count)
    return solver


def create_event_actions(problem: LoweredProblem, tapes: Tapes, lane_count: int) -> list[EventAction]:
    """An array of records with the action of each of `problem.events`."""
    actions = EventAction.allocate_array(len(problem.events))
    first_trigger = 0
    for action, event, tape in zip(actions, problem.events, tapes.events, strict=True):
        action.set_fields(
            tape=tape,
            assignment_count=len(event.action.targets),
            sources=_get_value_indices(problem, event.action.sources, lane_count),
            targets=_get_value_indices(problem, event.action.targets, lane_count),
            restarts_memory=event.action.restarts_memory,
            gate_count=len(event.action.gates),
            gates=_get_value_indices(problem, event.action.gates, lane_count),
            assignment_gates=_get_value_indices(problem, event.action.assignment_gates, lane_count),
            first_trigger=first_trigger,
        )
        first_trigger += len(event.action.gates)
    return actions


def _get_value_indices(problem: LoweredProblem, slots: ArrayLike, lane_count: int = 1) -> np.ndarray:
    return problem.slot_offsets[np.asarray(slots, int)] * lane_count


def _fill_problem_data(data: ProblemData, problem: LoweredProblem, tapes: Tapes, lane_count: int) -> None:
    state_count, stride = problem.state_count, pad_to_vector_width(problem.state_count)
    array_size = stride if lane_count == 1 else state_count * lane_count
    state_mask = allocate_aligned(array_size)
    state_mask[: state_count * lane_count] = 1
    is_in_rhs = np.isin(problem.constant_delay_slots, problem.rhs_delay_slots)
    rhs_delays = _find_distinct_delays(problem, problem.constant_delay_slots[is_in_rhs])
    delays = np.append(rhs_delays, _find_distinct_delays(problem, problem.constant_delay_slots[~is_in_rhs]))
    targets = np.concatenate([np.zeros(0, int), *(event.action.targets for event in problem.events)])
    discrete_states = targets[problem.slot_offsets[targets] >= state_count]
    data.set_fields(
        state_count=state_count,
        model_state_count=problem.model_state_count,
        lane_count=lane_count,
        stride=stride,
        array_size=array_size,
        state_mask=state_mask,
        min_order=problem.orders.min(),
        rhs_cost=problem.rhs_cost,
        setup_tape=tapes.setup,
        rhs_tape=tapes.rhs,
        switch_tape=tapes.switched,
        guard_tape=tapes.guards,
        time_index=_get_value_indices(problem, problem.time_slots, lane_count)[0],
        rhs_index=_get_value_indices(problem, problem.rhs_slots, lane_count)[0],
        decay_indices=np.append(
            _get_value_indices(problem, problem.decay_slots, lane_count), np.zeros(VECTOR_WIDTH, int)
        ),
        has_delays=problem.has_delays,
        constant_delay_count=len(delays),
        rhs_delay_count=len(rhs_delays),
        constant_delay_indices=_get_value_indices(problem, delays, lane_count),
        varying_delay_count=len(problem.varying_delay_slots),
        varying_delay_indices=_get_value_indices(problem, problem.varying_delay_slots, lane_count),
        parameter_count=len(problem.parameter_slots),
        parameter_indices=_get_value_indices(problem, list(problem.parameter_slots.values()), lane_count),
        discrete_state_count=len(discrete_states),
        discrete_state_indices=_get_value_indices(problem, discrete_states, lane_count),
        discrete_state_values=problem.get_initial_values(discrete_states),
    )


def _find_distinct_delays(problem: LoweredProblem, delay_slots: np.ndarray) -> np.ndarray:
    """One of `delay_slots` for each distinct value, and all whose value is not known before the run."""
    slots = sort_distinct(delay_slots)
    values = problem.get_initial_values(slots)
    is_fixed = (values > 0) & ~np.isin(slots, list(problem.parameter_slots.values()))
    return np.append(slots[is_fixed][np.unique(values[is_fixed], return_index=True)[1]], slots[~is_fixed])


def _allocate_step_workspace(step: StepWorkspace, array_size: int) -> None:
    lane_arrays = (
        "start_times",
        "step_sizes",
        "end_times",
        "errors",
        "stiffness_estimates",
        "low_order_flags",
        "delay_phases",
    )
    step.set_fields(
        **{name: allocate_aligned(array_size) for name in ("x", "x_new", "rhs", "rhs_new")},
        **dict(zip(lane_arrays, allocate_aligned(len(lane_arrays), VECTOR_WIDTH), strict=True)),
        delay_segments=np.zeros(VECTOR_WIDTH, np.int64),
        polynomial=allocate_aligned(POLYNOMIAL_LENGTH, array_size),
        stage_slopes=allocate_aligned(_EXPLICIT_STAGE_COUNT * array_size),
        scratch=allocate_aligned(array_size + 2 * GUARD_SAMPLE_COUNT),
    )


def _allocate_guard_trigger(guards: GuardTrigger, count: int) -> None:
    names = ("lower_bounds", "upper_bounds", "left_values", "right_values", "trial_values")
    guards.set_fields(
        count=count, samples=np.zeros((GUARD_SAMPLE_COUNT, count)), **{name: np.zeros(count) for name in names}
    )


def allocate_dense_lu(lu: DenseLU, size: int) -> None:
    """Give `lu` the buffers for a matrix with `size` rows and columns."""
    pitch = pad_to_vector_width(size) + VECTOR_WIDTH
    lu.set_fields(
        size=size,
        pitch=pitch,
        factors=allocate_aligned(size, pitch),
        pivots=np.zeros(size, np.int64),
        row_weights=np.ones(size),
    )
