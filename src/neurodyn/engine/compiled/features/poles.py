"""The end of a run at a pole whose integral diverges, or converges too slowly for the spacing of floats.

Steps shrink towards such a pole until their stages round to the same few floats. The error estimate is then void, and
a step across the pole would continue from an arbitrary state.
"""

from neurodyn.engine.compiled.features.sampling import sample_arguments
from neurodyn.engine.compiled.members import finish_member
from neurodyn.engine.feature_state import POLE, SAMPLE_COUNT
from neurodyn.engine.state import IntegratorState
from neurodyn.engine.status import STEP_SIZE_UNDERFLOW
from neurodyn.native.compiler import compile_function

_MIN_RELATIVE_INCREMENT = 1e-5  # of a state's peak, in one step; that of |t - 1|^-0.5 is below it
_MAX_DISTANCE = 20.0  # to the pole, in steps


@compile_function
def stop_at_pole(solver: IntegratorState, lane_index: int) -> int:
    """Finish the member, and return 1, if its step of a few floats approaches a pole and still changes a state."""
    problem, step, monitor, lane = solver.problem, solver.step, solver.features, solver.lanes[lane_index]
    h, threshold = lane.control.step_end - lane.t, max(_MIN_RELATIVE_INCREMENT, solver.options.rtol)
    magnitude, is_diverging = 0.0, False
    for i in range(lane_index, problem.state_count * problem.lane_count, problem.lane_count):
        magnitude, speed = max(magnitude, abs(step.x[i])), abs(step.rhs[i])
        is_diverging |= abs(step.rhs_new[i]) > speed and h * speed > threshold * solver.tolerances.peaks[i] > 0.0
    if not is_diverging:
        return 0
    sample_arguments(solver, lane_index, lane.t, lane.control.step_end)
    for row in range(monitor.row_count):
        first, last = abs(monitor.samples[row]), abs(monitor.samples[(SAMPLE_COUNT - 1) * monitor.row_count + row])
        if monitor.kinds[row] == POLE and last < _MAX_DISTANCE * (first - last):
            finish_member(solver.io, lane, STEP_SIZE_UNDERFLOW, magnitude)
            return 1
    return 0
