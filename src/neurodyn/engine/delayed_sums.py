"""The tapes and buffers of `engine.compiled.delayed_sums`."""

import numpy as np

from neurodyn.engine.codegen import generate_loop_source
from neurodyn.engine.delayed_sum_state import CHUNK_SIZE, DelayedSum, DelayedSums
from neurodyn.engine.state import POLYNOMIAL_LENGTH, VECTOR_WIDTH, IntegratorState, Stepper
from neurodyn.engine.tape import Tapes
from neurodyn.expressions.local_features import FeatureKind, LocalFeature
from neurodyn.lowering.delayed_sums import SumOfSignals, find_delayed_sums
from neurodyn.lowering.operations import MapOperation, Operation
from neurodyn.lowering.problem import LoweredProblem, pad_to_vector_width
from neurodyn.native.loader import load_function, load_source
from neurodyn.native.struct import allocate_aligned

_MODULE = "neurodyn.engine.compiled.delayed_sums"
_BUFFER_SIZE = CHUNK_SIZE * VECTOR_WIDTH


def install_delayed_sums(solver: IntegratorState, stepper: Stepper, problem: LoweredProblem, tapes: Tapes) -> None:
    """Make the explicit `stepper` interpolate the sums of `problem` that have many delays, if there are any."""
    sums, program = find_delayed_sums(problem)
    kinds = (rows.feature.kind for each in sums for rows in tapes.feature_table.rows.get(each.source, ()))
    if not sums or FeatureKind.DOMAIN_EDGE in kinds:  # such a formula reads the monitor's allowances
        return
    records, entries = DelayedSum.allocate_array(len(sums)), dict[Operation, list[int]]()
    for index, (record, each) in enumerate(zip(records, sums, strict=True)):
        _fill_record(record, each, problem, tapes)
        address, output_index = load_function(_MODULE, "interpolate_sums").address, each.product.outputs[0]
        entries[each.product] = [address, 5, record.row_count, problem.slot_offsets[output_index], index]
    rhs_tape = np.concatenate([*(entries.get(each) or tapes.build_tape([each])[:-1] for each in program), [0]])
    solver.delayed_sums = DelayedSums(
        general_attempt=stepper.attempt,
        rhs_tape=rhs_tape,
        times=allocate_aligned(2, VECTOR_WIDTH),
        count=len(records),
        sums=records[0],
    )
    vars(solver.delayed_sums)["records"] = records  # each keeps its arrays alive
    stepper.attempt = load_function(_MODULE, "attempt_step").address


def _fill_record(record: DelayedSum, match: SumOfSignals, problem: LoweredProblem, tapes: Tapes) -> None:
    order, offsets = np.argsort(match.delays, kind="stable"), problem.slot_offsets
    feature_rows = tapes.feature_table.rows.get(match.source, [])
    read_indices = [(read, match.operands[k][order] - read.outputs[0]) for k, read in match.reads.items()]
    constants = [k for k in range(len(match.operands)) if k not in match.reads]
    operands = [read.states[indices] for read, indices in read_indices] + [match.operands[k][order] for k in constants]
    rows, columns, weights = match.product.get_entries()
    signals = np.argsort(order)[match.product.inputs[0][columns] - match.source.outputs[0]]
    term_order, row_count = np.argsort(signals, kind="stable"), pad_to_vector_width(len(match.product.outputs))
    chunk = allocate_aligned(len(operands) + 2 + 2 * len(feature_rows), _BUFFER_SIZE)
    chunk[len(operands) + 1 :][: len(feature_rows)] = np.inf
    record.set_fields(
        signal_count=len(order),
        delays=match.delays[order],
        operand_count=len(operands),
        delayed_count=len(read_indices),
        operands=offsets[np.array(operands)],
        cursors=np.column_stack([tapes.cursors[read][indices] for read, indices in read_indices]),
        feature_count=len(feature_rows),
        feature_rows=np.array([each.rows.start + order for each in feature_rows], np.int64),
        formula_tape=_encode_formula(match, [*match.reads, *constants], [each.feature for each in feature_rows]),
        chunk=chunk,
        term_starts=np.searchsorted(signals[term_order], np.arange(len(order) + 1)),
        term_signals=signals[term_order],
        term_rows=rows[term_order],
        term_weights=weights[term_order].astype(float),
        row_count=row_count,
        known_samples=allocate_aligned(row_count, VECTOR_WIDTH),
        samples=allocate_aligned(row_count, VECTOR_WIDTH),
        polynomial=allocate_aligned(POLYNOMIAL_LENGTH, row_count),
    )


def _encode_formula(match: SumOfSignals, operand_order: list[int], features: list[LocalFeature]) -> np.ndarray:
    """`DelayedSum.formula_tape`, for a chunk that holds the operands in `operand_order`; see `engine.codegen`."""
    if not isinstance(match.source, MapOperation):
        return np.zeros(1, np.int64)
    count = len(operand_order)
    function = load_source(generate_loop_source(match.source.template, ["contiguous"] * count, 1, features))
    zero_index = (count + 1 + 2 * len(features)) * _BUFFER_SIZE
    arguments = [operand_order.index(k) * _BUFFER_SIZE for k in range(count)]
    arguments += [(count + 1) * _BUFFER_SIZE, len(features) * _BUFFER_SIZE, zero_index] if features else []
    return np.array([function.address, 5 + len(arguments), 0, count * _BUFFER_SIZE, *arguments, zero_index, 0])
