"""The records of the Taylor stepper, in the notation of `engine.state`."""

from neurodyn.native.struct import Floats, Ints, Struct

NODE_COUNT = 8  # Chebyshev points, with both ends of the step, at which the forcing is sampled
ARGUMENT_COUNT = 15  # arrays that the generated functions access
MAX_GROWTH = 8.0  # of the step size from one step to the next

# The rows of `TaylorWorkspace.lane_values`. Each has one float for each lane; the constants are their offsets.
START = 0  # the time of the expansion
SCALE = 8  # the unit of time of the series, and the length of the interval on which the forcing is sampled
LIMIT = 16  # the latest end of the step
PROPOSAL = 24  # the controller's step size
END = 32  # of the step
OPTIMAL_STEP = 40  # the step size that the last terms of the series allow
NEXT_STEP = 48
ERROR = 56
IS_STIFF = 64  # 1 if stability limits the step size
IS_SUSPECT = 72  # positive if the feature monitor may flag the step
QUIET_UNTIL = 80  # a step that ends before this time holds no output time, breakpoint or event
QUIET_COUNT = 88  # quiet steps that may still be taken
LARGEST_STEP = 96
LANE_VALUE_COUNT = 104

# The rows of a kink in `TaylorWorkspace.coefficients`. The argument is signed so that it is positive at the start.
KINK_BOUND = 0  # a lower bound of the argument over the step
KINK_SIGN = 1
KINK_ROUNDING = 2  # the rounding error of the argument
KINK_SERIES = 3  # the first of `order` coefficients


class TaylorLane(Struct):
    """Whether a lane's member uses the Taylor stepper; see `compiled.stepper_choice`."""

    is_active: int
    countdown: int  # accepted steps until the next review
    review_interval: int
    next_step_size: float  # replaces the controller's proposal after an accepted step
    short_step_count: int  # consecutive steps that ended at a kink immediately after their start
    observer_step_count: int  # after which a sparse observer must see a step, at the latest
    observer_time: float  # it must also see the step that reaches this time
    unobserved_step_count: int  # the quiet steps since its last call
    quiet_count: int  # the value of QUIET_COUNT when the stepper took over the lane from the driver


class TaylorWorkspace(Struct):
    """The generated functions, and their arguments; see `engine.taylor.kernel`."""

    min_step_count: float  # of a member's remaining steps that repay the compilation; infinity if unsupported
    compile_seconds: float  # estimated; 0 until the problem is translated
    projected_step_count: float  # goes with the request NEEDS_TAYLOR_CODE
    is_turn: int  # if lanes need different steppers, these alternate

    expand: int  # addresses
    advance: int
    convert: int
    vector_lane_count: int  # lanes in one call: all, or half of them
    kernel_arguments: Ints  # (2, ARGUMENT_COUNT): for each half, the addresses that `kernel._KernelTracer` lists
    order: int
    pitch: int  # floats in a row of `coefficients`
    lane_values: Floats  # (LANE_VALUE_COUNT)
    coefficients: Floats  # (rows, pitch): those of the kinks come first
    weights: Floats  # of the sparse matrices that the generated code applies itself
    product_tape: Ints  # the other matrix products; it reads the weights of an entry, or calls it
    product_values: Floats  # on which those run; shaped as `IntegratorState.values`

    forcing_tape: Ints
    forcing_count: int
    forcing_indices: Ints  # (forcing_count): value indices of vectors
    samples: Floats  # (NODE_COUNT, forcing_count, VECTOR_WIDTH)
    batched_count: int  # dense products that are applied to `samples`, in a single lane
    batched_products: Ints  # (batched_count, 3): offsets of the entry in product_tape, and of its input and output

    kink_count: int
    kink_sizes: Ints  # (kink_count): the elements of each vector that are in use, in a single lane
    kink_lanes: int  # a bit for each lane whose step ends at a kink
