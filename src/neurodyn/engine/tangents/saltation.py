"""The jump of the tangent vectors where the trajectory crosses a switching surface.

A trajectory that is perturbed by d reaches g = 0 earlier by (grad g . d)/g', so d gains that time multiplied by the
jump of the right-hand side.
"""

import math

from neurodyn.engine.compiled.breakpoints import propagate_breakpoint
from neurodyn.engine.compiled.evaluation import execute_tape, set_tape_inputs
from neurodyn.engine.compiled.members import finish_member
from neurodyn.engine.state import FLOOR_LEVEL, ON_SURFACE, SLIDING, IntegratorState
from neurodyn.engine.status import RUNNING, STEP_SIZE_UNDERFLOW
from neurodyn.engine.tangents.state import TangentState
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.pointers import call_address

_DIFFERENCE_FRACTION = 1e-6  # of the step size: the time over which a guard's rate is measured
_ARRIVING = -2  # a mode: the surface has just been reached, and it may attract


@compile_function
def _evaluate_guards(solver: IntegratorState, tangent: TangentState, h: float) -> None:
    """Evaluate the guards and their directional derivatives after an Euler step of size `h`."""
    set_tape_inputs(solver, 0, solver.lanes.t + h)
    for i in range(tangent.state_count if h else 0):
        solver.values[i] += h * tangent.previous_rhs[i]
    execute_tape(solver, solver.events.actions[tangent.guard_action].tape)


@inline_function
def _get_guard_derivative(solver: IntegratorState, tangent: TangentState, k: int, a: int) -> float:
    """The derivative of guard `k` along tangent vector `a`."""
    return solver.values[tangent.guard_indices[(a + 1) * tangent.surface_count + k]]


@compile_function
def _is_on_surface(solver: IntegratorState, tangent: TangentState) -> bool:
    """Whether the last step slid, or stayed on a surface to which a tangent vector is transversal."""
    for k in range(tangent.surface_count):
        mode = solver.surfaces.modes[k]
        if mode == ON_SURFACE or (mode == SLIDING and abs(solver.values[solver.surfaces.switch_indices[k]]) < 1.0):
            _evaluate_guards(solver, tangent, 0.0)
            for a in range(tangent.vector_count):
                if mode == SLIDING or _get_guard_derivative(solver, tangent, k, a) != 0.0:
                    return True
    return False


@compile_function
def _add_saltation_increment(solver: IntegratorState, tangent: TangentState, k: int) -> bool:
    """Add the term of surface `k`, with all switching variables at their previous values. Returns False if none."""
    values, surfaces, t, previous_value = (
        solver.values,
        solver.surfaces,
        solver.lanes.t,
        tangent.previous_switch_values[k],
    )
    h = (t + max(_DIFFERENCE_FRACTION * solver.lanes.control.step_size, 1e3 * solver.lanes.time_tolerance)) - t
    _evaluate_guards(solver, tangent, h)
    later_g = values[tangent.guard_indices[k]]
    _evaluate_guards(solver, tangent, 0.0)
    g, mode = values[tangent.guard_indices[k]], surfaces.modes[k]
    rate = (later_g - g) / h
    if mode == SLIDING:  # assume a crossing; if the next step slides instead, `_is_on_surface` stops the run
        tangent.switch_values[k] = -previous_value if rate * previous_value < 0.0 else previous_value
    distance = abs(g - math.floor(g + 0.5)) if mode == FLOOR_LEVEL else abs(g)
    is_near = distance < 10 * (h * abs(rate) + surfaces.guard_tolerances[k])
    if tangent.switch_values[k] == previous_value or not is_near or rate == 0.0:
        return False  # the guard jumped across the surface, at a time that does not depend on the state
    for a in range(tangent.vector_count):
        tangent.crossing_time_sensitivities[a] = _get_guard_derivative(solver, tangent, k, a) / rate
    values[surfaces.switch_indices[k]] = tangent.switch_values[k]
    execute_tape(solver, solver.problem.rhs_tape)
    values[surfaces.switch_indices[k]] = previous_value
    for a in range(tangent.vector_count):
        for i in range(tangent.state_count):
            jump = values[solver.problem.rhs_index + i] - tangent.previous_rhs[i]
            tangent.saltation_increments[a * tangent.state_count + i] += tangent.crossing_time_sensitivities[a] * jump
    return True


@inline_function
def _has_switched(tangent: TangentState, k: int) -> bool:
    return tangent.switch_values[k] != tangent.previous_switch_values[k] or tangent.previous_modes[k] == _ARRIVING


def apply_saltation(solver: IntegratorState, tangent: TangentState) -> int:
    """Update the surfaces after a step, and add the saltation of each crossing to the tangent vectors."""
    lane, surfaces, values, previous_modes = solver.lanes, solver.surfaces, solver.values, tangent.previous_modes
    if lane.t > tangent.record_times[0] and _is_on_surface(solver, tangent):  # sliding in the transient is allowed
        if math.isnan(tangent.surface_times[lane.member]):
            tangent.surface_times[lane.member] = lane.t
        if tangent.stops_on_surface:
            finish_member(solver.io, lane, STEP_SIZE_UNDERFLOW, 0.0)
            return 0
    depth, has_switched = call_address(solver.events.guards.update_state, solver, 0), False
    for k in range(tangent.surface_count):
        tangent.switch_values[k] = values[surfaces.switch_indices[k]]
        if lane.t == solver.options.t0 or previous_modes[k] == SLIDING:
            tangent.previous_switch_values[k] = tangent.switch_values[k]
        is_arriving = surfaces.modes[k] == SLIDING and previous_modes[k] != SLIDING
        previous_modes[k] = _ARRIVING if is_arriving else surfaces.modes[k]
        has_switched |= _has_switched(tangent, k)
    if has_switched and lane.status == RUNNING:
        for k in range(tangent.surface_count):
            values[surfaces.switch_indices[k]] = tangent.previous_switch_values[k]
        set_tape_inputs(solver, 0, lane.t)
        execute_tape(solver, solver.problem.rhs_tape)
        for i in range(tangent.state_count):
            tangent.previous_rhs[i] = values[solver.problem.rhs_index + i]
        for k in range(tangent.surface_count):
            if _has_switched(tangent, k) and _add_saltation_increment(solver, tangent, k):
                lane.needs_restart, depth = 1, solver.options.jump_depth
        for k in range(tangent.surface_count):
            tangent.previous_switch_values[k], previous_modes[k] = tangent.switch_values[k], surfaces.modes[k]
            values[surfaces.switch_indices[k]] = tangent.switch_values[k]
        for i in range(tangent.vector_count * tangent.state_count):
            solver.step.x[tangent.state_count + i] += tangent.saltation_increments[i]
            tangent.saltation_increments[i] = 0.0
    propagate_breakpoint(solver, 0, lane.t, depth)
    return 0
