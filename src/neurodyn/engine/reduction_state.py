"""The record in which compiled code accumulates the reductions of an ensemble."""

from neurodyn.native.struct import Floats, Ints, Struct

DERIVATIVE_SAMPLE_COUNT = 32  # per step that may contain a turning point


class ReductionState(Struct):
    """Shapes are written as in `engine.state`."""

    state_count: int  # of reduced states
    state_indices: Ints  # (state_count)
    start_time: float  # the end of the transient
    rtol: float
    atol: Floats  # (member_count, state_count): at the peak amplitude

    polynomial: Floats  # (POLYNOMIAL_LENGTH): of one state on one step
    derivative: Floats  # (POLYNOMIAL_LENGTH)
    derivative_samples: Floats  # (DERIVATIVE_SAMPLE_COUNT)
    piece_ends: Floats  # (DERIVATIVE_SAMPLE_COUNT + 2): phi at the ends of the monotone pieces

    minima: Floats  # (member_count, state_count)
    maxima: Floats  # (member_count, state_count)
    integrals: Floats  # (member_count, state_count): over time; sums in discrete time

    peak_capacity: int
    peaks: Floats  # (member_count, peak_capacity, state_count): a ring buffer
    peak_times: Floats  # (member_count, peak_capacity, state_count)
    peak_counts: Ints  # (member_count, state_count)
    # The direction of motion, and the extreme value and its time since the direction last changed. These three
    # buffers are empty if peak_capacity is 0.
    directions: Floats  # (member_count, state_count)
    extreme_values: Floats  # (member_count, state_count)
    extreme_times: Floats  # (member_count, state_count)

    error_count: int  # synchronization error i is state (error_count + i) minus its scale times state i
    scales: Floats  # (member_count, error_count)
    threshold: float
    last_exceedance_times: Floats  # (member_count)
    sync_times: Floats  # (member_count)
