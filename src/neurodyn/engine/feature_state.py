"""The record of the feature monitor, in the notation of `engine.state`. See `engine.compiled.features`."""

from neurodyn.native.struct import Floats, Ints, Struct

SAMPLE_COUNT = 9  # Chebyshev points at which the arguments are sampled; their interpolant is exact for a state
MAX_PROBES = 64
KINK_DEPTH = 2  # the generations of a located kink that the delays propagate
MIN_INSPECTED_STEP = 100.0  # in time tolerances; a shorter step is tested only for a pole
RANGE_MARGIN = 0.25  # of the width of a sampled range: how far a resolved argument may leave it between the samples
NONLINEAR_MARGIN = 4.0  # the same for the argument of a NONLINEAR_KINK, which no error estimate resolves

# FeatureMonitor.kinds
PADDING, KINK, DOMAIN_EDGE, POLE, SCALE, NONLINEAR_KINK = range(6)


class FeatureMonitor(Struct):
    """The ranges of the arguments of a problem's local features, and the workspace in which a step is inspected.

    The driver calls `screen_attempt(solver)` after each attempt, which sets `flagged_lanes`, and returns 1 if the
    attempt must be repeated with its polynomial. For a flagged lane it calls `inspect_attempt(solver, lane_index)`,
    which may raise `control.error`, and returns 1 if it has arranged a shorter attempt instead. They read only
    `x`, `x_new` and the stored polynomial, so a stepper need only evaluate `rhs_tape` throughout its step.
    """

    screen_attempt: int  # an address, or 0 without features and delays
    inspect_attempt: int
    flagged_lanes: int  # a bit for each lane, and above those `screen.RANGE_FLAG`
    row_count: int  # a multiple of VECTOR_WIDTH
    cursor_count: int  # of `HistoryBuffer.cursors`

    # Parts of `IntegratorState.values`, which the tapes update and read.
    minima: Floats  # (row_count, lane_count): of each argument since the last reset
    maxima: Floats  # (row_count, lane_count)
    allowances: Floats  # (row_count, lane_count): an argument this far outside its domain counts as on the edge
    skips_scales: Floats  # (1): a stepper may set it at all but four well-spaced stages, to record no SCALE rows there

    # An argument is flagged if it spans more than width + growth * distance from zero, within +-flat_beyond.
    widths: Floats  # (row_count, lane_count)
    screen_growths: Floats  # (row_count, lane_count)
    flat_beyond: Floats  # (row_count, lane_count)
    growths: Floats  # (row_count): of the `Scale`
    kinds: Ints  # (row_count)
    rounding_errors: Floats  # (row_count): of the constant terms of an argument
    has_domain_edges: int
    has_poles: int

    argument_tape: Ints  # evaluates all arguments

    samples: Floats  # (SAMPLE_COUNT, row_count)
    uncertainties: Floats  # (row_count): the change of each argument when its inputs change by their tolerances
    kink_errors: Floats  # (row_count): of the interpolant of a NONLINEAR_KINK, if it may hide zeros; else 0
    polynomial: Floats  # (2 SAMPLE_COUNT): the interpolant of one argument, and its derivative
    turning_points: Floats  # (SAMPLE_COUNT): -1, the extrema of the interpolant, and 1
    rhs_samples: Floats  # (SAMPLE_COUNT, state_count): for the implicit stepper
    rhs_weights: Floats  # (SAMPLE_COUNT)
    segment_numbers: Ints  # (varying_delay_count): of the varying delayed arguments at the start of an interval
    has_rhs_samples: int
    has_uncertainties: int

    # The times at which the right-hand side is compared with the step's approximation of it.
    probe_count: int
    probe_times: Floats  # (MAX_PROBES)
    probe_durations: Floats  # (MAX_PROBES): the error is the defect times this
    probe_priorities: Floats  # (MAX_PROBES)
    kink_count: int  # in the inspected interval
    first_kink_time: float
    resolved_until: float  # the time up to which no argument exceeds its scale
    retry_times: Floats  # (lane_count): the start of the step that was last repeated to end at a kink
    retry_counts: Ints  # (lane_count): how often it was
