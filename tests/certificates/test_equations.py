"""The criteria on Jacobians, boxes, columns, periodic weights and leakage, against exact rates and thresholds."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import lambertw

import neurodyn as nd
from neurodyn.certificates.criteria.registry import CRITERIA
from neurodyn.certificates.errors import InconclusiveError
from neurodyn.certificates.structure.caputo_delay import enclose_effective_decay, propose_sign_change
from neurodyn.certificates.verify import apply_criterion as check_witness
from neurodyn.expressions import parse_formula
from neurodyn.expressions.ranges.slopes import enclose_slopes

from .networks import make_memristive, make_neuron

STABLE, INF = "global-stability", math.inf


def apply_criterion(criterion, model, *arguments, **options):
    model = nd.System(model) if isinstance(model, dict) else model
    report = nd.certify(model, *arguments, criteria=criterion, **options)
    assert report.verify()
    return report[criterion]


def compute_decay_rate(decay, gain, delay):
    """Return the decay rate of x' = -decay x + gain x(t - delay)."""
    return decay - lambertw(gain * delay * math.exp(decay * delay)).real / delay


def make_leaky_neuron(delay, weight=0.0, kernel=None, **options):
    return nd.Network(0, [nd.Coupling([[-1]], delay=delay), nd.Coupling([[weight]], "tanh", 0, kernel)], **options)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x**3", (0, INF)),
        ("-x - 2*sign(x)*abs(x)**0.5", (-INF, -1)),
        ("cbrt(x) + floor(x)", (0, INF)),
        ("where(x > 1, x + 1, x)", (1, INF)),
        ("where(x > 1, x - 1, x)", (-INF, 1)),
        ("(x >= 0)*(x <= 0)", (-INF, INF)),
        ("sign(x) - 2*step(x - 1)", (-INF, INF)),
        ("y*sign(x)", (-INF, INF)),
        ("mod(x, 1)", (-INF, 1)),
    ],
)
def test_one_sided_slopes(formula, expected):
    assert enclose_slopes(parse_formula(formula), "x", {}) == pytest.approx(expected)


@pytest.mark.parametrize(
    "equation",
    [
        "-x + max(0.5*x(t - 1), -3) + sin(t)",
        "-x - x**3 - sign(x) + 0.5*tanh(x(t - 1))",
        "-x + 0.25*tanh(x(t - 1))*(1 + cos(t)) + 3",
        "-(2 + sin(x))*(x - 0.5*tanh(x(t - 1)) - 1)",
    ],
)
def test_the_jacobian_gives_the_rate_of_the_linear_comparison_equation(equation):
    assert apply_criterion("jacobian", {"x": equation}).rate == pytest.approx(compute_decay_rate(1, 0.5, 1))


@pytest.mark.parametrize(
    "equation",
    [
        "-x + 1.01*tanh(x(t - 1))*tanh(x(t - 2) + 9)",
        "-x + 0.01*sign(x)",
        "-x - 0.01*sign(x(t - 1))",
        "-x - 0.1*mod(x + 0.5, 1) + 0.05",
        "-sin(x)*(x - 1)",
        "-exp(x)",
        "-x + 0.1*x*x(t - 1)",
        "-x + 0.5*x(0)",
        "-x + 0.1*log(x)*0",
        "-x + 0.5*x(t - 1 - sin(x)) + 9*sin(t)",
        "-(1 + sin(x(t - 1)))*(x - 1)",
        "-x + distributed(1, 0.6*x, 2)",
        "-(0.1 + sin(t))*x + 0.1*x",
        "-1.6*x(t - 1)",
    ],
)
def test_an_equation_that_is_not_shown_stable_gets_no_certificate(equation):
    assert not nd.certify(nd.System({"x": equation}), effort=0).proves(STABLE)


def test_an_inertial_neuron_is_proved_up_to_its_fold():
    system = nd.System({"x": "v", "v": "-3*v - 2*x + gain*tanh(x(t - 5))"}, {"gain": 1.99})
    certificate = apply_criterion("jacobian", system)
    assert certificate.rate == pytest.approx(-nd.equilibria(system).roots[0, 0].real, rel=1e-4)
    assert not apply_criterion("jacobian", system.with_params(gain=2.01))
    assert not apply_criterion("jacobian", system.replace(order=[1, 0.5]))


def test_a_forced_cohen_grossberg_network_loses_nothing_to_its_amplification():
    system = nd.System({"x": "-(5 + 4*sin(x))*(x - gain*tanh(x(t - 1 - w*sin(t))) - cos(t))"}, {"gain": 0.99, "w": 0})
    assert apply_criterion("cohen-grossberg", system).rate == pytest.approx(compute_decay_rate(1, 0.99, 1))
    assert not apply_criterion("cohen-grossberg", system.with_params(w=0.5))
    assert apply_criterion("cohen-grossberg", system.with_params(w=0.5, gain=0.49))
    assert not apply_criterion("jacobian", system)


def test_a_delay_of_any_slope_costs_the_ratio_of_the_amplifications():
    system = nd.System({"x": "-(2 + sin(x))*(x - 0.3*tanh(x(t - 1 - sin(5*t))) - cos(t))"})
    certificate = apply_criterion("cohen-grossberg-rows", system)
    assert certificate.rate == pytest.approx(compute_decay_rate(1, 0.9, 2))
    assert certificate.constant == pytest.approx(3)
    assert not apply_criterion("cohen-grossberg-rows", {"x": "-(2 + sin(x))*(x - 0.1*x(t - 1 - sin(x)) - cos(t))"})


@pytest.mark.parametrize("delay", ["1 + 0.8*sin(t)", "8 - 0.4*cos(2*t)"])
def test_periodic_columns_stay_within_a_cell_width_below_the_floquet_rate(delay):
    system = nd.System({"x": f"-(1 + 1e-6*sin(x))*((1 + 0.5*cos(t))*x - 0.6*x(t - ({delay})))"})
    x = nd.simulate(system, 40 * np.pi, 1, times=np.pi * np.array([20, 40]), rtol=1e-8, atol=1e-30).x[:, 0]
    expected = np.log(x[0] / x[1]) / (20 * np.pi)
    assert expected - 2 * np.pi / 64 < apply_criterion("cohen-grossberg-periodic", system).rate < expected
    assert not apply_criterion("cohen-grossberg", system)


def test_a_delay_that_drifts_has_no_period():
    """At a delay of 3 pi/2 the gain reads the state near its maximum, and the solutions diverge."""
    equation = "-(1 + 1e-6*sin(x))*((1 + 3*sin(t))*x - 0.5*(1 + cos(t))*x(t - {}))"
    assert apply_criterion("cohen-grossberg-periodic", {"x": equation.format("2*pi")})
    assert not apply_criterion("cohen-grossberg-periodic", {"x": equation.format("2*pi - pi*tanh(t/99)/2")})


def test_the_cohen_grossberg_example_is_proved():
    assert apply_criterion("cohen-grossberg-periodic", nd.load_model("cohen-grossberg"), rate=0.05)


def test_an_invariant_box(tmp_path):
    """x' = -x + x(t - 1)^2 contracts on |x| < 1/2, and diverges from x > 1."""
    system = nd.System({"x": "-x + x(t - 1)**2"})
    report = nd.certify(system)
    assert not report.proves(STABLE)
    assert 0.4 < report["local-stability"].values["high"][0] < 0.5
    report = nd.certify(system, box={"x": (-0.1, 0.25)}, criteria="local-stability")
    report.save(tmp_path / "report.json")
    for copy in (nd.load_report(tmp_path / "report.json"), pickle.loads(pickle.dumps(report))):
        assert copy["local-stability"].rate == pytest.approx(compute_decay_rate(1, 0.5, 1))
        assert copy.verify()
    for box in ((-0.6, 0.6), (0.1, 0.2)):
        assert not apply_criterion("jacobian-invariant-box", system, box={"x": box})


def test_a_box_needs_the_model_to_be_defined_only_inside():
    system = nd.System({"x": "-log(x)"})
    assert apply_criterion("jacobian-invariant-box", system, box={"x": (0.5, 2)}).rate == pytest.approx(0.5)
    assert not apply_criterion("jacobian-invariant-box", system, box={"x": (-1, 2)})


@pytest.mark.parametrize(
    ("box", "cause"),
    [
        ({"x": (0, 1)}, "y has none"),
        ({"z": (0, 1)}, "no state 'z'"),
        ({"x": 1}, "must be a pair"),
        ([0, 1], "dictionary"),
    ],
)
def test_an_invalid_box(box, cause):
    with pytest.raises(nd.ModelError, match=cause):
        nd.certify(nd.System({"x": "-x", "y": "-y"}), box=box)


def test_an_input_that_saturates_the_neuron_gives_an_attracting_box():
    certificate = apply_criterion("jacobian-attracting-box", make_neuron(2, input=4))
    assert (
        certificate.values["attractor_low"]
        < nd.equilibria(make_neuron(2, input=4)).x[0]
        < certificate.values["attractor_high"]
    )
    assert certificate.envelope is None
    assert not apply_criterion("jacobian-attracting-box", make_neuron(2, input=0.5))  # it has three equilibria


def test_monotone_jumps_need_dominant_columns():
    def make_network(delayed_weight, f="sign"):
        return nd.Network(1, [nd.Coupling([[-1]], f), nd.Coupling([[delayed_weight]], f, 1)], "2*sin(t)")

    assert apply_criterion("monotone-columns", make_network(0.5)).rate == pytest.approx(math.log(2), rel=1e-3)
    assert not apply_criterion("monotone-columns", make_network(1.01))
    assert not apply_criterion("monotone-columns", make_network(0.5, "-sign(x)"))
    assert not apply_criterion("monotone-columns", make_network(0.5, "sign(x) - x"))


def test_diagonal_stability_allows_a_strong_rotation():
    def make_network(diagonal):
        return nd.Network(1, nd.Coupling([[diagonal, -5], [5, -1]], "sign"), [0.3, 1])

    assert apply_criterion("lmi-monotone", make_network(-0.1))
    assert not apply_criterion("monotone-columns", make_network(-0.1))
    assert not apply_criterion("lmi-monotone", make_network(0.1))


@pytest.mark.parametrize(
    ("decay", "mean", "amplitude"),
    [("0.5 + 2*sin(t)", 0.5, 4), ("3*(mod(t, 2) < 1) - 1", 0.5, 1.5), ("3*sin(sqrt(2)*t)**2 - 1", 0.5, 1.06)],
)
def test_a_periodic_decay_gives_its_mean_as_the_rate(decay, mean, amplitude):
    """The exact overshoot at the mean rate is exp(amplitude), the oscillation of the integral of the decay."""
    certificate = apply_criterion("periodic-weights", nd.Network(decay))
    assert 0.85 * mean < certificate.rate <= mean
    assert certificate.constant == pytest.approx(math.exp(amplitude), rel=0.1)


@pytest.mark.parametrize(
    "equation", ["-(1 + 3*sin(t) - 3*cos(sqrt(2)*t))*x", "-x - 3*x*sin(t) + 6*(cos(sqrt(2)*t)*x)/2"]
)
def test_incommensurate_sinusoids_give_their_mean_as_the_rate(equation):
    certificate = apply_criterion("sinusoidal-decay", {"x": equation})
    assert certificate.rate == pytest.approx(1)
    assert certificate.constant == pytest.approx(math.exp(2 * (3 + 3 / math.sqrt(2))))


@pytest.mark.parametrize(
    "term", ["3*sin(t)*x(t - 1)", "3*sin(t)*sin(t)*x", "3*sin(t)*abs(x)", "3*sin(1/(1 + t) + 1)*x"]
)
def test_only_a_sinusoid_times_the_state_averages_out(term):
    assert not apply_criterion("sinusoidal-decay", {"x": f"-(1 + 0.1*sin(t))*x + {term}"})


def test_a_delay_of_one_period_has_the_threshold_of_the_mean():
    system = nd.System({"x": "-(1 + 2*sin(2*pi*t))*x + gain*x(t - 1)"}, {"gain": 0.95})
    assert apply_criterion("periodic-weights", system)
    assert not apply_criterion("periodic-weights", system.with_params(gain=1.001))


def test_a_short_leakage_delay_costs_no_gain():
    assert apply_criterion("leakage-delay", make_leaky_neuron(0.36, 0.99, "exp(-s)"))
    assert not apply_criterion("leakage-delay", make_leaky_neuron(0.36, 1.01, "exp(-s)"))
    expected = 0.9 * compute_decay_rate(0, -1, 0.2)
    assert apply_criterion("leakage-delay", make_leaky_neuron(0.2)).rate == pytest.approx(expected, rel=1e-4)


def test_the_longest_leakage_delay():
    assert apply_criterion("leakage-delay", make_leaky_neuron(0.99 * (1 + 1 / math.e)))
    assert not apply_criterion("leakage-delay", make_leaky_neuron(1.01 * (1 + 1 / math.e)))


@pytest.mark.parametrize(
    ("order", "decay", "delay"), [(0.95, 0, 0.2), (0.8, 0, 0.3), (0.6, 0.5, 0.2), (0.9, -0.3, 0.25)]
)
def test_the_gain_of_a_caputo_leakage_bounds_the_variation_of_its_step_response(order, decay, delay):
    _, *sign_change = propose_sign_change(order, decay, 1.0, delay)
    gain = 1 / float(enclose_effective_decay(order, decay, 1.0, delay, *sign_change).a)
    network = nd.Network(decay, nd.Coupling([[-1]], delay=delay), 1, order)
    response = nd.simulate(network, 50, history=0, times=np.linspace(0, 50, 5001)).x[:, 0]
    variation = abs(np.diff([*response, 1 / (1 + decay)])).sum()
    assert variation <= gain < 2 * variation
    with pytest.raises(InconclusiveError, match="change sign"):
        enclose_effective_decay(order, decay, 1.0, delay, sign_change[0], 1.1 * sign_change[2], 1.2 * sign_change[2])


@pytest.mark.parametrize(
    ("order", "controller", "options", "is_convergent"),
    [
        (0.8, nd.AdaptiveControl(), {}, True),
        (0.8, nd.AdaptiveControl(sign=1), {"disturbance": "sin(t)"}, True),
        (0.8, nd.AdaptiveControl(), {"disturbance": "sin(t)"}, False),
        (0.8, nd.AdaptiveControl(sign_rate=0), {}, False),
        (0.4, nd.AdaptiveControl(), {}, False),
    ],
)
def test_gains_of_a_caputo_order_forget(order, controller, options, is_convergent):
    report = nd.certify(make_neuron(3, order=order), controller, **options)
    assert report.proves("synchronization") == is_convergent
    assert report["time-average-synchronization"].rate == order


def test_gains_of_order_one_synchronize_a_switched_caputo_network():
    assert nd.certify(make_memristive().replace(order=0.4), nd.AdaptiveControl(order=1)).proves("synchronization")


@pytest.mark.parametrize(
    ("criterion", "equation"),
    [
        ("jacobian", "-x + 0.5*x(t - 1)"),
        ("cohen-grossberg", "-(2 + sin(x))*(x - 0.5*x(t - 1))"),
        ("cohen-grossberg-rows", "-(2 + sin(x))*(x - 0.2*x(t - 1))"),
        ("cohen-grossberg-periodic", "-(2 + sin(x))*(x - 0.5*x(t - 1 - 0.5*sin(t)))"),
        ("monotone-columns", "-x - sign(x) + 0.5*sign(x(t - 1))"),
        ("leakage-delay", "-x(t - 0.2)"),
        ("periodic-weights", "-(1 + 2*sin(t))*x"),
        ("jacobian-attracting-box", "-x + 2*tanh(x(t - 1)) + 4"),
        ("jacobian-invariant-box", "-x + x**2"),
    ],
)
def test_a_witness_with_a_higher_rate_is_rejected(criterion, equation):
    report = nd.certify(nd.System({"x": equation}), criteria=criterion)
    witness = report[criterion].witness
    assert check_witness(CRITERIA[criterion], report.problem, witness)
    assert not check_witness(CRITERIA[criterion], report.problem, {**witness, "mu": 1.2 * witness["mu"]})
    assert not replace(report, certificates=(replace(report[criterion], witness={}),)).verify()


@pytest.mark.parametrize("criterion", ["jacobian", "leakage-delay", "periodic-weights", "sinusoidal-decay"])
@pytest.mark.parametrize("signal", ["x(t - 1 - sin({})**2)", "distributed(exp(-s), x(t - 1 - sin({})**2))"])
def test_the_drive_at_a_delay_that_depends_on_the_error_is_not_a_coefficient(criterion, signal):
    drive = nd.System({"v": "-(1 + 0.1*sin(t))*v - 0.1*v(t - 0.1) + 5*sin(3*t)"})
    for name, is_proved in (("x", True), ("y", False)):  # with y, the simulated error stays above 1
        controller = nd.FormulaControl(f"5*{signal.format(name)} - 5*{signal.format('x')}")
        assert apply_criterion(criterion, drive, controller).proved == is_proved


def test_a_derivative_in_a_gain_of_the_controller_is_not_a_constant():
    controller = nd.LinearControl(q="tanh(100*derivative(x1, t - 1))")
    net = nd.Network(2, nd.Coupling([[0.1]], "tanh"), input="sin(t)")
    assert apply_criterion("jacobian", net, controller).status == "skipped"
