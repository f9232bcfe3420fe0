"""A `System` and a `FormulaControl` are rewritten exactly, and interval weights cover each of their matrices."""

import pickle

import numpy as np
import pytest
import scipy.sparse

import neurodyn as nd
from neurodyn.certificates.structure.formulas import build_controls, build_right_hand_sides
from neurodyn.certificates.structure.problem import CertificationProblem
from neurodyn.expressions import Expr, evaluate_formula, fold_constants
from neurodyn.model.recognize import recognize_model

from .networks import make_memristive, make_neuron

STABLE, COMPONENTWISE = "global-stability", "comparison-componentwise"
LEAVES = ["u", "v", "u(t - 1)", "v(t - a)", "v(t)", "u(t/2)", "t", "a", "x", "2", "-0.5"]
NETWORK = nd.Network([1, 2], nd.Coupling([[1, -2], [0.5, 1]], "tanh", 1))


def draw_formula(rng, depth):
    if not depth:
        return str(rng.choice(LEAVES))
    a, b = (draw_formula(rng, rng.integers(depth)) for _ in range(2))
    forms = [f"({a} + {b})", f"({a} - {b})", f"{a}*{b}", f"-{a}*{a}*{b}", f"({a})/(2 + sin({b}))", f"tanh({a})"]
    forms += [
        f"where({a} > 0, 2, t)*{b}",
        f"(abs({a} + 1) - abs({a} - 1))",
        f"max({a}, {b})",
        f"sin(3*clip({a}, -pi/2, pi/2))",
    ]
    return str(rng.choice(forms if "distributed" in a else [*forms, f"distributed(exp(-s), {a}, 2)"]))


def evaluate_at_point(expr, t=1.3):
    """Give each state a fixed function of time, and replace each integral by a two-point quadrature rule."""

    def get_state(name, time):
        if name.startswith("e_"):
            return get_state(f"y_{name[2:]}", time) - get_state(name[2:], time)
        return np.sin(sum(map(ord, name)) + time)

    if expr.op == "distributed":
        return sum(
            evaluate_formula(expr.args[0], {"s": s}) * evaluate_at_point(expr.args[1], t - s) for s in (0.3, 1.1)
        )
    if expr.op in ("name", "delayed"):
        return t if expr.value == "t" else get_state(expr.value, evaluate_at_point(expr.args[0], t) if expr.args else t)
    arguments = tuple(Expr("number", (), evaluate_at_point(arg, t)) for arg in expr.args)
    return float(evaluate_formula(expr.with_args(arguments), {}))


def test_a_random_system_has_the_right_hand_side_of_its_network():
    rng, coupling_count = np.random.default_rng(0), 0
    for _ in range(100):
        system = nd.System(
            {state: f"{draw_formula(rng, 3)} - {draw_formula(rng, 3)}" for state in "uv"}, {"a": 0.7, "x": 3}
        )
        network = recognize_model(system)
        coupling_count += len(network.couplings)
        for expected, actual in zip(
            system.right_hand_sides, build_right_hand_sides(CertificationProblem(network)), strict=True
        ):
            assert evaluate_at_point(actual) == pytest.approx(
                evaluate_at_point(fold_constants(expected, system.params))
            ), system
    assert coupling_count > 100


@pytest.mark.parametrize(
    ("equation", "network"),
    [
        ("-x + 0.5*tanh(x(t - 1))", make_neuron()),
        ("(tanh(x(t - 1)) - 2*x)/2", make_neuron()),
        ("-x + (abs(x(t - 1) + 1) - abs(x(t - 1) - 1))/4", make_neuron(f="sat")),
        ("-x + distributed(exp(-s), 0.5*tanh(x))", make_neuron(delay=0, kernel="exp(-s)")),
        ("-x + where(abs(x) <= 1, 0.5, -0.3)*tanh(x)", make_neuron(delay=0)),
    ],
)
def test_a_system_has_the_rate_of_the_equal_network(equation, network):
    expected, actual = (
        nd.certify(model, criteria=COMPONENTWISE)[STABLE] for model in (network, nd.System({"x": equation}))
    )
    assert actual.rate == pytest.approx(expected.rate, rel=1e-6)


def test_verification_repeats_the_recognition(tmp_path):
    system = nd.System({"x": "-x - gain*tanh(x(t - 1))"}, {"gain": 2})
    nd.certify(system).save(tmp_path / "report.json")
    report = nd.load_report(tmp_path / "report.json")
    assert report.proves(STABLE)
    assert report.verify(system)
    assert not report.verify(system.with_params(gain=3))
    assert not report.verify(nd.System({"x": "-x - 2*tanh(x(t - 1)) + x*x(t - 2)"}))
    assert 1.1 < nd.max_delay(system, effort=0).certified < 2 * np.pi / 27**0.5


def test_a_system_of_multilevel_neurons_is_multistable():
    assert nd.certify(nd.System({"x": "-x - 3*sin(3*clip(x, -pi/2, pi/2))"}, order=0.9)).proves("multistability")


@pytest.mark.parametrize(
    ("formula", "kind"),
    [
        ("-5*e - 2*sign(e)", nd.LinearControl),
        ("-(3 + sin(t))*(y - x) - sign(y - x)", nd.LinearControl),
        ("-5*y + 5*x + 0.5*(tanh(y_x2) - tanh(x2))", nd.LinearControl),
        ("-5*e + 0.5*e_x1", nd.LinearControl),
        ("-5*e + 0.5*tanh(e_x2(t - 1))", nd.DelayedFeedback),
        ("-5*e + 0.5*tanh(e_x2)", nd.DelayedFeedback),
        ("-5*e + tanh(y) - 2*tanh(x)", nd.FormulaControl),
        ("-5*e + tanh(y(t - 1)) - tanh(x)", nd.FormulaControl),
        ("-5*e + 0.1", nd.FormulaControl),
        ("-5*e*cos(x)", nd.FormulaControl),
        ("-5*cos(x)*e - sign(e)*(1 + abs(e(t - 1))) - 2*sign(e)*abs(e)**0.5", nd.LinearControl),
        ("-5*e - sign(e) + e(t - 1)", nd.FormulaControl),
        ("-5*e - sign(e)*(1 + 3*abs(e)**(5/3) + abs(e(t - 1))**2) - 2*abs(e)**0.5*sign(e)", nd.FixedTimeControl),
        ("-sign(e)*(abs(e)**0.5 + abs(e)**0.7)", nd.LinearControl),
        ("-sign(e)*(abs(e)**0.5 + abs(e_x1)**1.5)", nd.LinearControl),
    ],
)
def test_a_control_formula_equals_its_controller(formula, kind):
    pair = nd.DriveResponse(NETWORK, nd.FormulaControl(formula))
    problem = CertificationProblem(recognize_model(pair))
    assert type(problem.drive_response.controller) is kind
    plain = build_right_hand_sides(CertificationProblem(NETWORK))
    for i, (control, rhs) in enumerate(zip(build_controls(problem), build_right_hand_sides(problem), strict=True)):
        on_drive = rhs - plain[i]
        on_response = on_drive.rewrite_nodes(
            lambda e: Expr(e.op, e.args, f"y_{e.value}") if e.value in NETWORK.names else e
        )
        assert evaluate_at_point(control + on_response - on_drive) == pytest.approx(evaluate_at_point(pair.control[i]))


@pytest.mark.parametrize(
    "formula", ["-9*e + 0.1", "-9*e + 0.1*tanh(x)", "-9*y", "-9*e + 20*e*cos(x)", "-9*e + sign(e)"]
)
def test_a_control_that_does_not_synchronize_is_not_certified(formula):
    assert not nd.certify(NETWORK, nd.FormulaControl(formula)).proves("synchronization")


def test_a_sign_gain_that_grows_with_the_error_covers_the_switching():
    controller = nd.FormulaControl("-30*e - sign(e)*(60 + 2*abs(e(t - 1)))")
    assert nd.certify(make_memristive(), controller, criteria=COMPONENTWISE).proves("synchronization")


def test_a_fixed_time_formula_has_the_settling_time_of_its_integral():
    """The integral of 1/(2 V^0.5 + 8 V^1.5) is pi/4."""
    control = nd.FormulaControl("-sign(e)*(8*abs(e)**1.5 + 2*abs(e)**0.5)")
    assert nd.certify(nd.Network(0), control)["synchronization"].settling_time == pytest.approx(np.pi / 4)


@pytest.mark.parametrize(("noise", "is_proved"), [("0.5*x", True), ("3.1*x", False)])
def test_an_amplification_is_a_coefficient_of_each_term(noise, is_proved):
    """The linearization at the origin grows in mean square if the noise gain squared exceeds 8."""
    system = nd.System({"x": "-(2 + 0.5*sin(x))*(2*x - 0.5*tanh(x(t - 1)))"}, noise=noise)
    assert nd.certify(system).proves("mean-square-stability") == is_proved


def test_adaptive_gains_are_recognized():
    formula = nd.FormulaControl("-(1 + 2*k)*e - g*sign(e)", {"k": "3*e**2", "g": "abs(y - x)/2"}, {"k": 0.5})
    controller = recognize_model(nd.DriveResponse(NETWORK, formula)).controller
    values = {key: np.array(getattr(controller, key)).tolist() for key in ("gain", "gain_rate", "sign", "sign_rate")}
    assert values == {"gain": [-2, -2], "gain_rate": [6, 6], "sign": [0, 0], "sign_rate": [0.5, 0.5]}
    assert nd.certify(NETWORK, formula).proves("synchronization")


@pytest.mark.parametrize(
    ("formula", "gains"),
    [
        ("k*e", {"k": "e**2"}),
        ("-k*e", {"k": "e**2 - k"}),
        ("-k*e", {"k": "e_x1**2"}),
        ("-k*k*e", {"k": "e**2"}),
        ("-k_x1*e", {"k": "e**2"}),
        ("-k(t - 1)*e", {"k": "e**2"}),
        ("-k*cos(t)*e", {"k": "e**2"}),
    ],
)
def test_other_adaptation_laws_get_no_certificate(formula, gains):
    assert not any(nd.certify(NETWORK, nd.FormulaControl(formula, gains)))


def make_interval_network(low, high, **options):
    return nd.Network(1, nd.Coupling(nd.Uncertain(low, high), "tanh", 1), **options)


def test_interval_weights_have_the_rate_of_their_worst_matrix(tmp_path):
    network = make_interval_network([[-0.5]], [["gain"]], input="sin(t)", params={"gain": 0.2})
    report = nd.certify(network)
    assert report[COMPONENTWISE].rate == pytest.approx(nd.certify(make_neuron(), criteria=COMPONENTWISE)[STABLE].rate)
    assert report[COMPONENTWISE].reference == "solution"
    assert not any(c.proved for c in nd.certify(network.with_params(gain=1.01)))
    nd.save_model(network, tmp_path / "model.toml")
    report.save(tmp_path / "report.json")
    for copy in (nd.load_model(tmp_path / "model.toml"), pickle.loads(pickle.dumps(network))):
        assert nd.load_report(tmp_path / "report.json").verify(copy)


@pytest.mark.parametrize("convert", [np.array, scipy.sparse.csr_array])
def test_selected_weights_lie_between_the_bounds(convert):
    low, high = np.array([[-1.0, 0], [2, 0]]), np.array([[1.0, 0], [2, 3]])
    network = make_interval_network(convert(low), convert(high))
    midpoint, first, repeated, second = (
        np.array(network.select_weights(seed).couplings[0].weights) for seed in (None, 1, 1, 2)
    )
    assert np.array_equal(midpoint, (low + high) / 2)
    assert np.array_equal(first, repeated)
    assert not np.array_equal(first, second)
    assert ((low <= first) & (first <= high)).all()


@pytest.mark.parametrize(
    "call",
    [
        lambda net: nd.simulate(net, 1, history=1),
        lambda net: nd.ensemble(net, 1, history=1),
        lambda net: nd.synchronize(net, None, 1, drive=0, response=1),
        lambda net: nd.lyapunov(net, 10, history=1),
        nd.equilibria,
    ],
)
def test_a_run_rejects_interval_weights(call):
    with pytest.raises(nd.ModelError, match="select_weights"):
        call(make_interval_network([[0]], [[1]]))


@pytest.mark.parametrize(
    ("low", "high", "cause"),
    [
        ([[2]], [[1]], r"low\[0\]\[0\] exceeds"),
        ([["t"]], [[1]], "must be constant"),
        ([[0]], [[1, 2]], "high has shape"),
    ],
)
def test_invalid_interval_weights(low, high, cause):
    with pytest.raises(nd.ModelError, match=cause):
        make_interval_network(low, high)
