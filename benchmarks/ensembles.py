"""10,000 starts of x' = -x + A tanh x (+ B tanh x(t - 1)) + b to t = 20, against heyoka, diffrax and jitcdde.

The error is the largest over the members' final states, against heyoka at full precision. With a delay, jitcdde runs
only the first 200 members and its time is scaled up; both errors are then taken over those, against our run at a far
tighter tolerance, which jitcdde's result confirms to the measured error.
"""

import os
import time
import warnings
from functools import partial

import numpy as np
from harness import (
    Row,
    bind_tolerance,
    format_duration,
    make_speedup_row,
    measure_alternately,
    run_in_new_process,
    time_at_error,
)

import neurodyn as nd

ERROR, MEMBERS, T_END = 1e-7, 10_000, 20.0
TOLERANCES = tuple(10 ** (-k / 4) for k in range(14, 56))
SAMPLE = 200  # the members that the jitcdde loop runs; its time is scaled up to all of them


class Case:
    def __init__(self, n, delayed=False, seed=0):
        rng = np.random.default_rng([seed, n])
        self.a, self.b = rng.normal(size=(2, n, n)) * [[[1.5]], [[0.5]]] / np.sqrt(n)
        self.n, self.input, self.starts = n, rng.uniform(-0.3, 0.3, n), rng.uniform(-2, 2, (MEMBERS, n))
        couplings = [nd.Coupling(self.a, "tanh"), *([nd.Coupling(self.b, "tanh", delay=1)] if delayed else [])]
        self.net = nd.Network(1, couplings, self.input)

    def solve_ours(self, tol, threads=1):
        return nd.ensemble(self.net, T_END, self.starts, rtol=tol, atol=tol, threads=threads).x[:, -1]

    def make_heyoka_solver(self, width):
        """Batch mode, compiled once for each tolerance."""
        import heyoka as hy

        x = hy.make_vars(*(f"x{i}" for i in range(self.n)))
        f = [hy.tanh(state) for state in x]
        system = [
            (state, hy.sum([*(a * y for a, y in zip(row, f, strict=True)), -state, hy.expression(b)]))
            for row, state, b in zip(self.a, x, self.input, strict=True)
        ]
        batches = self.starts.reshape(-1, width, self.n).transpose(0, 2, 1).copy()
        integrators = {}

        def solve_at_tolerance(tol):
            if tol not in integrators:
                integrators[tol] = hy.taylor_adaptive_batch(system, batches[0], tol=tol, fast_math=True)
            integrator, finals = integrators[tol], np.empty_like(batches)
            state = integrator.state
            for k, batch in enumerate(batches):
                integrator.set_time(0.0)
                state[:] = batch
                integrator.propagate_until(T_END)
                finals[k] = state
            return finals.transpose(0, 2, 1).reshape(-1, self.n)

        return solve_at_tolerance

    def make_diffrax_solver(self, method):
        """Under jit and vmap, in double precision."""
        import diffrax
        import jax

        jax.config.update("jax_enable_x64", True)
        term = diffrax.ODETerm(lambda t, x, args: self.a @ jax.numpy.tanh(x) - x + self.input)

        def solve_member(start, tol):
            controller = diffrax.PIDController(rtol=tol, atol=tol)
            options = {"stepsize_controller": controller, "adjoint": diffrax.ForwardMode(), "throw": False}
            return diffrax.diffeqsolve(term, getattr(diffrax, method)(), 0.0, T_END, None, start, **options).ys[0]

        solve_at_tolerance = jax.jit(jax.vmap(solve_member, in_axes=(0, None)))
        return lambda tol: np.asarray(solve_at_tolerance(self.starts, tol))

    def make_jitcdde_solver(self):
        """Compiled once, with helpers, so that each tanh is evaluated once."""
        import symengine
        from jitcdde import jitcdde, t, y

        n = self.n
        present, delayed = ([symengine.Symbol(f"{key}{j}") for j in range(n)] for key in "fg")
        helpers = [(present[j], symengine.tanh(y(j))) for j in range(n)]
        helpers += [(delayed[j], symengine.tanh(y(j, t - 1))) for j in range(n)]
        rates = [
            self.input[i] - y(i) + sum(self.a[i, j] * present[j] + self.b[i, j] * delayed[j] for j in range(n))
            for i in range(n)
        ]
        dde = jitcdde(rates, helpers=helpers, n=n, max_delay=1, verbose=False)
        dde.compile_C(simplify=False, do_cse=False)

        def solve_member(start, tol):
            dde.purge_past()
            dde.constant_past(start)
            dde.set_integration_parameters(atol=tol, rtol=tol, first_step=1e-3, min_step=1e-13)
            dde.adjust_diff(1e-9)
            return dde.integrate(T_END)

        def solve_at_tolerance(tol):
            with warnings.catch_warnings(action="ignore"):
                return np.array([solve_member(start, tol) for start in self.starts[:SAMPLE]])

        return solve_at_tolerance


def compare_without_delay(n):
    case = Case(n)
    reference = case.make_heyoka_solver(8)(2.2e-16)
    title, solvers = f"10,000 starts, n = {n}, no delay", [case.solve_ours, *map(case.make_heyoka_solver, (4, 8, 16))]
    ours, *heyoka = measure_alternately([bind_tolerance(solve, reference, ERROR, TOLERANCES) for solve in solvers])
    yield make_speedup_row(title, ours, "heyoka", min(heyoka), 2)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # XLA starts a thread for each core
    diffrax = min(
        time_at_error(case.make_diffrax_solver(method), reference, ERROR, TOLERANCES)[0]
        for method in ("Dopri8", "Tsit5")
    )
    os.sched_setaffinity(0, cores)
    yield make_speedup_row(title, ours, "diffrax", diffrax, 10)


def compare_with_delay(n):
    case = Case(n, delayed=True)
    reference = case.solve_ours(1e-13)[:SAMPLE]
    ours = time_at_error(lambda tol: case.solve_ours(tol)[:SAMPLE], reference, ERROR, TOLERANCES)[0]
    peer_time = time_at_error(case.make_jitcdde_solver(), reference, ERROR, TOLERANCES)[0] * MEMBERS / SAMPLE
    return make_speedup_row(f"10,000 starts, n = {n}, one delay", ours, "jitcdde", peer_time, 50)


def measure_thread_scaling(delayed):
    case = Case(8, delayed)
    one, two = measure_alternately([partial(case.solve_ours, 1e-8, threads) for threads in (1, 2)])
    return make_speedup_row(f"Two threads, n = 8, {'one' if delayed else 'no'} delay", two, "one thread", one, 1.7)


MILLION = """
import numpy as np, neurodyn as nd
rng = np.random.default_rng(0)
A, B = rng.normal(size=(2, 8, 8)) / 3
net = nd.Network(1, [nd.Coupling(A, "tanh"), nd.Coupling(B, "tanh", delay=1)])
assert nd.ensemble(net, 20, rng.uniform(-2, 2, (1_000_000, 8)), threads=1).ok.all()
"""


def time_bifurcation_diagram():
    glass = nd.System({"x": "0.2*x(t - tau)/(1 + x(t - tau)**10) - 0.1*x"}, params={"tau": 17})
    nd.bifurcation(glass, 10, {"tau": np.linspace(5, 30, 8)}, history=1.2)
    start_time = time.perf_counter()
    nd.bifurcation(glass, 5000, {"tau": np.linspace(5, 30, 1000)}, history=1.2, threads=1)
    return Row(
        "Mackey-Glass bifurcation diagram, 1000 delays, t = 5000", format_duration(time.perf_counter() - start_time)
    )


def generate_rows():
    for n in (2, 4, 8):
        yield from compare_without_delay(n)
    for n in (4, 8):
        yield compare_with_delay(n)
    for delayed in (False, True):
        yield measure_thread_scaling(delayed)
    wall, megabytes, _ = run_in_new_process(MILLION)
    measured = f"{megabytes:.0f} MB, {format_duration(wall)}"
    yield Row("One million members, n = 8, one delay, final states", measured, "under 1 GB", megabytes < 1000)
    yield time_bifurcation_diagram()
