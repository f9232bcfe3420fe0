"""Generating the Taylor stepper's code for a problem, if the steps that remain repay it."""

import math
from functools import cache, partial

import numpy as np

from neurodyn.engine import taylor_state
from neurodyn.engine.options import Options
from neurodyn.engine.state import VECTOR_WIDTH, IntegratorState
from neurodyn.engine.tape import Tapes
from neurodyn.engine.taylor import cost
from neurodyn.engine.taylor.kernel import KernelStructure, compile_kernel
from neurodyn.engine.taylor.translation import Translation, UnsupportedProblemError, translate_problem
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.native.loader import load_function, load_traced_function
from neurodyn.native.struct import allocate_aligned, get_address

_FUNCTION_NAMES = ("expand", "advance", "convert")


def load_taylor_stepper(solver: IntegratorState, problem: LoweredProblem, tapes: Tapes, options: Options) -> None:
    """Serve the request NEEDS_TAYLOR_CODE: raise `min_step_count` to its exact value, or else load the stepper."""
    taylor = solver.taylor
    try:
        translation = translate_problem(problem, tapes)
    except UnsupportedProblemError:
        taylor.compile_seconds = math.inf
    else:
        structure = translation.create_structure(_choose_order(tapes.lane_count, bool(translation.forcing_indices)))
        taylor.compile_seconds = cost.estimate_compile_seconds(structure.count_instructions())
    cost.prepare_choice(solver, problem, options)
    if taylor.projected_step_count >= taylor.min_step_count:
        _allocate_buffers(solver, tapes, translation, structure)
        taylor.set_fields(**dict(zip(_FUNCTION_NAMES, _load_kernel(structure), strict=True)))
        attempt = load_function("neurodyn.engine.compiled.steppers.taylor", "attempt_step").address
        solver.taylor_stepper.set_fields(attempt=attempt, order=8.0, rejection_order=8.0, degree=7)


def _choose_order(lane_count: int, has_forcing: bool) -> int:
    """The work grows as the square of the order, but the latency, which limits a single lane, only linearly."""
    return 14 if lane_count == 1 else 12 if has_forcing else 10


@cache
def _load_kernel(structure: KernelStructure) -> list[int]:
    return [
        load_traced_function(compile_kernel.__module__, f"{name} {structure}", partial(compile_kernel, structure, name))
        for name in _FUNCTION_NAMES
    ]


def _allocate_buffers(
    solver: IntegratorState, tapes: Tapes, translation: Translation, structure: KernelStructure
) -> None:
    taylor, step = solver.taylor, solver.step
    taylor.set_fields(
        order=structure.order,
        pitch=structure.pitch,
        vector_lane_count=structure.lane_count,
        coefficients=allocate_aligned(structure.count_rows(), structure.pitch),
        weights=np.array(translation.weights),
        product_tape=tapes.build_tape(translation.products),
        product_values=allocate_aligned(tapes.feature_offset if translation.has_calls else 0),
        forcing_tape=tapes.build_tape(translation.forcing_program),
        forcing_count=len(translation.forcing_indices),
        forcing_indices=np.array(list(translation.forcing_indices), np.int64),
        samples=allocate_aligned(taylor_state.NODE_COUNT, len(translation.forcing_indices), VECTOR_WIDTH),
        batched_count=len(translation.batched_products),
        batched_products=np.array(translation.batched_products, np.int64),
        kink_count=len(structure.kinks),
        kink_sizes=np.array(list(translation.kink_sizes.values()), np.int64),
        lane_values=allocate_aligned(taylor_state.LANE_VALUE_COUNT),
    )
    arrays = (
        *(taylor.lane_values, taylor.coefficients, solver.values, taylor.weights, taylor.samples),
        *(step.x, step.rhs, step.x_new, step.rhs_new, step.polynomial),
        *(solver.options.atol, solver.tolerances.retentions, taylor.product_tape, taylor.product_values),
        solver.problem.state_mask,
    )
    half_offsets = [
        0 if array is taylor.weights or array is taylor.product_tape else 4 * VECTOR_WIDTH for array in arrays
    ]  # in bytes
    addresses = np.array(list(map(get_address, arrays)), np.int64)
    taylor.kernel_arguments = np.array([addresses, addresses + half_offsets])
