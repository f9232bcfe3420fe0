"""Lowering of the nodes that read signals and Markov chains.

A signal at the time t - lag has a discrete state, the index of its segment, which scheduled events advance. At any
other time that index is the floor of a continuous function, so its changes are switching surfaces. A Markov chain has
discrete states for its mode and for the time of its next jump, which is a timer.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from neurodyn import limits
from neurodyn.errors import ModelError
from neurodyn.expressions import Expr, collect_linear_terms, evaluate_formula, make_number, make_operation
from neurodyn.expressions.signals import TIME
from neurodyn.expressions.tree import ONE
from neurodyn.lowering.events import Assignment, Event, Schedule, Timer
from neurodyn.lowering.graph import STATE, OperationGraph, find_referenced_slots, make_slot_reference
from neurodyn.lowering.operations import DelayedOperation, Slots
from neurodyn.lowering.signal_operations import (
    MarkovJumpOperation,
    ModeTableOperation,
    SegmentPositionOperation,
    SignalOperation,
)
from neurodyn.lowering.vectorize import emit_formulas, replace_nodes
from neurodyn.model.orders import VariableOrder
from neurodyn.model.signals.modes import MarkovChain, ModeChannel
from neurodyn.model.signals.recorded import Signal, SignalChannel

_BEFORE_START = -1e300  # the first value of a chain's timer
_GRID_OFFSET = 1e-6  # in steps; a sample this soon after a grid point is at that point
_RANGE_SAMPLE_COUNT = 10_001
_MAX_SUBDIVISIONS = 14


class EventBuilder(Protocol):
    """The part of `ProblemBuilder` that signals use."""

    graph: OperationGraph
    grid: VariableOrder | None
    time_slots: Slots
    events: list[Event]

    def add_discrete_states(self, initial_values: np.ndarray) -> Slots: ...

    def add_resolved_formulas(self, exprs: Sequence[Expr]) -> Slots: ...


class SegmentCounter(NamedTuple):
    """The discrete state `slot` is the index of the segment of `signal` at the time t - `lag`."""

    slot: int
    signal: Signal
    lag: float


class SignalSources:
    """The signals and the Markov chains that a problem reads.

    `mode_sources` has those that select modes, by name, and `slot_ranges` encloses the slots of their values.
    """

    def __init__(self) -> None:
        self.mode_sources: dict[str, MarkovChain | Signal] = {}
        self.counters: list[SegmentCounter] = []
        self.slot_ranges: dict[int, tuple[float, float]] = {}
        self._readings: list[tuple[SignalChannel, Expr]] = []  # with their times, as formulas in slots
        self._formulas: dict[Any, Expr] = {}  # in t, of the slots that the times may read
        self._grid_step = 0.0  # in discrete time
        self._source_slots: dict[Any, Slots] = {}

    def lower_nodes(self, builder: EventBuilder, nodes: list[Expr]) -> Slots:
        """One slot for each of the "signal" `nodes`, whose times are formulas in slots."""
        slots, self._grid_step = np.zeros(len(nodes), int), builder.grid.h if builder.grid else 0.0
        tables: dict[tuple[int, int], dict[int, tuple[float, ...]]] = {}  # by the mode's slot and the mode count
        for k, node in enumerate(nodes):
            channel, (time,) = node.value.channel, node.args
            if isinstance(channel, ModeChannel):
                tables.setdefault((self._add_mode(builder, channel, time), len(channel.table)), {})[k] = channel.table
            else:
                slots[k] = self._add_signal(builder, channel, time)[channel.component]
        for (mode_slot, _), columns in tables.items():
            table = np.array(list(columns.values())).T
            outputs = builder.graph.add_operation(ModeTableOperation, len(columns), [np.array([mode_slot])], table)
            self._set_ranges(outputs, table.min(axis=0), table.max(axis=0))
            slots[list(columns)] = outputs
        self._formulas[int(builder.time_slots[0])] = TIME
        for slot, node in zip(slots.tolist(), nodes, strict=True):
            self._formulas[slot] = node.substitute_names(self._formulas)
        return slots

    def check_horizon(self, t0: float, t_end: float) -> None:
        """Raise `ModelError` if a run from `t0` to `t_end` leaves the range of a signal, or has too many jumps."""
        if self._grid_step:
            t_end = t0 + round((t_end - t0) / self._grid_step) * self._grid_step
        for channel, time in self._readings:
            for formula in _list_extreme_modes(time.substitute_names(self._formulas)):
                _check_time_range(channel, formula, t0, t_end)
        for name, source in self.mode_sources.items():
            count = _estimate_jumps(source, t_end - t0, limits.MAX_IMPULSES) if isinstance(source, MarkovChain) else 0
            if count > limits.MAX_IMPULSES:
                raise ModelError(
                    f"the Markov chain {name!r} would jump about {count:.3g} times from t = {t0:g} to {t_end:g}; the "
                    f"limit is {limits.MAX_IMPULSES:,}"
                )

    def find_breakpoints(self, start: float, end: float) -> np.ndarray:
        """The times in (`start`, `end`] at which a signal that is read at a constant delay is not smooth."""
        times = (signal.find_breakpoints(start, end, lag) for _, signal, lag in self.counters)
        return np.unique(np.concatenate([[], *times]))

    def count_jumps(self, duration: float, t0: float, t_end: float) -> float:
        """About the largest number of breakpoints and of jumps of chains within `duration`, from `t0` to `t_end`."""
        times = self.find_breakpoints(t0, t_end)
        counts = np.searchsorted(times, times + duration) - np.arange(len(times))
        chains = (source for source in self.mode_sources.values() if isinstance(source, MarkovChain))
        return counts.max(initial=0) + sum(_estimate_jumps(chain, duration, 100) for chain in chains)

    def _add_mode(self, builder: EventBuilder, channel: ModeChannel, time: Expr) -> int:
        """The slot of the mode's index at `time`."""
        name, source, _ = channel
        self.mode_sources.setdefault(name, source)
        if isinstance(source, Signal):
            return int(self._add_signal(builder, SignalChannel(source, 0, name), time)[0])
        if builder.grid:
            raise ModelError(
                f"the Markov chain {name!r} jumps in continuous time, so it cannot be combined with discrete time; "
                "prescribe the modes by an nd.Signal"
            )
        if (lag := _get_lag(builder, time)) is None or lag < 0:
            raise ModelError(
                f"the Markov chain {name!r} can be read only at t or at a constant delay, as in {name}(t - 1): its "
                "path is drawn in the order of time"
            )
        key = name, source.generator.numbers.tobytes(), source.initial, lag
        if key not in self._source_slots:
            held = self._source_slots[key] = builder.add_discrete_states(np.array([source.initial, _BEFORE_START, 0]))
            new_values = builder.graph.add_operation(MarkovJumpOperation, 3, [held], name, source, lag)
            builder.events.append(Event(Timer(int(held[1])), Assignment(held, new_values)))
        return int(self._source_slots[key][0])

    def _add_signal(self, builder: EventBuilder, channel: SignalChannel, time: Expr) -> Slots:
        """The slots of all components of the signal of `channel` at `time`."""
        graph, signal = builder.graph, channel.signal
        if (signal, time) in self._source_slots:
            return self._source_slots[signal, time]
        inputs = find_referenced_slots(time)
        if graph.get_dependencies(inputs) & STATE or any(
            isinstance(operation, DelayedOperation) for operation in graph.select_operations([inputs])
        ):
            raise ModelError(
                f"{channel.label} is read at a time that depends on the state, so its range cannot be checked before "
                "the run; that time may depend on t and on the parameters"
            )
        self._readings.append((channel, time))
        lag, time_slots = _get_lag(builder, time), builder.add_resolved_formulas([time])
        if lag is None or builder.grid:
            later = (
                emit_formulas(graph, [make_slot_reference(time_slots[0]) + _GRID_OFFSET * builder.grid.h])
                if builder.grid
                else time_slots
            )
            (position,) = graph.add_operation(SegmentPositionOperation, 1, [later], channel)
            index = builder.add_resolved_formulas([make_operation("floor", make_slot_reference(position))])
        else:
            index = builder.add_discrete_states(np.zeros(1))
            action = Assignment(index, emit_formulas(graph, [make_slot_reference(index[0]) + 1]))
            # The segment changes before any other event at the same time reads the signal.
            builder.events.append(Event(Schedule(partial(signal.find_breakpoints, lag=lag), is_first=True), action))
            self.counters.append(SegmentCounter(int(index[0]), signal, lag))
        outputs = graph.add_operation(SignalOperation, signal.values[0].size, [index, time_slots], channel, lag is None)
        self._set_ranges(outputs, *signal.bounds.T)
        return self._source_slots.setdefault((signal, time), outputs)

    def _set_ranges(self, slots: Slots, low: np.ndarray, high: np.ndarray) -> None:
        self.slot_ranges.update(zip(slots.tolist(), zip(low.tolist(), high.tolist(), strict=True), strict=True))


def _get_lag(builder: EventBuilder, time: Expr) -> float | None:
    """t - `time`, if that is a number."""
    terms = collect_linear_terms(make_slot_reference(builder.time_slots[0]) - time)
    return terms.get(ONE, 0.0) if terms.keys() <= {ONE} else None


def _check_time_range(channel: SignalChannel, time: Expr, t0: float, t_end: float) -> None:
    """Raise `ModelError` if the formula `time` leaves the range of the signal of `channel` from `t0` to `t_end`.

    Intervals whose enclosure is not in the range are subdivided. If too many remain, a run that leaves it gets NaN.
    """
    from neurodyn.expressions.ranges.array import enclose_on_boxes

    first, last = channel.signal.get_range()
    edges = np.linspace(t0, t_end, _RANGE_SAMPLE_COUNT if time.args else 2)[None]
    for _ in range(0 if channel.signal.periodic else _MAX_SUBDIVISIONS):
        channel.signal.check_range(np.asarray(evaluate_formula(time, {"t": edges})), channel.label)
        starts, ends = edges[:, :-1].ravel(), edges[:, 1:].ravel()
        low, high = enclose_on_boxes(time, {"t": (starts, ends)})
        is_undecided = np.broadcast_to((low < first) | (high > last), starts.shape)
        if not 0 < is_undecided.sum() < _RANGE_SAMPLE_COUNT:
            return
        edges = np.linspace(starts[is_undecided], ends[is_undecided], 8, axis=1)


def _list_extreme_modes(time: Expr) -> list[Expr]:
    """`time` with all values of Markov chains at their least, and at their greatest."""
    channels = {node: node.value.channel for node in time.iterate_nodes() if node.op == "signal"}
    bounds = {node: each.bounds for node, each in channels.items() if isinstance(each.source, MarkovChain)}
    return [
        replace_nodes([time], {node: make_number(pair[k]) for node, pair in bounds.items()})[0]
        for k in range(2 if bounds else 1)
    ]


def _estimate_jumps(chain: MarkovChain, duration: float, limit: float) -> float:
    """An upper bound on the expected number of jumps in `duration`, or that number if the bound exceeds `limit`."""
    generator, count = chain.generator.numbers, chain.mode_count
    rates = -generator.diagonal()
    if rates.max() * duration <= limit:
        return float(rates.max() * duration)
    from scipy.linalg import expm

    augmented = np.block([[generator, rates[:, None]], [np.zeros((1, count + 1))]])
    with np.errstate(all="ignore"):
        expected = expm(augmented * duration)[chain.initial, count]
    return float(expected) if math.isfinite(expected) and expected >= 0 else float(rates.max() * duration)
