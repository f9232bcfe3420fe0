"""Filling the `Conditions` record."""

import numpy as np

from neurodyn.engine.event_state import WINDOW_SAMPLE_COUNT, ConditionGuard, Conditions, ConditionTrigger
from neurodyn.engine.tape import Tapes
from neurodyn.lowering.events import Condition
from neurodyn.lowering.operations import find_delay_slots
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.native.loader import load_function
from neurodyn.numerics.index_sets import sort_distinct

_PACKAGE = "neurodyn.engine.compiled.conditions."


def fill_conditions(conditions: Conditions, problem: LoweredProblem, tapes: Tapes, lane_count: int) -> None:
    """Make `conditions` describe the conditions of `problem`, which must have some, in `lane_count` lanes."""
    table, indices = problem.conditions, problem.slot_offsets * lane_count
    assert table is not None
    guard_count, trigger_count = len(table.guard_slots), len(table.test_slots)
    guards = ConditionGuard.allocate_array(lane_count * guard_count)
    for index, guard in enumerate(guards):
        lane_index, k = divmod(index, guard_count)
        comparison = table.comparisons[k] if k < len(table.comparisons) else None
        guard.set_fields(
            value_index=indices[table.guard_slots[k]] + lane_index,
            error_index=indices[table.error_slots[k]] + lane_index,
            truth_index=indices[table.truth_slots[k]] + lane_index,
            trigger=comparison.trigger if comparison else -1,
            is_inclusive=bool(comparison and comparison.node.value),
        )
    gates = [
        (action, event.trigger, gate)
        for action, event in enumerate(problem.events)
        if isinstance(event.trigger, Condition)
        for gate in event.action.gates
    ]
    triggers = ConditionTrigger.allocate_array(lane_count * trigger_count)
    for index, trigger in enumerate(triggers):
        lane_index, k = divmod(index, trigger_count)
        action, condition, gate = gates[k]
        trigger.set_fields(
            test_index=indices[table.test_slots[k]] + lane_index,
            gate_index=indices[gate] + lane_index,
            action=action,
            is_terminal=condition.is_terminal,
            repeats=condition.repeats,
        )
    delay_indices = indices[sort_distinct(find_delay_slots(table.guard_program))]
    conditions.set_fields(
        locate=load_function(_PACKAGE + "scan", "locate_trigger").address,
        fire=load_function(_PACKAGE + "fire", "fire_events").address,
        **dict(zip(("guard_tape", "error_tape", "test_tape"), tapes.conditions, strict=True)),
        state_error_index=indices[table.state_error_slots[0]],
        delay_count=len(delay_indices),
        delay_indices=delay_indices,
        guard_count=guard_count,
        trigger_count=trigger_count,
        triggers=triggers[0],
        samples=np.zeros((guard_count, WINDOW_SAMPLE_COUNT)),
    )
    if guards:
        conditions.guards = guards[0]
