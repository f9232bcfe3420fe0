"""The records of an integration with noise. The conventions are those of `engine.state`.

Time is divided into cells of the length `step`. All lanes are in the same cell, in which each takes one step, or
several if it has an event there or its step is rejected. A position in a cell is a fraction from 0 to 1.
"""

from neurodyn.engine.state import IntegratorState
from neurodyn.native.struct import Embedded, Floats, Ints, Struct

BLOCK_LENGTH = 8  # intervals that each level of the Brownian tree holds
BRIDGE_DEPTH = 16  # halvings of a cell, below which the Brownian path is a parabola
MAX_CELLS = 2**34

# Scheme.kind
EULER, MILSTEIN, ROESSLER = range(3)

# Rows of Scheme.coefficients
DECAY, PREDICTOR, CORRECTOR, STAGE, INCREMENT_WEIGHT, AREA_WEIGHT, COEFFICIENT_COUNT = range(7)

# Rows of FractionalMemory.coefficients
MODE_DECAY, MODE_START, MODE_END, MODE_INCREMENT, MODE_AREA, MODE_COEFFICIENT_COUNT = range(6)


class BrownianTree(Struct):
    """The independent processes of all lanes, as increments W and space-time Levy areas H of dyadic intervals.

    An element is a (process, lane) pair. Row 0 of the levels has intervals of the length `step`, and each further row
    doubles that length. The absolute level of an interval of the length m 2^l, with 1 <= m < 2, is l.
    """

    seed: int
    size: int  # elements, rounded up to a multiple of VECTOR_WIDTH
    keys: Ints  # (size): the member's index, plus the process times 2^32
    mantissa: float
    leaf_level: int  # the absolute level of row 0
    level_count: int
    has_areas: int  # row 0 needs them
    root_lengths: Floats  # (level_count): square roots of the lengths of the intervals
    increments: Floats  # (level_count, BLOCK_LENGTH, size)
    areas: Floats  # (level_count, BLOCK_LENGTH, size)
    root_values: Floats  # (max(leaf_level, 0), 2, size): W and H of the first interval of each level below row 0
    normals: Floats  # (2, 4, size)
    zero_offsets: Ints  # (size)

    # The descent from the current cell to one position for each lane.
    node_indices: Ints  # (size)
    node_offsets: Ints  # (size)
    node_values: Floats  # (3, size): W and H of the current node, and the position in it
    # Since the start of the cell, in units of the cell: W and the integral of W, at the start and the end of a step.
    start_values: Floats  # (2, size)
    end_values: Floats  # (2, size)
    step_values: Floats  # (2, size): W and H between those


class GridHistory(Struct):
    """The states at the starts of the cells: a ring buffer in which row k & mask belongs to the time t0 + k step."""

    mask: int  # -1 without delays
    rows: Floats  # (mask + 1, array_size)
    first_row: int  # negative
    is_constant: int  # every earlier row equals first_row
    initial_rows: Floats  # (-first_row, state_count): of a history that all members share
    holds_outputs: int  # while set, a state with a positive delay keeps its last value in the tape
    has_fault: int  # see `max_advance` and `earliest_missing_time` of each lane's history


class Scheme(Struct):
    """The inputs, the stages and the result of an attempted step."""

    kind: int
    layer_count: int
    gain_indices: Ints  # (layer_count): the first of array_size values
    is_stratonovich: Ints  # (layer_count)
    has_stratonovich: int
    has_varying_gains: int
    has_varying_decay: int
    decay_index: int  # the first of array_size values

    # The operations that no current state affects, and those of the drift and the gains that one does.
    time_tape: Ints
    drift_tape: Ints
    gain_tape: Ints
    first_stage_tape: Ints  # drift_tape and gain_tape
    time_tape_is_stale: int

    # The matrix from the elements of the tree to the layers' increments, in CSR form; no rows for the identity.
    row_count: int
    row_ends: Ints  # (row_count)
    columns: Ints  # (entries): times lane_count
    weights: Floats  # (entries)
    increments: Floats  # (layer_count, array_size): in the tree if the matrix is the identity
    areas: Floats  # (layer_count, array_size)

    coefficient_steps: Floats  # (VECTOR_WIDTH): the step sizes for which `coefficients` are valid
    coefficients: Floats  # (COEFFICIENT_COUNT, array_size)
    gains: Floats  # (3, layer_count, array_size): at the start of the step, and their changes in two stages
    drift_corrections: Floats  # (array_size)
    peaks: Floats  # (array_size): the largest magnitudes so far
    violations: Floats  # (VECTOR_WIDTH): positive where the step must be rejected
    squared_corrections: Floats  # (array_size): the sum of drift_corrections^2 over all accepted steps


class FractionalMemory(Struct):
    """What `CaputoMemory` lacks here. Its `modes` and `base_values` have one row for each (state, lane)."""

    prepare_step: int  # the address of a function (state), or 0 at order 1
    accept_step: int  # the address of a function (state)
    update_weights: int  # the address of a function (state)
    orders: Floats  # (state_count)
    inverse_gammas: Floats  # (state_count): 1/Gamma(order + 1)
    order_indices: Ints  # (state_count): into the rows of `CaputoMemory.weights`
    coefficients: Floats  # (lane_count, MODE_COEFFICIENT_COUNT, mode_capacity)
    history_weights: Floats  # (array_size): the factor of the history term in the predictor
    history_terms: Floats  # (array_size): what the memory adds to the state in the predictor


class NoiseState(Struct):
    """`solver` has the lanes, the members, the values and the events. Its `problem.has_delays` is 0."""

    solver: IntegratorState
    step: float
    inverse_step: float
    cell: int
    next_stop: int  # the first cell in which a lane needs more than a plain step
    stops_at_every_cell: int
    is_inside_cell: int  # a lane has started the cell, and one has not finished it
    running_count: int
    plain_step_count: int  # which the lanes' counters lack
    rejection_counts: Ints  # (VECTOR_WIDTH): of each lane's member
    running_flags: Floats  # (VECTOR_WIDTH): in a single lane, all lane vectors have eight equal entries
    accepted_flags: Floats  # (VECTOR_WIDTH)
    positions: Floats  # (VECTOR_WIDTH)
    targets: Floats  # (VECTOR_WIDTH): the positions at which the attempted steps end
    saved_targets: Floats  # (VECTOR_WIDTH)
    max_fractions: Floats  # (VECTOR_WIDTH): of the cell, for the next step; a power of two
    check_conditions: int  # the address of a function (state), or 0
    tree: Embedded[BrownianTree]
    history: Embedded[GridHistory]
    scheme: Embedded[Scheme]
    memory: Embedded[FractionalMemory]


class ConnectionSums(Struct):
    """Sums of weight * activation(delayed state) over connections with constant delays, in a single lane.

    The activations are stored by sender, so that a connection's input for BLOCK_LENGTH cells is one vector.
    """

    state: NoiseState
    block: int  # `sums` are those at the times t0 + k step, for k from BLOCK_LENGTH block on
    sender_count: int
    senders: Ints  # (sender_count): states
    activation_tape: Ints  # on `activation_values`; ends with a zero
    activation_values: Floats  # the states and then their activations, each (sender_count, BLOCK_LENGTH); constants
    constant_count: int
    constant_indices: Ints  # (constant_count): the value indices from which those constants are copied
    max_lag: int  # in cells; a multiple of BLOCK_LENGTH
    mask: int
    activations: (
        Floats  # (sender_count, mask + 1 + BLOCK_LENGTH): row k is at (k - 1) & mask; the end repeats the start
    )
    row_ends: Ints  # (outputs)
    offsets: Ints  # (connections): of the sender in `activations`
    lags: Ints  # (connections): the delay in cells, rounded up
    weights: Floats  # (connections, 2): of the rows before and after the delayed time
    sums: Floats  # (outputs, BLOCK_LENGTH + 1)
