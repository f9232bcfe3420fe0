"""The memory in which compiled code integrates a problem. Later runs reuse it, and its buffers grow on request."""

import weakref
from collections.abc import Hashable
from typing import Self

import numpy as np

from neurodyn.engine.buffers import grow_history, grow_queue, grow_step_output, is_history_large
from neurodyn.engine.layout import create_event_actions, create_integrator_state
from neurodyn.engine.options import Options
from neurodyn.engine.recording import Recording
from neurodyn.engine.state import (
    Lane,
    Stepper,
)
from neurodyn.engine.steppers import STEPPERS
from neurodyn.engine.switching_layout import allocate_sliding
from neurodyn.engine.tape import Tapes
from neurodyn.engine.tolerances import set_zero_state_floor
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.native.loader import prefetch_function


def acquire_workspace(problem: LoweredProblem, lane_count: int) -> Workspace:
    """A workspace of `problem` with `lane_count` lanes, for the exclusive use of one `with` block."""
    idle_workspaces = problem.workspaces.setdefault(lane_count, [])
    try:
        workspace = idle_workspaces.pop()
    except IndexError:
        workspace = Workspace(problem, lane_count)
    workspace.update_numbers(problem)
    if workspace.orders is not problem.orders:
        workspace.update_orders(problem)
    workspace.pool = idle_workspaces
    return workspace


def _prefetch_entry_points(problem: LoweredProblem) -> None:
    """Compile the largest functions that `problem` calls in the background, while this thread compiles the others."""
    package = "neurodyn.engine.compiled."
    prefetch_function(package + ("steppers.discrete" if problem.grid else "driver"), "advance_members")
    if not problem.grid and (problem.surfaces or problem.varying_delays):
        prefetch_function(package + "events.update", "update_event_state")


class Workspace:
    """Owns `solver` and the arrays of records to which it points."""

    def __init__(self, problem: LoweredProblem, lane_count: int) -> None:
        _prefetch_entry_points(problem)
        if ("tapes", lane_count) not in problem.workspaces:
            problem.workspaces["tapes", lane_count] = [Tapes(problem, lane_count)]
        self.tapes: Tapes = problem.workspaces["tapes", lane_count][0]
        self.solver = create_integrator_state(problem, self.tapes, lane_count)
        self.recording: Recording | None = None
        self.pool: list[Workspace] | None = None  # to which it returns after a successful run
        self.last_options: weakref.ref[Options] | None = None  # for which `solver.options` is set, for any members
        self.member_count = -1  # for which `solver.io` has statuses, end times and causes
        self.orders = problem.orders  # for which the steppers' tables are filled
        self.history_key: Hashable = None  # of the approximation in `solver.io.initial_history`
        self._revision: int | None = None
        self._has_zero_state_floor = False
        self.lanes = Lane.allocate_array(lane_count)
        for lane in self.lanes:
            lane.history.set_fields(mask=-1, cursors=np.zeros(self.tapes.cursor_count, np.int64))
            lane.breakpoints.positions = np.zeros(self.solver.problem.varying_delay_count, np.int64)
        self.steppers = Stepper.allocate_array(len(STEPPERS))
        for definition, stepper in zip(STEPPERS, self.steppers, strict=True):
            definition.fill_record(stepper)
        self.solver.set_fields(lanes=self.lanes[0], steppers=self.steppers[0], stepper_count=len(self.steppers))
        self.actions = create_event_actions(problem, self.tapes, lane_count)
        if self.actions:
            self.solver.events.actions = self.actions[0]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        pool, self.pool, self.recording = self.pool, None, None
        if pool is not None and error_type is None and not any(is_history_large(lane.history) for lane in self.lanes):
            # An idle workspace must not keep the caller's arrays alive.
            self.solver.io.release_arrays("output", "output_times", "initial_states", "constant_histories")
            self.solver.events.schedule.release_arrays("times", "action_indices")
            pool.append(self)

    def prepare_zero_states(self, problem: LoweredProblem) -> None:
        """Derive the tolerance of states that start at zero from the current numbers of `problem`."""
        if not self._has_zero_state_floor:
            set_zero_state_floor(self.solver, problem)
            self._has_zero_state_floor = True

    def update_numbers(self, problem: LoweredProblem) -> None:
        """Derive all that depends on the replaceable weights and constants of `problem`, if they have changed."""
        if self._revision == (revision := problem.get_revision()):
            return
        values = problem.get_current_values()
        slot_values = self.solver.values[: self.tapes.feature_offset].reshape(problem.value_count, -1)
        for block in problem.replaceable_blocks:
            first = problem.slot_offsets.item(block.slots.item(0))
            slot_values[first : first + len(block.slots)] = values[first : first + len(block.slots), None]
        self._revision, self._has_zero_state_floor = revision, False

    def update_orders(self, problem: LoweredProblem) -> None:
        """Derive all that depends on the orders of `problem`, which differs in nothing else from the last one."""
        from neurodyn.engine.collocation import fill_order_tables
        from neurodyn.engine.stage_lanes import fill_stage_tables

        solver, self.orders = self.solver, problem.orders
        solver.problem.min_order, solver.sliding.capacity = problem.orders.min(), 0
        if solver.collocation.order_count:
            fill_order_tables(solver, problem.orders)
            if solver.collocation.stage_lanes:
                fill_stage_tables(solver, solver.collocation.stage_lanes)

    def load_stepper(self, index: int, problem: LoweredProblem) -> None:
        """Allocate the buffers of STEPPERS[index] and load its machine code, unless that is done."""
        definition, stepper = STEPPERS[index], self.steppers[index]
        if not stepper.attempt:
            if definition.allocate:
                definition.allocate(self.solver, problem)
            definition.load_entry_points(stepper)
            if definition.specialize:
                definition.specialize(self.solver, stepper, problem, self.tapes)

    def ensure_capacity(self) -> None:
        """Grow each buffer that may be too small for the next step."""
        solver = self.solver
        self.ensure_lane_capacity()
        # Until the implicit stepper is loaded, its tables are missing; it then requests these buffers itself.
        if solver.collocation.order_count and solver.surfaces.sliding_count > solver.sliding.capacity:
            allocate_sliding(solver)
        if solver.io.saves_every_step and self.lanes[0].next_output + 2 > solver.io.output_capacity:
            grow_step_output(solver.io, solver.problem.model_state_count)

    def ensure_lane_capacity(self) -> None:
        """Grow each lane's history buffer and breakpoint queues as the next step or the next member may require."""
        problem, initial_history = self.solver.problem, self.solver.io.initial_history
        delay_count = problem.constant_delay_count
        initial_images = (initial_history.breakpoint_count + 1) * (delay_count + 1)
        for lane in self.lanes:
            history, pending, passed = lane.history, lane.breakpoints.pending, lane.breakpoints.passed
            grow_queue(pending, max(initial_images, pending.end) + 2 * delay_count + 4)
            grow_queue(passed, max(initial_history.breakpoint_count, passed.end) + 8)
            segment_count = max(initial_history.segment_count, history.count - history.first) + 3
            if segment_count > history.capacity:
                grow_history(self.solver, history, segment_count)
