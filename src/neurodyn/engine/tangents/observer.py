"""Setting up the step observer of a Lyapunov run."""

import numpy as np

from neurodyn.engine.state import VECTOR_WIDTH, StepObserver
from neurodyn.engine.tangents.state import LaneGrowth, TangentState
from neurodyn.lowering.events import NEVER
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.native.loader import load_function
from neurodyn.native.struct import allocate_aligned


class TangentObserver:
    """Orthonormalizes the tangent vectors that `problem` appends to the states of `base`.

    Pass `step_observer` to `run_batch`. `growth_records[member, k]` then holds the end of the first step that reached
    record_times[k], and the logarithm of each vector's growth up to that time. `surface_times[member]` is NaN unless
    the member stayed on a switching surface after record_times[0]. `next_observer` also sees each step.
    """

    def __init__(
        self,
        problem: LoweredProblem,
        base: LoweredProblem,
        record_times: np.ndarray,
        member_count: int,
        next_observer: StepObserver | None = None,
        stops_on_surface: bool = False,
    ) -> None:
        vector_count = problem.state_count // base.state_count - 1
        guard_action = max(k for k, event in enumerate(problem.events) if event.trigger is NEVER)
        # The surfaces of the trajectory come first. Those of the derivatives of its kinks need no saltation.
        surface_count = len(problem.events[guard_action].action.sources) // (1 + vector_count)
        state_count = base.state_count
        self.growth_records = np.zeros((member_count, len(record_times), 1 + vector_count))
        self.surface_times = np.full(member_count, np.nan)
        self._lanes = LaneGrowth.allocate_array(VECTOR_WIDTH)
        for lane in self._lanes:
            lane.log_growths = np.zeros(vector_count)
        self._state = TangentState(
            state_count=state_count,
            vector_count=vector_count,
            gram=np.zeros((vector_count, vector_count)),
            sample=allocate_aligned(problem.state_count),
            lanes=self._lanes[0],
            is_discrete=base.grid is not None,
            surface_times=self.surface_times,
            stops_on_surface=stops_on_surface,
            record_count=len(record_times),
            record_times=record_times,
            growth_records=self.growth_records,
            surface_count=surface_count,
            guard_action=guard_action,
            guard_indices=problem.slot_offsets[problem.events[guard_action].action.sources].astype(np.int64),
            previous_switch_values=np.zeros(surface_count),
            switch_values=np.zeros(surface_count),
            previous_modes=np.zeros(surface_count, np.int64),
            previous_rhs=np.zeros(state_count),
            saltation_increments=np.zeros((vector_count, state_count)),
            crossing_time_sensitivities=np.zeros(vector_count),
        )
        if next_observer:
            self._state.set_fields(next_callback=next_observer.callback, next_data=next_observer.data)
        if surface_count:
            saltation = load_function("neurodyn.engine.tangents.saltation", "apply_saltation")
            self._state.saltation_callback = saltation.address
        callback = load_function("neurodyn.engine.tangents.orthonormalization", "observe_step")
        self.step_observer = StepObserver(callback=callback.address, data=self._state.address)
        self.step_observer.is_sparse = not (next_observer or problem.surfaces)
        if base.conditions:
            comparison_count = len(base.conditions.comparisons)
            self._state.set_fields(
                comparison_count=comparison_count,
                comparison_indices=problem.slot_offsets[problem.events[guard_action - 1].action.sources],
                time_shifts=np.zeros((len(base.conditions.test_slots), vector_count)),
                rates=np.zeros(comparison_count + state_count),
                flow=np.zeros(state_count),
            )
            saltation = load_function("neurodyn.engine.tangents.event_saltation", "apply_trigger")
            self.step_observer.apply_trigger = saltation.address
