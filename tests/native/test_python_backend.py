"""The Python back end runs the source of every stepper and event kind, and must agree with the machine code."""

import json
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import neurodyn as nd
from neurodyn.engine.taylor import cost
from neurodyn.native.python_backend import call_function, register_function
from neurodyn.native.python_scalars import Float

TOLERANCES = {"rtol": 1e-5, "atol": 1e-7}
WEIGHTS = np.array([[0.5, -1.2], [0.9, 0.3]])
RESET = nd.System({"v": "2 - v"}, events=nd.Event("v >= 1", {"v": 0}))


def simulate_system(equations, t_end, history, options=None, **arguments):
    model = nd.System(equations, **arguments)
    return nd.simulate(model, t_end, history, times=np.linspace(0, t_end, 5), **TOLERANCES, **options or {}).x


def make_network(order=1, delay=0.7):
    return nd.Network(1, [nd.Coupling(WEIGHTS, "tanh"), nd.Coupling(WEIGHTS.T, "sat", delay=delay)], "sin(t)", order)


def simulate_sparse_ring():
    from scipy.sparse import eye_array

    network = nd.Network(np.geomspace(1, 1e3, 70), nd.Coupling(1e3 * eye_array(70, k=1), "tanh"))
    return nd.simulate(network, 1e-3, np.linspace(0, 1e-3, 70), times=[1e-3], method="implicit", rtol=1e-3).x


def run_ensemble():
    starts = np.linspace(-1, 1, 18).reshape(9, 2)
    result = nd.ensemble(make_network(), 1.5, starts, reduce=["min", "max", "mean", "peaks"], threads=1, **TOLERANCES)
    return [result.final, *(result.reduced[name] for name in ("min", "max", "mean"))]


def run_taylor_stepper(run):
    with mock.patch.object(cost, "REPAYING_RUN_COUNT", 1e30):
        result = run()
    assert result.stats["taylor_steps"] > 0
    return result.x


def record_control():
    controller = nd.Intermittent(nd.LinearControl(-1, sign=2), 1, 0.8)
    arguments = {"drive": 0, "response": 1, "disturbance": 0.5, "times": [0.2, 0.7, 0.9]}
    return nd.synchronize(nd.Network(1), controller, 0.9, **arguments, **TOLERANCES).control


def track_sylvester():
    tracker = nd.zeroing.SylvesterTracker(tol=1e-10)
    return [tracker.update(t, 3 * np.eye(2) + t * WEIGHTS, WEIGHTS, np.eye(2)) for t in np.arange(6) / 1000]


def simulate_connections():
    rng = np.random.default_rng(0)
    coupling = nd.Coupling(rng.normal(size=(5, 5)), "tanh", delay=rng.uniform(0.02, 0.3, (5, 5)))
    return nd.simulate(nd.Network(1, coupling), 0.8, 1, times=[0.8], **TOLERANCES).x


def run_switched_paths():
    params = {"r": nd.MarkovChain([[-2, 2], [1, -1]]), "u": nd.Signal([0, 0.3, 1], [0, 1, 0], periodic=True)}
    model = nd.System({"x": "switch(r, -x, u)"}, params)
    runs = nd.ensemble(model, 2, history=1, paths=9, seed=1, threads=1, **TOLERANCES)
    warped = nd.simulate(nd.System({"x": "u(2*t)"}, params), 2, 0, **TOLERANCES)
    return [*runs.final.ravel(), *runs.modes["r"].ravel(), *warped.x[-1]]


def run_noisy_paths(model, **options):
    """The noise is weak, because its deviates have single precision."""
    return nd.ensemble(model, 0.8, history=0.9, seed=1, step=0.08, times=[0.3, 0.8], threads=1, **options).x


CASES = {
    "signals and timers": run_switched_paths,
    "explicit": lambda: nd.simulate(make_network(), 2, "cos(t)", times=[1, 2], **TOLERANCES).x,
    "delay for each connection": lambda: nd.simulate(make_network(delay=abs(WEIGHTS)), 1, 1, times=[1]).x,
    "taylor": lambda: run_taylor_stepper(lambda: nd.simulate(make_network(), 2, "cos(t)", times=[1, 2], **TOLERANCES)),
    "taylor in lanes": lambda: run_taylor_stepper(
        lambda: nd.ensemble(nd.Network(1, nd.Coupling(WEIGHTS, "sat")), 9, np.arange(18).reshape(9, 2), threads=1)
    ),
    "implicit": lambda: simulate_system({"x": "-1e4*(x - cos(t)) + x(t - 1)"}, 0.5, 1, {"method": "implicit"}),
    "sparse factorization": simulate_sparse_ring,
    "caputo": lambda: simulate_system({"x": "-x(t - 0.4)"}, 0.5, 1, order=0.8),
    "discrete implicit": lambda: nd.simulate(make_network(nd.VariableOrder(0.7, h=0.35)), 2.1, 1).x,
    "discrete explicit": lambda: nd.simulate(make_network(nd.VariableOrder(0.7, 0.35, scheme="explicit")), 2.1, 1).x,
    "lanes and reductions": run_ensemble,
    "local features": lambda: simulate_system({"x": "relu(1 - 50*abs(t - 1)) + sech(90*(t - 2))"}, 3, 1),
    "impulses": lambda: simulate_system({"x": "-x(t - 0.5)"}, 1.1, 1, impulses=nd.Impulses(every=0.4, gain=0.5)),
    "conditions": lambda: simulate_system({"x": "2 - x(t - 0.2)"}, 1.3, 0, events=nd.Event("abs(x) >= 1", {"x": 0})),
    "conditions in lanes": lambda: nd.ensemble(RESET, 1, np.linspace(0, 0.9, 9), threads=1, **TOLERANCES).final,
    "exponents with events": lambda: nd.lyapunov(RESET, 3, 0.1, 1, transient=0, rtol=1e-8).exponents,
    "recorded control": record_control,
    "crossing": lambda: simulate_system({"x": "1 + step(x - 1) + floor(t)"}, 1.7, 0),
    "sliding and delayed switch": lambda: simulate_system({"x": "0.5 - sign(x)", "y": "sign(x(t - 1))"}, 3, 0.5),
    "second-order sliding": lambda: simulate_system({"x": "v - 2*x/sqrt(abs(x))", "v": "-sign(x)"}, 0.2, [1e-4, 0]),
    "unit vector": lambda: simulate_system({key: f"t - {key}/sqrt(x^2 + y^2)" for key in "xy"}, 0.5, 0),
    "state-dependent delay": lambda: simulate_system({"x": "-x(t - 1 - 0.5*tanh(x))"}, 2, 1),
    "a delay for each connection": simulate_connections,
    "neutral": lambda: simulate_system({"x": "-x + 0.5*derivative(x, t/2) + 0.2*derivative(x, t - 0.4)"}, 0.9, 1),
    "kernel": lambda: simulate_system({"x": "-distributed(exp(-s), x)"}, 1, 1),
    "library functions": lambda: simulate_system({"x": "erf(x) - log1p(x^2.3) + atan(x) + exp(-t)"}, 1, 1),
    "exponents with saltation": lambda: nd.lyapunov(nd.System({"x": "sign(sin(t)) - x"}), 8, 0.1, 1).exponents,
    "noise in lanes": lambda: run_noisy_paths(make_network().replace(noise="0.01*x"), paths=4, reduce="mean"),
    "noise with conditions": lambda: run_noisy_paths(RESET.replace(noise=nd.Wiener("0.01", shared=True)), paths=1),
    "noise under a Caputo order": lambda: run_noisy_paths(nd.System({"x": "-x"}, order=0.8, noise=0.01), paths=1),
    "noise with a delay for each connection": lambda: run_noisy_paths(
        nd.Network(1, nd.Coupling(np.tri(33) / 33, "tanh", 0.9 + np.tri(33).cumsum(axis=0) / 50), noise=0.01), paths=1
    ),
    "tracker": track_sylvester,
}


@pytest.mark.parametrize("name", CASES)
def test_the_python_backend_agrees_with_machine_code(name):
    environment = {**os.environ, "NEURODYN_BACKEND": "python"}
    output = subprocess.run([sys.executable, __file__, name], env=environment, stdout=subprocess.PIPE, check=True)
    np.testing.assert_allclose(json.loads(output.stdout), CASES[name](), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("x[3] = 1.0", "IndexError: access to 1 element(s) at index 3 of an array of 3"),
        ("x[-1] = 1.0", "IndexError: access to 1 element(s) at index -1 of an array of 3"),
        ("store(offset_pointer(x, 2), 16, load(x, 0))", "IndexError: access to 8 element(s) at index 18"),
        ("assert x[0] > 0, 'negative'", "AssertionError: negative"),
    ],
)
def test_a_fault_in_compiled_code_is_an_exception_at_its_line(statement, error):
    source = (
        "from neurodyn.native.pointers import offset_pointer\nfrom neurodyn.native.simd import load, store\n"
        f"from neurodyn.native.struct import Floats\ndef generated(x: Floats) -> int:\n    {statement}"
    )
    script = (
        "from neurodyn.native.loader import load_source\nfrom neurodyn.native.struct import *\n"
        f"x = allocate_aligned(3)\nload_source({source!r})(get_address(x))"
    )
    environment = {**os.environ, "NEURODYN_BACKEND": "python"}
    output = subprocess.run([sys.executable, "-c", script], env=environment, stderr=subprocess.PIPE, text=True)
    assert error in output.stderr and "line 5, in generated" in output.stderr


def test_scalars_follow_ieee_754():
    assert (1 / Float(0), -1.0 / -Float(0), Float(1e200) ** 2) == (np.inf, np.inf, np.inf)
    assert np.isnan([Float(-1) ** 0.5, Float(0) / 0]).all()
    source = "import math\ndef is_nan(x: float) -> int: return math.sqrt(x) != math.sqrt(x)"
    assert call_function(register_function(source, "is_nan"), -1.0) == 1


if __name__ == "__main__":
    print(json.dumps(np.asarray(CASES[sys.argv[1]]()).tolist()))
