import numpy as np
import pytest
from scipy.special import lambertw

import neurodyn as nd


def compute_exponents(equations, t_end, history, count=1, **options):
    return nd.lyapunov(nd.System(equations, **options), t_end, history, count).exponents


def test_mackey_glass():
    mackey_glass = nd.System({"x": "0.2*x(t - 17)/(1 + x(t - 17)**10) - 0.1*x"})
    result = nd.lyapunov(mackey_glass, 100_000, history=1.2, count=4)
    assert (np.abs(result.exponents - [0.0051, 0, -0.0386, -0.053]) < [0.0006, 0.0003, 0.0015, 0.002]).all()
    assert (result.errors > 1e-5).all() and (result.errors < 1e-3).all()
    assert result.dimension == pytest.approx(2.13, abs=0.03)


def test_standard_errors_match_the_variance_between_runs():
    lorenz = nd.System({"x": "10*(y - x)", "y": "x*(28 - z) - y", "z": "x*y - 8/3*z"})
    runs = [nd.lyapunov(lorenz, 500, history=1 + k, count=3) for k in range(16)]
    values, errors = np.array([run.exponents for run in runs]), np.array([run.errors for run in runs])
    assert values.sum(axis=1) == pytest.approx(-41 / 3, abs=1e-4)
    assert values[:, 0].mean() == pytest.approx(0.9056, abs=0.015)
    assert 0.2 < values[:, 0].std() / errors[:, 0].mean() < 2


def test_exponents_do_not_drift_at_an_equilibrium():
    assert compute_exponents({"x": "-x"}, 10_000, 1) == pytest.approx([-1], abs=1e-5)
    assert compute_exponents({"x": "-x"}, 10_000, 0) == pytest.approx([-1], abs=1e-5)


def test_a_state_that_underflows_keeps_its_side_of_a_kink():
    assert compute_exponents({"x": "-x + 0.5*relu(x)"}, 10_000, 1) == pytest.approx([-0.5], abs=1e-4)
    assert compute_exponents({"x": "-x + 0.5*relu(x)"}, 10_000, -1) == pytest.approx([-1], abs=1e-4)
    assert compute_exponents({"x": "-3*x + 0.5*relu(x)"}, 10_000, 1) == pytest.approx([-2.5], abs=1e-4)


def test_sliding_in_the_transient_does_not_count():
    equations = {"x": "-x - sign(x) + y", "y": "0.5*(3 - y)"}
    assert compute_exponents(equations, 500, [0.1, -0.5], 2) == pytest.approx([-0.5, -1], abs=1e-3)


def test_a_linear_delay_equation_has_the_real_parts_of_its_roots():
    expected = lambertw(-1, [0, 0, 1, 1, 2, 2]).real
    assert compute_exponents({"x": "-x(t - 1)"}, 1000, lambda t: np.cos(t), 6) == pytest.approx(expected, abs=3e-3)


@pytest.mark.parametrize("algebra", [None, "complex"])
def test_a_network_at_equilibrium_has_the_real_parts_of_its_roots(algebra):
    rng = np.random.default_rng(1)
    shape = (5, 5, 2) if algebra else (10, 10)
    couplings = [
        nd.Coupling(rng.normal(size=shape) / 6, "tanh"),
        nd.Coupling(rng.normal(size=shape) / 6, "sigmoid", delay=rng.choice([0.5, 1.0, 1.5], shape[:2])),
    ]
    net = nd.Network(1, couplings, 0.3, algebra=algebra)
    assert nd.lyapunov(net, 1500, 0.1, 3).exponents == pytest.approx(nd.equilibria(net).roots[0, :3].real, abs=3e-3)


def test_impulses():
    assert compute_exponents({"x": "-x"}, 1000, 1, impulses=nd.Impulses(every=1, gain=2)) == pytest.approx(
        np.log(2) - 1, 1e-4
    )
    logistic = nd.Impulses(every=1, to="3.999999*x*(1 - x)")
    assert compute_exponents({"x": "0"}, 20_000, 0.3, impulses=logistic) == pytest.approx([np.log(2)], abs=0.01)


@pytest.mark.parametrize(
    "equations",
    [
        {"x": "-x - sign(x(t - 1))"},
        {"x": "y - 0.3*sign(x)", "y": "-x + y*(1 - x**2)"},
        {"x": "y + 0.3*sign(x)", "y": "-x + y*(1 - x**2) - 0.5*sign(x)"},
        {"x": "y", "y": "-x + y*(1 - x**2) - floor(x + 0.3)"},
        {"x": "-2*tanh(x(t - 1 - 0.3*tanh(x)))"},
        {"x": "-x - 4*sat(x(t - 1)) + 0.1*sin(x)"},
    ],
)
def test_a_cycle_has_the_exponent_zero_despite_switches_kinks_and_varying_delays(equations):
    assert compute_exponents(equations, 3000, 2) == pytest.approx([0], abs=1e-3)


def test_a_crossing_scales_the_perturbation_by_the_ratio_of_the_speeds():
    """Each cycle leads from near 0 through x = 1, where the speed rises from 1 to 3, and is then reset."""
    reset = nd.Impulses(every=2, to="0.1*(x - 4)")
    assert compute_exponents({"x": "1 + 2*(x > 1)"}, 2000, 0.2, impulses=reset) == pytest.approx(
        [np.log(0.3) / 2], abs=1e-3
    )


def test_a_relaxation_oscillation_keeps_its_contracting_exponent():
    """The sum of the exponents is the mean divergence, which the state s integrates."""
    equations = {"x": "y", "y": "20*(1 - x**2)*y - x"}
    total = nd.simulate(nd.System({**equations, "s": "20*(1 - x**2)"}), 1000, history=2, times=[100, 1000])["s"]
    assert compute_exponents(equations, 1000, 2, 2) == pytest.approx([0, np.diff(total)[0] / 900], abs=0.03)


def test_stiffness_and_kernels():
    assert compute_exponents({"x": "-1e5*(x - y)", "y": "-y"}, 1000, 1) == pytest.approx([-1], abs=1e-4)
    assert compute_exponents({"x": "-distributed(exp(-s), x)"}, 1000, 1, 2) == pytest.approx([-0.5, -0.5], abs=2e-3)


def test_the_modes_that_realize_a_window_are_not_reported_as_exponents():
    system = nd.System({"x": "-g*distributed(1, tanh(x), 1)"}, params={"g": 6})
    unstable = nd.lyapunov(system, 500, 0, 2)
    assert unstable.exponents == pytest.approx(nd.equilibria(system).roots[0, :2].real, abs=3e-3)
    stable = system.with_params(g=1)
    expected = nd.equilibria(stable).roots[0, :2].real
    assert nd.lyapunov(stable, 500, 0, 2).exponents == pytest.approx(expected, abs=1e-2)


def test_a_saturated_network_has_the_exponent_minus_infinity():
    result = nd.lyapunov(nd.Network(1, nd.Coupling([[2]], "sat", delay=1)), 500, 0.1, 2)
    assert result.exponents == pytest.approx([-1, -np.inf], abs=1e-4) and result.notes


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (nd.System({"x": "-x"}, order=0.9), {}, "Caputo"),
        (nd.System({"x": "-x"}, order=nd.VariableOrder(0.5)), {}, "memory"),
        (nd.System({"x": "-sign(x)"}), {}, "sliding"),
        (nd.System({"x": "-x + sign(x)"}), {"history": 0}, "sliding"),
        (nd.Network(1, nd.Coupling(nd.Memristive([[2]], [[0.5]]), "tanh")), {"history": 0.1}, "sliding"),
        (nd.System({"x": "-x(t/2)"}), {}, "bounded"),
        (nd.System({"x": "-x"}), {"count": 2}, "only 1"),
        (nd.System({"x": "-x"}), {"count": 0}, "count"),
        (nd.System({"x": "-x"}), {"progress": "yes"}, "progress"),
        (nd.System({"x": "-x"}), {"transient": 100}, "transient"),
        (nd.System({"x": "-x"}), {"history": None}, "history"),
    ],
)
def test_errors_name_the_cause(model, options, message):
    with pytest.raises(nd.ModelError, match=message):
        nd.lyapunov(model, 100, **{"history": 1, **options})


def test_a_blow_up_is_an_error():
    with pytest.raises(nd.SolverError):
        compute_exponents({"x": "x**2"}, 10, 1)


@pytest.mark.parametrize("time_unit", [1, 1e-9])
def test_saltation_at_a_curved_guard_with_a_kink_in_any_time_unit(time_unit):
    """The guard is zero at x = 1, where the speed rises from 1 to 3. The derivative of abs adds a surface."""
    reset = nd.Impulses(every=2 * time_unit, to="0.1*(x - 4)")
    model = nd.System({"x": "(1 + 2*(x^3 + abs(x) > 2))/unit"}, {"unit": time_unit}, impulses=reset)
    exponents = nd.lyapunov(model, 200 * time_unit, 0.2).exponents
    assert exponents * time_unit == pytest.approx([np.log(0.3) / 2], abs=1e-2)


@pytest.mark.parametrize("size", [1, 4], ids=["scalars", "loop"])
def test_kink_in_the_second_impulse_of_an_instant(size):
    """The first impulse moves x from the fixed point 8/13 to -5/13, where the second has the slope -0.3."""
    impulses = [nd.Impulses(every=1, to="x - 1"), nd.Impulses(every=1, to="0.1*x + 0.4*abs(x) + 0.5")]
    network = nd.Network(np.zeros(size), nd.Coupling(np.zeros((size, size))), impulses=impulses)
    assert nd.lyapunov(network, 50, 0.3).exponents == pytest.approx([np.log(0.3)], abs=0.05)


def test_a_switch_together_with_a_kink_in_the_right_hand_side():
    """The state settles at x = 1/3, where the slope is -2 + 0.5."""
    assert compute_exponents({"x": "-2*x + 0.5*abs(x) + 0.5*sign(x + 1)"}, 50, -0.5) == pytest.approx([-1.5], abs=1e-3)
