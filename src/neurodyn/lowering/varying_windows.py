"""Convolutions over a window w(t).

The kernel is realized up to the largest window of the run. A tap at the lag L, with the gain g and the mode z, then
contributes g (z(t - l) - T(w - l) z(t - w)), where l = min(L, w) and T is the free response of the mode.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from neurodyn.errors import ModelError
from neurodyn.expressions import Expr, fold_constants, make_name, make_number, make_operation, parse_formula
from neurodyn.expressions.ranges.identities import cancel_floors
from neurodyn.expressions.ranges.scalar import enclose_formula
from neurodyn.expressions.ranges.subdivision import enclose_range
from neurodyn.lowering.distributed_delays import ConvolutionReader, Delays, FilterBank, StateBuilder
from neurodyn.lowering.graph import make_slot_reference
from neurodyn.lowering.indexing import expand_groups
from neurodyn.lowering.kernels.filters import KernelFilter
from neurodyn.lowering.kernels.partition import evaluate_kernel
from neurodyn.lowering.kernels.realize import MAX_PIECES, realize_kernel
from neurodyn.lowering.operations import Slots

_ENCLOSURE_COUNT = 64  # subintervals of the horizon on which a window is enclosed
_MAX_NORM_GROWTH = 30.0  # of the kernel's L1 norm within one fitted piece
_FREE_RESPONSE = parse_formula("amplitude*exp(-rate*elapsed)*cos(phase - frequency*elapsed)")
_PRODUCT = parse_formula("a*b")
_GATED_SUM = Expr("step", (make_slot_reference(0),), 0.0) * make_slot_reference(1)


class WindowBuilder(StateBuilder, Protocol):
    """The part of `ProblemBuilder` that varying windows use."""

    def add_resolved_formulas(self, exprs: Sequence[Expr]) -> Slots: ...


class Window(NamedTuple):
    """`formula`, which reads slots, stays between `minimum` and `maximum` during the run."""

    formula: Expr
    minimum: float
    maximum: float

    @property
    def is_varying(self) -> bool:
        return self.formula.op != "number"


def enclose_window(window: Expr, scope: Mapping[str, Expr], horizon: tuple[float, float], label: str) -> Window:
    """`window`, a formula in t, with the slots of `scope` and its bounds over `horizon`. `label` starts messages."""
    if window.op == "number":
        return Window(window, window.value, window.value)
    pieces = list(pairwise(np.linspace(*horizon, _ENCLOSURE_COUNT + 1).tolist()))
    lows, highs = np.transpose([enclose_formula(window, {"t": piece}) for piece in pieces])
    maximum = _tighten_maximum(window, horizon, float(highs.max()))
    if maximum == math.inf:
        time = pieces[highs.argmax()][0]
        raise ModelError(f"{label}: the window {window!s:.200} has no finite bound near t = {time:.6g}")
    if highs.min() < 0:
        time = pieces[np.argmax(highs < 0)][0]
        raise ModelError(f"{label}: the window {window!s:.200} is negative at t = {time:.6g}")
    return Window(window.substitute_names(scope), max(float(lows.min()), 0.0), maximum)


def _tighten_maximum(window: Expr, horizon: tuple[float, float], bound: float) -> float:
    """`bound`, or a smaller upper bound of `window`. An overestimate would realize the kernel where it is not used."""
    if window.has_operation({"floor"}):
        bound = min(bound, enclose_formula(cancel_floors(window), {"t": horizon})[1])
    return min(bound, enclose_range(window, "t", {"t": horizon})[1])


def realize_windowed_kernel(kernel: Expr, window: Window, tolerance: float, label: str) -> KernelFilter:
    """The filter of `kernel` up to `window.maximum`, without the taps that would end a varying one there.

    The error of a fit is relative to the norm of all that it covers. So a kernel that grows is fitted in pieces, and
    the `tolerance` also holds for the shorter windows.
    """
    if not window.is_varying or not window.maximum:
        return realize_kernel(kernel, window.maximum, tolerance, label)
    pieces = []
    for start, end in pairwise(_find_growth_edges(kernel, window, label)):
        shifted = fold_constants(kernel.substitute_names({"s": make_name("s") + start}), {})
        piece = realize_kernel(shifted, end - start, tolerance, label)
        is_kept = piece.lags + start < window.maximum * (1 - 1e-14)
        lags, gains = piece.lags[is_kept] + start, piece.gains[is_kept]
        pieces.append(replace(piece, tap_modes=piece.tap_modes[is_kept], lags=lags, gains=gains))
    return KernelFilter.concatenate_filters(pieces)


def _find_growth_edges(kernel: Expr, window: Window, label: str) -> list[float]:
    """0, the lags at which the norm of `kernel` has grown by another `_MAX_NORM_GROWTH`, and the largest window."""
    lags = np.linspace(0, window.maximum, 4001)[1:]
    norms = np.cumsum(np.abs(np.nan_to_num(evaluate_kernel(kernel, lags - lags[0] / 2), posinf=0, neginf=0)))
    is_relevant = (lags >= max(window.minimum, 1.2 * window.maximum / _MAX_NORM_GROWTH)) & (norms > 0)
    levels = np.floor(np.log(norms[-1] / norms[is_relevant]) / math.log(_MAX_NORM_GROWTH))
    edges = lags[is_relevant][:-1][np.diff(levels) != 0].tolist()
    if len(edges) > MAX_PIECES:
        raise ModelError(
            f"{label}: the kernel {kernel!s:.200} grows by more than {_MAX_NORM_GROWTH**MAX_PIECES:.0e} between the "
            "shortest and the longest window"
        )
    return [0.0, *edges, window.maximum]


def make_window_reader(
    builder: WindowBuilder, bank: FilterBank, windows: Sequence[Window], window_indices: np.ndarray
) -> ConvolutionReader:
    """The reader of `bank`, whose row k is integrated over windows[window_indices[k]]."""
    bank_filter, graph = bank.filter, builder.graph
    tap_counts = np.bincount(bank.mode_rows[bank_filter.tap_modes], minlength=len(bank.signals))
    is_varying = np.array([window.is_varying for window in windows])[window_indices]
    imaginary_indices = np.cumsum(bank_filter.rates.imag != 0) - 1

    def expand_complex_modes(modes: np.ndarray, gains: np.ndarray) -> tuple[np.ndarray, Slots, np.ndarray]:
        """(indices, states, factors), such that Re(g z) for a mode is the sum of Re(factor) state over its index."""
        is_complex = bank_filter.rates.imag[modes] != 0
        indices = np.append(np.arange(len(modes)), np.flatnonzero(is_complex))
        states = np.append(bank.real_slots[modes], bank.imaginary_slots[imaginary_indices[modes[is_complex]]])
        return indices, states, np.append(gains, 1j * gains[is_complex])

    def read_convolutions(rows: np.ndarray, delays: Delays, delay_indices: np.ndarray) -> Slots:
        outputs, taps = expand_groups(tap_counts, rows)
        if not len(taps):
            return graph.add_constants(np.zeros(len(rows)))
        offsets = list(map(make_number, delays)) if isinstance(delays, np.ndarray) else delays
        keys = np.column_stack([delay_indices[outputs], window_indices[rows][outputs], bank_filter.lags[taps]])
        keys, groups = np.unique(keys, axis=0, return_inverse=True)
        near_delays, far_delays, elapsed_times = [], [], []
        for delay_index, window_index, lag in keys.tolist():
            offset, window = offsets[int(delay_index)], windows[int(window_index)]
            near = make_number(lag) if lag <= window.minimum else make_operation("min", lag, window.formula)
            near_delays.append(fold_constants(offset + near, {}))
            far = window.formula if window.is_varying else near  # the taps of a constant window end it themselves
            far_delays.append(fold_constants(offset + far, {}))
            elapsed_times.append(fold_constants(far - near, {}))
        is_gated = np.array([delay.has_operation(["min"]) for delay in elapsed_times]) & (keys[:, 2] > 0)
        elapsed_slots = builder.add_resolved_formulas(elapsed_times)

        modes, gains = bank_filter.tap_modes[taps], bank_filter.gains[taps]
        indices, states, factors = expand_complex_modes(modes, gains)
        terms = [(indices, builder.add_delayed_states(states, near_delays, groups[indices]), factors.real)]
        max_shifts = np.where(is_varying[rows][outputs], bank_filter.powers[modes], -1)
        for shift in range(max_shifts.max() + 1):
            selection = np.flatnonzero(max_shifts >= shift)
            indices, states, factors = expand_complex_modes(modes[selection] - shift, gains[selection])
            indices = selection[indices]
            rates, elapsed = bank_filter.rates[modes[indices]], elapsed_slots[groups[indices]]
            weights = _add_free_responses(builder, factors, rates, shift, elapsed)
            products = builder.add_map(
                _PRODUCT, a=weights, b=builder.add_delayed_states(states, far_delays, groups[indices])
            )
            terms.append((indices, products, np.full(len(indices), -1.0)))
        indices, slots, weights = map(np.concatenate, zip(*terms, strict=True))
        term_rows = outputs[indices]
        if is_gated.any():  # beyond the window the two terms cancel, but their rounding errors would remain
            pairs, pair_indices = np.unique(term_rows * len(keys) + groups[indices], return_inverse=True)
            sums = graph.add_sparse(pair_indices, np.arange(len(slots)), weights, slots, len(pairs))
            term_rows, pair_groups = np.divmod(pairs, len(keys))
            tests = np.where(is_gated, elapsed_slots, graph.add_constants(1.0))[pair_groups]
            slots, weights = graph.add_map(_GATED_SUM, [tests, sums], len(sums)), np.ones(len(sums))
        return graph.add_sparse(term_rows, np.arange(len(slots)), weights, slots, len(rows))

    return read_convolutions


def _add_free_responses(
    builder: WindowBuilder, factors: np.ndarray, rates: np.ndarray, power: int, elapsed: Slots
) -> Slots:
    """Re(factors exp(-rates elapsed)) (Re(rates) elapsed)^power/power!, computed once for equal arguments."""
    arguments = [np.abs(factors) / math.factorial(power), np.angle(factors), rates.real, rates.imag, elapsed]
    distinct, inverse = np.unique(np.column_stack(arguments), axis=0, return_inverse=True)
    names = ("amplitude", "phase", "rate", "frequency")
    operands = {name: builder.graph.add_constants(column) for name, column in zip(names, distinct.T, strict=False)}
    expr = _FREE_RESPONSE * (make_name("rate") * make_name("elapsed")) ** power if power else _FREE_RESPONSE
    return builder.add_map(expr, elapsed=distinct[:, -1].astype(int), **operands)[inverse]
