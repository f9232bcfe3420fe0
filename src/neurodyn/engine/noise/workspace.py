"""The tapes and the memory with which compiled code integrates a problem with noise at one step size."""

import math
from typing import Any

import numpy as np

from neurodyn.engine.batch import MAX_STATES_FOR_LANES
from neurodyn.engine.buffers import grow_step_output
from neurodyn.engine.event_layout import fill_conditions
from neurodyn.engine.layout import create_base_state, create_event_actions
from neurodyn.engine.noise.connections import encode_connections, find_connections
from neurodyn.engine.noise.state import (
    COEFFICIENT_COUNT,
    EULER,
    MILSTEIN,
    ROESSLER,
    NoiseState,
)
from neurodyn.engine.state import VECTOR_WIDTH, Lane
from neurodyn.engine.tape import Tapes
from neurodyn.engine.workspace import Workspace
from neurodyn.lowering.graph import TIME, concatenate_slots
from neurodyn.lowering.noise import LoweredNoise
from neurodyn.lowering.operations import DelayedOperation, Operation
from neurodyn.lowering.problem import LoweredProblem, pad_to_vector_width
from neurodyn.native.loader import load_function, prefetch_function
from neurodyn.native.struct import allocate_aligned

COMPILED_PACKAGE = "neurodyn.engine.compiled.noise."
_LANE_VECTORS = ("running_flags", "accepted_flags", "positions", "targets", "saved_targets", "max_fractions")


def select_scheme(problem: LoweredProblem, noise: LoweredNoise) -> tuple[int, float]:
    """The kind of scheme for `problem`, and its strong order where the formulas are smooth."""
    if problem.is_fractional:
        has_noise = np.isin(np.arange(problem.state_count), noise.rows % problem.state_count)
        return EULER, problem.orders[has_noise].min(initial=1) - 0.5
    is_ito, is_commutative = not noise.is_stratonovich.any(), noise.is_additive or noise.is_separable
    if is_ito and is_commutative and not problem.has_delays:
        return ROESSLER, 1.5
    kind = MILSTEIN if is_ito and noise.is_separable and not noise.is_additive else EULER
    return kind, 1.0 if is_commutative and not noise.has_delayed_gains else 0.5


class _NoiseTapes(Tapes):
    """Tapes whose delayed states come from the grid history of `state`."""

    def __init__(self, problem: LoweredProblem, lane_count: int, state: NoiseState) -> None:
        self._state = state
        super().__init__(problem, lane_count)

    def _encode_operation(self, operation: Operation) -> list[Any]:  # type: ignore[override]
        if not isinstance(operation, DelayedOperation):
            return super()._encode_operation(operation)
        states, delays = self.slot_offsets[operation.states], self.slot_offsets[operation.delays]
        is_block = not np.ptp(delays) and (np.diff(states) == 1).all()
        addresses = (self.store_array(offsets * self.lane_count) for offsets in (states, delays))
        function = load_function(COMPILED_PACKAGE + "delays", "read_delayed_states")
        return [function, len(states), self._state.address, *addresses, len(states) if is_block else 1]


class NoiseWorkspace(Workspace):
    """Owns `state`. It has none of the steppers, tolerances and polynomial histories of its base class."""

    def __init__(self, problem: LoweredProblem, noise: LoweredNoise, lane_count: int, step: float) -> None:
        prefetch_function(COMPILED_PACKAGE + "driver", "advance_paths")
        state = self.state = NoiseState(step=step, inverse_step=1 / step, rejection_counts=np.zeros(VECTOR_WIDTH, int))
        state.set_fields(**{name: allocate_aligned(VECTOR_WIDTH) for name in _LANE_VECTORS})
        self.tapes = _NoiseTapes(problem, lane_count, state)
        solver = self.solver = state.solver = create_base_state(problem, self.tapes, lane_count)
        solver.problem.has_delays, solver.values[-1] = 0, 1.0  # the latter skips the ranges of scales
        self.member_count = 0
        self.recording, self.lanes = None, Lane.allocate_array(lane_count)
        for lane in self.lanes:
            lane.history.starts = np.zeros(1)  # read by `fire_events`
        solver.lanes, self.actions = self.lanes[0], create_event_actions(problem, self.tapes, lane_count)
        if self.actions:
            solver.events.actions = self.actions[0]
        if problem.conditions:
            fill_conditions(solver.events.conditions, problem, self.tapes, lane_count)
            state.check_conditions = load_function(COMPILED_PACKAGE + "observers", "check_conditions").address
        self._fill_scheme(problem, noise)
        self._fill_processes(problem, noise)

    def ensure_capacity(self) -> None:
        io = self.solver.io
        if io.saves_every_step and self.lanes[0].next_output + 2 > io.output_capacity:
            grow_step_output(io, self.solver.problem.model_state_count)

    def ensure_lane_capacity(self) -> None:
        """The grid history has its full size from the start."""

    def _fill_scheme(self, problem: LoweredProblem, noise: LoweredNoise) -> None:
        graph, scheme, size = problem.graph, self.state.scheme, self.solver.problem.array_size
        indices, layer_count = problem.slot_offsets * len(self.lanes), len(noise.gain_slots)
        programs = {
            "drift_tape": graph.select_operations([problem.rhs_slots]),
            "gain_tape": graph.select_operations([noise.gain_slots]),
            "first_stage_tape": graph.select_operations([problem.rhs_slots, noise.gain_slots, noise.decay_slots]),
        }
        time_operations = _find_time_operations(problem, programs["first_stage_tape"], self.state.step)
        scheme.set_fields(
            kind=select_scheme(problem, noise)[0],
            layer_count=layer_count,
            gain_indices=indices[noise.gain_slots[:, 0]],
            is_stratonovich=noise.is_stratonovich.astype(np.int64),
            has_stratonovich=bool(noise.is_stratonovich.any()),
            has_varying_gains=bool(graph.get_dependencies(noise.gain_slots.ravel())),
            has_varying_decay=bool(graph.get_dependencies(noise.decay_slots)),
            decay_index=indices[noise.decay_slots[0]],
            time_tape=self._build_time_tape(problem, noise, programs["first_stage_tape"], list(time_operations)),
            **{
                name: self.tapes.build_tape([each for each in program if each not in time_operations])
                for name, program in programs.items()
            },
            coefficients=allocate_aligned(COEFFICIENT_COUNT, size),
            gains=allocate_aligned(3, layer_count, size),
            **{name: allocate_aligned(size) for name in ("drift_corrections", "peaks", "squared_corrections")},
            **{name: allocate_aligned(VECTOR_WIDTH) for name in ("coefficient_steps", "violations")},
        )

    def _build_time_tape(
        self, problem: LoweredProblem, noise: LoweredNoise, program: list[Operation], operations: list[Operation]
    ) -> np.ndarray:
        """The tape of `operations`, a part of `program`. A model that may run in lanes keeps the lanes' formulas."""
        entries, self._connection_sums = [], []
        if len(self.lanes) == 1 and problem.model_state_count > MAX_STATES_FOR_LANES:
            outputs = concatenate_slots([problem.rhs_slots, noise.gain_slots, noise.decay_slots])
            for connections in list(find_connections(problem, program, outputs, operations, self.state.step)):
                entry, record = encode_connections(problem, connections, self.state)
                operations = [each for each in operations if each not in connections]
                entries += entry
                self._connection_sums.append(record)
        return np.append(np.array(entries, np.int64), self.tapes.build_tape(operations))

    def _fill_processes(self, problem: LoweredProblem, noise: LoweredNoise) -> None:
        tree, scheme, lane_count = self.state.tree, self.state.scheme, len(self.lanes)
        size, array_size = (
            pad_to_vector_width(max(len(noise.process_ids), 1) * lane_count),
            self.solver.problem.array_size,
        )
        keys = np.zeros(size, np.int64)
        keys[: len(noise.process_ids) * lane_count] = np.repeat(noise.process_ids << 32, lane_count)
        mantissa, exponent = math.frexp(self.state.step)
        tree.set_fields(
            size=size,
            keys=keys,
            mantissa=2 * mantissa,
            leaf_level=exponent - 1,
            has_areas=scheme.kind == ROESSLER or problem.is_fractional,
            root_values=allocate_aligned(max(exponent - 1, 0), 2, size),
            normals=allocate_aligned(2, 4, size),
            node_values=allocate_aligned(3, size),
            **{name: np.zeros(size, np.int64) for name in ("zero_offsets", "node_indices", "node_offsets")},
            **{name: allocate_aligned(2, size) for name in ("start_values", "end_values", "step_values")},
        )
        states = np.arange(problem.state_count)
        if scheme.layer_count == 1 and np.array_equal(noise.rows, states) and np.array_equal(noise.columns, states):
            return
        layers, rows = np.divmod(noise.rows, problem.state_count)
        row_count = scheme.layer_count * array_size // lane_count
        scheme.set_fields(
            row_count=row_count,
            row_ends=np.cumsum(np.bincount(layers * (array_size // lane_count) + rows, minlength=row_count)),
            columns=noise.columns * lane_count,
            weights=np.ascontiguousarray(noise.weights),
            **{name: allocate_aligned(scheme.layer_count, array_size) for name in ("increments", "areas")},
        )


def _find_time_operations(problem: LoweredProblem, program: list[Operation], step: float) -> dict[Operation, None]:
    """The operations of `program` that no state of the current step affects. Both steps at a time share them."""
    is_known = np.ones(problem.graph.slot_count, bool)
    is_known[problem.state_slots] = False
    is_varied = np.isin(np.arange(len(is_known)), list(problem.parameter_slots.values()))
    operations: dict[Operation, None] = {}
    for operation in program:
        if isinstance(operation, DelayedOperation):
            delays = operation.delays
            is_fixed = not (is_varied[delays].any() or problem.graph.get_dependencies(delays) & TIME)
            is_known[operation.outputs] = is_fixed and problem.get_initial_values(delays).min() > 1.001 * step
        else:
            is_known[operation.outputs] = all(is_known[slots].all() for slots in operation.inputs)
        if is_known[operation.outputs[0]]:
            operations[operation] = None
    return operations
