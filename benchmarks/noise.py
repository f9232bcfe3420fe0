"""Paths with noise, against the same scheme in JAX and in a plain Numba loop, and against jitcsde.

The scheme has Heun's drift with exact linear decay, and Platen's derivative-free Milstein term. JAX and jitcsde are
optional: `pip install jax jitcsde`.
"""

import importlib.util
import math
import os
import time

import numba
import numpy as np
from harness import Row, format_duration, make_speedup_row, run_in_new_process

import neurodyn as nd

STEP, T_END, SIGMA, PATH_COUNT = 0.01, 20.0, 0.3, 10_000
STEP_COUNT, LAG = round(T_END / STEP), round(1 / STEP)
PHI1, PHI2 = -math.expm1(-STEP) / STEP, (math.expm1(-STEP) + STEP) / STEP**2
NOISE_WEIGHT = math.sqrt(-math.expm1(-2 * STEP) / (2 * STEP))
A, B = np.random.default_rng(0).normal(0, 0.7, (2, 4, 4))
HISTORY = np.array([0.5, -0.3, 0.2, 0.8])


def build_network(weights, delayed_weights, delay):
    couplings = [] if weights is None else [nd.Coupling(weights, "tanh")]
    couplings.append(nd.Coupling(delayed_weights, "tanh", delay))
    return nd.Network(1, couplings, noise=[f"{SIGMA}*x{i + 1}" for i in range(len(delayed_weights))])


@numba.njit(fastmath=True)
def predict_state(x, drift, w):
    return x + STEP * PHI1 * drift + NOISE_WEIGHT * SIGMA * x * w


@numba.njit(fastmath=True)
def correct_state(x, stage, drift, new_drift, w):
    milstein_term = 0.5 * (NOISE_WEIGHT * SIGMA) ** 2 * x * (w * w - STEP)
    return stage + STEP * PHI2 * (new_drift - drift + stage - x) + milstein_term


@numba.njit(fastmath=True)
def integrate_paths(rng, path_count):
    """The activations are stored, so that each step evaluates tanh twice for each neuron."""
    final, activations = np.empty((path_count, 4)), np.empty((LAG + STEP_COUNT + 1, 4))
    stage, drift, w, delayed, stage_activations = np.empty((5, 4))
    for path in range(path_count):
        x = final[path]
        x[:], activations[: LAG + 1] = HISTORY, np.tanh(HISTORY)
        delayed[:] = B @ activations[0]
        for k in range(STEP_COUNT):
            for i in range(4):
                drift[i], w[i] = delayed[i] - x[i], math.sqrt(STEP) * rng.standard_normal()
                delayed[i] = 0.0
                for j in range(4):
                    drift[i] += A[i, j] * activations[LAG + k, j]
                    delayed[i] += B[i, j] * activations[k + 1, j]
                stage[i] = predict_state(x[i], drift[i], w[i])
                stage_activations[i] = math.tanh(stage[i])
            for i in range(4):
                new_drift = delayed[i] - stage[i]
                for j in range(4):
                    new_drift += A[i, j] * stage_activations[j]
                x[i] = correct_state(x[i], stage[i], drift[i], new_drift, w[i])
                activations[LAG + k + 1, i] = math.tanh(x[i])
    return final


@numba.njit(fastmath=True)
def integrate_connections(rng, weights, delays, history, step_count):
    """One path with a delay for each connection, from stored activations that are interpolated linearly."""
    n, first = len(history), int(delays.max() / STEP) + 1
    lags = np.ceil(delays / STEP).astype(np.int64)
    later_weights = weights * (lags - delays / STEP)
    earlier_weights, x, activations = weights - later_weights, history.copy(), np.empty((n, first + step_count + 1))
    for j in range(n):
        activations[j, : first + 1] = math.tanh(history[j])
    sums = weights @ np.tanh(history)
    for k in range(first + 1, first + step_count + 1):
        for i in range(n):
            total = 0.0
            for j in range(n):
                index = k - lags[i, j]
                total += earlier_weights[i, j] * activations[j, index] + later_weights[i, j] * activations[j, index + 1]
            drift, w, sums[i] = sums[i] - x[i], math.sqrt(STEP) * rng.standard_normal(), total
            stage = predict_state(x[i], drift, w)
            x[i] = correct_state(x[i], stage, drift, total - stage, w)
            activations[i, k] = math.tanh(x[i])
    return x


def build_jax_solver():
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
    os.environ["NPROC"] = "1"
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def advance_state(carry, key):
        k, x, activation, delayed, ring = carry
        w = math.sqrt(STEP) * jax.random.normal(key, x.shape)
        drift = activation @ A.T + delayed - x
        stage, delayed = predict_state.py_func(x, drift, w), ring[(k + 1) % LAG] @ B.T
        x = correct_state.py_func(x, stage, drift, jnp.tanh(stage) @ A.T + delayed - stage, w)
        activation = jnp.tanh(x)
        return (k + 1, x, activation, delayed, ring.at[(k + 1) % LAG].set(activation)), None

    @jax.jit
    def solve_paths(key):
        x = jnp.tile(HISTORY, (PATH_COUNT, 1))
        carry = 0, x, jnp.tanh(x), jnp.tanh(x) @ B.T, jnp.tile(jnp.tanh(x), (LAG, 1, 1))
        return jax.lax.scan(advance_state, carry, jax.random.split(key, STEP_COUNT))[0][1]

    return lambda: np.asarray(solve_paths(jax.random.key(0)))


def time_call(function):
    """(CPU seconds, result) of the faster of two calls. CPU time also counts any further threads of a peer."""
    timings = []
    for _ in range(2):
        start_time, result = time.process_time(), function()
        timings.append(time.process_time() - start_time)
    return min(timings), result


def require_equal_mean_squares(first, second):
    standard_error = np.sqrt(np.var(first**2, axis=0) / len(first) + np.var(second**2, axis=0) / len(second))
    assert (np.abs(np.mean(first**2, axis=0) - np.mean(second**2, axis=0)) < 5 * standard_error).all()


def compare_delayed_paths():
    net, case = build_network(A, B, 1), "10,000 paths of 4 delayed neurons with multiplicative noise"

    def solve_ours():
        return nd.ensemble(net, T_END, history=HISTORY, paths=PATH_COUNT, seed=1, step=STEP, threads=1).final

    peers = [("Numba loop", lambda: integrate_paths(np.random.default_rng(1), PATH_COUNT), 6)]
    peers += [("JAX scan", build_jax_solver(), 3)] if importlib.util.find_spec("jax") else []
    for name, solve, target in peers:
        require_equal_mean_squares(solve_ours(), solve())
        elapsed, peer_time = np.min([[time_call(each)[0] for each in (solve_ours, solve)] for _ in range(3)], axis=0)
        yield make_speedup_row(case, elapsed, name, peer_time, target)


def compare_with_jitcsde(path_count=200):
    """Each side has its default accuracy. For jitcsde that is a local relative tolerance of 1e-2."""
    import jitcsde
    import symengine

    y, weights = jitcsde.y, A + B
    drift = [sum(weights[i, j] * symengine.tanh(y(j)) for j in range(4)) - y(i) for i in range(4)]
    solver = jitcsde.jitcsde(drift, [SIGMA * y(i) for i in range(4)], verbose=False)
    solver.compile_C(extra_compile_args=["-O3", "-march=native", "-w"])

    def solve_path(seed):
        solver.set_initial_value(HISTORY, 0.0)
        solver.set_seed(seed)
        return solver.integrate(T_END).copy()

    peer_time, peer_final = time_call(lambda: np.array([solve_path(seed) for seed in range(path_count)]))
    net = build_network(None, weights, 0)
    elapsed, result = time_call(lambda: nd.ensemble(net, T_END, history=HISTORY, paths=PATH_COUNT, seed=1, threads=1))
    require_equal_mean_squares(result.final, peer_final)
    ours, theirs = elapsed / PATH_COUNT, peer_time / path_count
    measured = (
        f"{format_duration(ours)} at step {result.step:g}; jitcsde {format_duration(theirs)}: {theirs / ours:.1f}x"
    )
    return Row("The same without the delay, at default accuracy, for each path", measured)


def compare_connection_delays(n=80, t_end=200):
    rng = np.random.default_rng(0)
    weights, delays, history = rng.normal(0, 1.5 / n**0.5, (n, n)), rng.uniform(0.5, 2, (n, n)), rng.uniform(-1, 1, n)
    net = build_network(None, weights, delays)
    elapsed, _ = time_call(lambda: nd.simulate(net, t_end, history, times=[t_end], seed=1, step=STEP))
    peer_time, _ = time_call(lambda: integrate_connections(rng, weights, delays, history, round(t_end / STEP)))
    return make_speedup_row(
        "80 noisy neurons, a delay for each connection, t = 200", elapsed, "Numba loop", peer_time, 3
    )


def measure_memory():
    seconds, megabytes, _ = run_in_new_process(
        "import neurodyn as nd\n"
        "model = nd.System({'x': '-x(t - 1)', 'y': 'x - y'}, noise={'x': '0.3*x', 'y': 0.1})\n"
        "nd.ensemble(model, 2, history=1, paths=1_000_000, seed=1, step=0.01, reduce='moments', threads=1)"
    )
    measured = f"{megabytes:.0f} MB, {format_duration(seconds)}"
    return Row("One million paths, moments at 101 times", measured, "under 500 MB", megabytes < 500)


def generate_rows():
    yield from compare_delayed_paths()
    if importlib.util.find_spec("jitcsde"):
        yield compare_with_jitcsde()
    yield compare_connection_delays()
    yield measure_memory()
