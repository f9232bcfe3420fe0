"""Replacing the operations of a coupling with a delay for each connection by one `ConnectionSums`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from neurodyn import limits
from neurodyn.engine.codegen import Access, generate_loop_source
from neurodyn.engine.noise.state import BLOCK_LENGTH, ConnectionSums, NoiseState
from neurodyn.lowering.graph import concatenate_slots, make_slot_reference
from neurodyn.lowering.operations import DelayedOperation, LinearOperation, MapOperation, Operation, Slots
from neurodyn.lowering.problem import LoweredProblem
from neurodyn.native.loader import load_function, load_source
from neurodyn.native.struct import allocate_aligned
from neurodyn.numerics.index_sets import sort_distinct

_MIN_LAG = BLOCK_LENGTH + 2  # in cells


class Connections(NamedTuple):
    """`product` sums the outputs of `activation`, or else of `delayed`, which nothing else reads."""

    delayed: DelayedOperation
    activation: MapOperation | None
    product: LinearOperation


def find_connections(
    problem: LoweredProblem, program: list[Operation], outputs: Slots, fixed_operations: list[Operation], step: float
) -> Iterator[Connections]:
    """Those in `program`, which computes `outputs`, whose delays are among the `fixed_operations` and long enough."""

    def find_only_reader(operation: Operation) -> Operation | None:
        first, last = operation.outputs[[0, -1]]
        inputs = [(each, concatenate_slots(each.inputs)) for each in program] + [(None, outputs)]
        readers = [each for each, slots in inputs if ((first <= slots) & (slots <= last)).any()]
        return readers[0] if len(readers) == 1 else None

    for delayed in fixed_operations:
        if not isinstance(delayed, DelayedOperation) or len(sort_distinct(delayed.states)) == len(delayed.states):
            continue
        activation, product = None, find_only_reader(delayed)
        if isinstance(product, MapOperation):
            others = [slots for slots in product.inputs if not np.array_equal(slots, delayed.outputs)]
            if any(len(slots) > 1 or problem.graph.get_dependencies(slots) for slots in others):
                continue
            activation, product = product, find_only_reader(product)
        is_sum = isinstance(product, LinearOperation) and np.array_equal(
            product.inputs[0], (activation or delayed).outputs
        )
        lags = problem.get_initial_values(delayed.delays) / step
        if is_sum and lags.min() >= _MIN_LAG and lags.max() * problem.state_count < limits.MAX_OUTPUT_VALUES / 4:
            assert isinstance(product, LinearOperation)
            yield Connections(delayed, activation, product)


def encode_connections(
    problem: LoweredProblem, connections: Connections, state: NoiseState
) -> tuple[list[int], ConnectionSums]:
    """The tape entry of `connections`, and the record to which it points."""
    delayed, activation, product = connections
    rows, columns, weights = product.get_entries()
    order = np.lexsort([delayed.states[columns], rows])
    senders, sender_indices = np.unique(problem.slot_offsets[delayed.states[columns[order]]], return_inverse=True)
    positions = problem.get_initial_values(delayed.delays)[columns[order]] / state.step
    lags = np.ceil(positions - 1e-9).astype(np.int64)
    later_weights = weights[order] * (lags - positions)
    max_lag = BLOCK_LENGTH * (int(lags.max()) // BLOCK_LENGTH + 2)
    capacity, size = 1 << (max_lag + BLOCK_LENGTH).bit_length(), len(senders) * BLOCK_LENGTH

    template, inputs = (
        (activation.template, activation.inputs) if activation else (make_slot_reference(0), [delayed.outputs])
    )
    accesses: list[Access] = ["contiguous" if len(slots) > 1 else "broadcast" for slots in inputs]
    operands = [0 if len(slots) > 1 else 2 * size + k for k, slots in enumerate(inputs)]
    arguments = [size, size, *operands, 2 * size + len(inputs)]  # the last is the offset of a zero perturbation
    function = load_source(generate_loop_source(template, accesses, 1))
    data = ConnectionSums(
        state=state,
        sender_count=len(senders),
        senders=senders,
        activation_tape=np.array([function.address, 2 + len(arguments), *arguments, 0], np.int64),
        activation_values=allocate_aligned(2 * size + len(inputs) + 1),
        constant_count=len(inputs),
        constant_indices=problem.slot_offsets[[slots[0] for slots in inputs]],
        max_lag=max_lag,
        mask=capacity - 1,
        activations=allocate_aligned(len(senders), capacity + BLOCK_LENGTH),
        row_ends=np.cumsum(np.bincount(rows, minlength=len(product.outputs))),
        offsets=sender_indices * (capacity + BLOCK_LENGTH),
        lags=lags,
        weights=np.column_stack([weights[order] - later_weights, later_weights]),
        sums=allocate_aligned(len(product.outputs), BLOCK_LENGTH + 1),
    )
    address = load_function("neurodyn.engine.compiled.noise.connections", "sum_connections").address
    return [address, 5, len(product.outputs), problem.slot_offsets[product.outputs[0]], data.address], data
