"""One step of a stochastic Runge-Kutta scheme that integrates each state's linear decay d exactly.

With r = f + d x, the drift is a two-stage exponential method, x + h phi1(d h) f + h phi2(d h) (r(X) - r(x))/c. The
noise enters as g (a W + b H), where a and b give the variance of the integral of exp(-d (h - s)) dW(s).

- EULER takes the stage X at the end of the step. An Ito gain is frozen; a Stratonovich gain is averaged, as by Heun.
- MILSTEIN adds Platen's derivative-free term for (W^2 - h)/2.
- ROESSLER is SRI1W1 of "Runge-Kutta methods for the strong approximation of solutions of stochastic differential
  equations", with c = 3/4.
"""

from neurodyn.engine.compiled.evaluation import copy_vectors, execute_tape
from neurodyn.engine.noise.state import (
    AREA_WEIGHT,
    CORRECTOR,
    DECAY,
    INCREMENT_WEIGHT,
    MILSTEIN,
    PREDICTOR,
    ROESSLER,
    STAGE,
    NoiseState,
    Scheme,
)
from neurodyn.engine.state import VECTOR_WIDTH
from neurodyn.native.compiler import compile_function, inline_function
from neurodyn.native.elementary import exp
from neurodyn.native.pointers import call_address, offset_pointer
from neurodyn.native.simd import Vec, fabs, horizontal_sum, load, select, splat, sqrt, store
from neurodyn.native.struct import Floats

# A step is rejected if the drift's correction exceeds both these fractions of the predicted change and of the peak.
_MAX_CHANGE_FRACTION, _MAX_PEAK_FRACTION = 0.75, 0.01
# It is also rejected if a gain changes over g sqrt(h) by these fractions of itself and, in effect, of the peak.
_MAX_GAIN_FRACTION, _MAX_GAIN_PEAK_FRACTION = 0.5, 0.05


@compile_function
def evaluate_phi(z: Vec) -> tuple[Vec, Vec]:
    """phi1 = (1 - exp(-z))/z and phi2 = (1 - phi1)/z, for z >= 0."""
    series = splat(0.0)
    for k in range(12, 2, -1):
        series = (1.0 - series) * z * (1.0 / k)
    series = 0.5 - 0.5 * series
    phi1 = select(z < 0.2, 1.0 - z * series, (1.0 - exp(-z)) / z)
    return phi1, select(z < 0.2, series, (1.0 - phi1) / z)


@inline_function
def compute_area_weight(z: Vec, phi1: Vec, phi2: Vec) -> Vec:
    """The b for which phi1 W + b H has the variance h phi1(2 z)."""
    square = 12.0 * phi1 * z * (phi2 - 0.5 * phi1)
    return -sqrt(select(square > 0.0, square, 0.0))


@compile_function
def _update_coefficients(state: NoiseState, h: Vec) -> None:
    scheme, size, values = state.scheme, state.solver.problem.array_size, state.solver.values
    coefficients, is_same_step = scheme.coefficients, horizontal_sum(fabs(h - load(scheme.coefficient_steps, 0))) == 0.0
    for i in range(0, size, VECTOR_WIDTH):
        decay = load(values, scheme.decay_index + i)
        decay = select(decay > 0.0, decay, 0.0)
        if is_same_step and horizontal_sum(fabs(decay - load(coefficients, DECAY * size + i))) == 0.0:
            continue
        z = decay * h
        phi1, phi2 = evaluate_phi(z)
        area_weight = compute_area_weight(z, phi1, phi2)
        store(coefficients, DECAY * size + i, decay)
        store(coefficients, PREDICTOR * size + i, h * phi1)
        store(coefficients, CORRECTOR * size + i, h * phi2)
        store(coefficients, AREA_WEIGHT * size + i, area_weight)
        if scheme.kind == ROESSLER:
            store(coefficients, STAGE * size + i, 0.75 * h * evaluate_phi(0.75 * z)[0])
        weight = phi1 if state.tree.has_areas else sqrt(phi1 * phi1 + area_weight * area_weight * (1 / 12))
        store(coefficients, INCREMENT_WEIGHT * size + i, weight)


@compile_function
def _mix_processes(scheme: Scheme, lane_count: int, source: Floats, target: Floats) -> None:
    first, weights, columns = 0, scheme.weights, scheme.columns
    for row in range(scheme.row_count):
        end, total, scalar_total = scheme.row_ends[row], splat(0.0), 0.0
        if lane_count == 1:
            for k in range(first, end):
                scalar_total += weights[k] * source[columns[k]]
            target[row] = scalar_total
        else:
            for k in range(first, end):
                total += weights[k] * load(source, columns[k])
            store(target, VECTOR_WIDTH * row, total)
        first = end


@inline_function
def set_increments(state: NoiseState, increments: Floats, areas: Floats) -> None:
    """Give the scheme the `increments` and the `areas` of the elements of the tree."""
    scheme, lane_count = state.scheme, state.solver.problem.lane_count
    if not scheme.row_count:
        scheme.increments, scheme.areas = increments, areas
        return
    _mix_processes(scheme, lane_count, increments, scheme.increments)
    if state.tree.has_areas:
        _mix_processes(scheme, lane_count, areas, scheme.areas)


@inline_function
def _set_time(state: NoiseState, t: Vec) -> None:
    store(state.solver.values, state.solver.problem.time_index, t)
    execute_tape(state.solver, state.scheme.time_tape)


@inline_function
def _test_gain_change(change: Vec, gain: Vec, peak: Vec, root: Vec) -> Vec:
    """Positive where the `change` of a `gain` is too large for a step with the square root `root`."""
    bound = _MAX_GAIN_PEAK_FRACTION * peak
    return select(fabs(change) > _MAX_GAIN_FRACTION * fabs(gain), select(fabs(change) * root > bound, bound, 0.0), 0.0)


@inline_function
def _add_milstein_term(state: NoiseState, h: Vec) -> Vec:
    """Put the term in `drift_corrections`, from the gains at the support point x + g sqrt(h). Returns violations."""
    solver, scheme, size, root = state.solver, state.scheme, state.solver.problem.array_size, sqrt(h)
    values, x, gains, terms = solver.values, solver.step.x, scheme.gains, scheme.drift_corrections
    weights, increments = offset_pointer(scheme.coefficients, INCREMENT_WEIGHT * size), scheme.increments
    for i in range(0, size, VECTOR_WIDTH):
        store(values, i, load(x, i) + load(gains, i) * load(weights, i) * root)
    execute_tape(solver, scheme.gain_tape)
    factor, new_gains = 0.5 / root, offset_pointer(values, scheme.gain_indices[0])
    violations, peaks = splat(0.0), scheme.peaks
    for i in range(0, size, VECTOR_WIDTH):
        w, change = load(increments, i), load(new_gains, i) - load(gains, i)
        store(terms, i, change * (w * w - h) * factor)
        violations += _test_gain_change(change, load(gains, i), load(peaks, i), root)
    return violations


@compile_function
def _add_roessler_terms(state: NoiseState, t: Vec, h: Vec) -> Vec:
    """Put the terms of the three further stages of the gains in `drift_corrections`. Returns violations."""
    solver, scheme, size, root = state.solver, state.scheme, state.solver.problem.array_size, sqrt(h)
    values, gains, terms, stage_size = solver.values, scheme.gains, scheme.drift_corrections, scheme.layer_count * size
    violations = splat(0.0)
    for stage in range(1, 4):
        fraction = 1.0 if stage == 2 else 0.25
        for i in range(0, size, VECTOR_WIDTH):
            gain = (0.5 if stage == 1 else -1.0 if stage == 2 else -1.5) * load(gains, i)
            if stage == 3:
                gain += 3.0 * load(gains, stage_size + i) + 0.5 * load(gains, 2 * stage_size + i)
            drift = fraction * load(scheme.coefficients, PREDICTOR * size + i) * load(solver.step.rhs, i)
            noise = gain * root * load(scheme.coefficients, INCREMENT_WEIGHT * size + i)
            store(values, i, load(solver.step.x, i) + drift + noise)
        _set_time(state, t + fraction * h)
        execute_tape(solver, scheme.gain_tape)
        for layer in range(scheme.layer_count):
            for i in range(0, size, VECTOR_WIDTH):
                index = layer * size + i
                change = load(values, scheme.gain_indices[layer] + i) - load(gains, index)
                if stage < 3:
                    store(gains, stage * stage_size + index, change)
                    violations += _test_gain_change(change, load(gains, index), load(scheme.peaks, i), root)
                    continue
                w = load(scheme.increments, index)
                mean, double = 0.5 * w + load(scheme.areas, index), (w * w - h) * (0.5 / root)
                triple = w * (w * w - 3.0 * h) * ((1 / 6) / h)
                total = load(gains, stage_size + index) * ((4 / 3) * (w + double - mean) + (5 / 3) * triple)
                total += load(gains, 2 * stage_size + index) * ((2 / 3) * (w - mean - triple) - (1 / 3) * double)
                store(terms, i, total + change * triple + (load(terms, i) if layer else splat(0.0)))
    return violations


@inline_function
def _predict_state(state: NoiseState, has_gain_terms: bool) -> None:
    """Write the state without the drift's correction to `x_new`, and the stage X to the tape's inputs."""
    solver, scheme, size = state.solver, state.scheme, state.solver.problem.array_size
    coefficients, gains, increments, step = scheme.coefficients, scheme.gains, scheme.increments, solver.step
    values, x, x_new, rhs, terms = solver.values, step.x, step.x_new, step.rhs, scheme.drift_corrections
    end, has_areas, is_roessler = scheme.layer_count * size, state.tree.has_areas, scheme.kind == ROESSLER
    is_fractional, history_terms, areas = state.memory.prepare_step, state.memory.history_terms, scheme.areas
    for i in range(0, size, VECTOR_WIDTH):
        noise, area, j = load(gains, i) * load(increments, i), splat(0.0), i + size
        while j < end:
            noise, j = noise + load(gains, j) * load(increments, j), j + size
        weight = load(coefficients, INCREMENT_WEIGHT * size + i)
        prediction = load(x, i) + load(coefficients, PREDICTOR * size + i) * load(rhs, i) + weight * noise
        if has_areas:
            for j in range(i, end, size):
                area += load(gains, j) * load(areas, j)
            prediction += load(coefficients, AREA_WEIGHT * size + i) * area
            if is_fractional:
                prediction += load(history_terms, i)
        stage = prediction
        if is_roessler:
            drift = load(coefficients, STAGE * size + i) * load(rhs, i)
            stage = load(x, i) + drift + weight * (0.75 * noise + 1.5 * area)
        store(values, i, stage)
        store(x_new, i, prediction + weight * load(terms, i) if has_gain_terms else prediction)


@compile_function
def _average_gains(state: NoiseState) -> None:
    """Add half of the change of each Stratonovich gain, times its increment, to `x_new`.

    A state with any positive delay is independent of the current increment, so a short delay must not follow the stage.
    """
    solver, scheme, size = state.solver, state.scheme, state.solver.problem.array_size
    state.history.holds_outputs = 1
    execute_tape(solver, scheme.gain_tape)
    state.history.holds_outputs = 0
    for layer in range(scheme.layer_count):
        for i in range(0, size * scheme.is_stratonovich[layer], VECTOR_WIDTH):
            change = load(solver.values, scheme.gain_indices[layer] + i) - load(scheme.gains, layer * size + i)
            weight = 0.5 * load(scheme.coefficients, INCREMENT_WEIGHT * size + i)
            term = weight * change * load(scheme.increments, layer * size + i)
            store(solver.step.x_new, i, load(solver.step.x_new, i) + term)


@inline_function
def _correct_state(state: NoiseState, violations: Vec) -> None:
    """Add the drift's correction to `x_new`, and set `violations`, which is NaN where the result is not finite."""
    solver, scheme, size = state.solver, state.scheme, state.solver.problem.array_size
    coefficients, values, step = scheme.coefficients, solver.values, solver.step
    x, x_new, rhs, new_rhs = step.x, step.x_new, step.rhs, offset_pointer(values, solver.problem.rhs_index)
    mask, peaks, corrections = solver.problem.state_mask, scheme.peaks, scheme.drift_corrections
    factor = 4 / 3 if scheme.kind == ROESSLER else 1.0
    for i in range(0, size, VECTOR_WIDTH):
        change = load(values, i) - load(x, i)
        difference = load(new_rhs, i) - load(rhs, i) + load(coefficients, DECAY * size + i) * change
        correction = select(load(mask, i) > 0.0, factor * load(coefficients, CORRECTOR * size + i) * difference, 0.0)
        result = select(load(mask, i) > 0.0, load(x_new, i) + correction, 0.0)
        store(x_new, i, result)
        store(corrections, i, correction)
        bound, peak_bound = _MAX_CHANGE_FRACTION * fabs(change), _MAX_PEAK_FRACTION * load(peaks, i)
        bound = select(bound > peak_bound, bound, peak_bound)
        violations += select(fabs(correction) > bound, bound, 0.0) + 0.0 * result  # a zero state passes
    store(scheme.violations, 0, violations if solver.problem.lane_count > 1 else splat(horizontal_sum(violations)))


@compile_function
def attempt_step(state: NoiseState, t: Vec, h: Vec, end_time: Vec) -> None:
    """Step from `solver.step.x` at the times `t` to `x_new` at `end_time`, with the increments of the scheme."""
    solver, scheme, size = state.solver, state.scheme, state.solver.problem.array_size
    copy_vectors(solver.values, solver.step.x, size)
    if scheme.time_tape_is_stale:
        _set_time(state, t)
    execute_tape(solver, scheme.first_stage_tape)
    copy_vectors(solver.step.rhs, offset_pointer(solver.values, solver.problem.rhs_index), size)
    for layer in range(scheme.layer_count):
        gains = offset_pointer(solver.values, scheme.gain_indices[layer])
        copy_vectors(offset_pointer(scheme.gains, layer * size), gains, size)
    if scheme.has_varying_decay or horizontal_sum(fabs(h - load(scheme.coefficient_steps, 0))) != 0.0:
        _update_coefficients(state, h)
        if state.memory.prepare_step:
            store(solver.step.step_sizes, 0, h)
            call_address(state.memory.update_weights, state)
        store(scheme.coefficient_steps, 0, h)
    if state.memory.prepare_step:
        call_address(state.memory.prepare_step, state)
    has_gain_terms = scheme.kind == MILSTEIN or (scheme.kind == ROESSLER and scheme.has_varying_gains != 0)
    violations = splat(0.0)
    if scheme.kind == MILSTEIN:
        violations = _add_milstein_term(state, h)
    elif has_gain_terms:
        violations = _add_roessler_terms(state, t, h)
    _predict_state(state, has_gain_terms)
    _set_time(state, t + 0.75 * h if scheme.kind == ROESSLER else end_time)
    if scheme.has_stratonovich:
        _average_gains(state)
    execute_tape(solver, scheme.drift_tape)
    _correct_state(state, violations)
    scheme.time_tape_is_stale = 1
    solver.step.evaluation_count += 2
