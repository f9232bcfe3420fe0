"""Wrapped and fixed-time control, neutral terms, noise and modes, against closed forms."""

import json
import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.linalg import expm
from scipy.optimize import brentq

import neurodyn as nd
from neurodyn.cli import main

SYNCHRONIZATION, PRACTICAL, MEAN_SQUARE = "synchronization", "practical-synchronization", "mean-square-stability"
INTEGRATOR, UNSTABLE, CHAOTIC = nd.Network(0), nd.Network(-1), nd.load_model("two-neuron-chaos")
CHAIN = nd.MarkovChain([[-2, 2], [1, -1]], values=[0.5, -1])
THRESHOLD = "abs(e - e_held) >= 0.2*abs(e) + 0.05*exp(-t/2)"


def make_switching_network(unit=1.0, **options):
    a, b = unit * np.array([[2, -0.1], [-5, 3]]), unit * np.array([[-1.5, -0.1], [-0.2, -2.5]])
    couplings = [
        nd.Coupling(nd.Memristive(a, 0.9 * a), "tanh"),
        nd.Coupling(nd.Switched([b, -b / 2], by="r"), "tanh", delay=1 / unit),
    ]
    chain = nd.MarkovChain(unit * np.array([[-2, 2], [1, -1]]))
    return nd.Network(nd.Switched([unit, 1.5 * unit], by="r"), couplings, params={"r": chain}, **options)


def certify_control(net, controller, criterion="halanay", **options):
    return nd.certify(net, controller, criteria=criterion, **options)[criterion]


def test_the_longest_period_of_an_integrator_is_two_over_the_gain():
    controller = nd.design_controller(INTEGRATOR, 1e-6, sampled=nd.LinearControl(-4))
    assert 0.4999 < np.array(controller.period) < 0.5
    assert not nd.certify(INTEGRATOR, nd.Sampled(nd.LinearControl(-4), 0.5)).proves(PRACTICAL)


@pytest.mark.parametrize("decay", [-1, 0, 2])
@pytest.mark.parametrize("period", [0.01, 0.2, 0.4])
@pytest.mark.parametrize("criterion", ["sampled-data", "halanay"])
def test_a_sampled_rate_is_at_most_the_exact_one(decay, period, criterion):
    multiplier = (expm(period * np.array([[-decay, -3], [0, 0]])) @ [1, 1])[0]
    certificate = certify_control(nd.Network(decay), nd.Sampled(nd.LinearControl(-3), period), criterion)
    assert certificate.proved or (criterion == "halanay" and period > 0.1)
    assert not certificate or certificate.rate <= -math.log(abs(multiplier)) / period


def test_designed_gains_allow_a_longer_period_than_others():
    best = nd.design_controller(CHAOTIC, 0.1, sampled=True)
    assert best.certificate.rate == 0.1
    for factor in (1.03, 1.3):
        other = nd.LinearControl(factor * np.array(best.controller.p))
        assert np.array(nd.design_controller(CHAOTIC, 0.1, sampled=other).period) < np.array(best.period)


def test_a_quantizer_costs_its_sector():
    assert certify_control(UNSTABLE, nd.Quantized(nd.LinearControl(-3), 0.5)).rate == pytest.approx(1, rel=1e-3)
    report = nd.certify(UNSTABLE, nd.Quantized(nd.LinearControl(-3), step=0.2))
    assert not report.proves(SYNCHRONIZATION)
    assert 0.05 <= report[PRACTICAL].values["ultimate_bound"] < 0.0501


@pytest.mark.parametrize("criterion", ["intermittent", "halanay"])
def test_an_intermittent_rate_is_the_mean_decay(criterion):
    assert 0.95 < certify_control(UNSTABLE, nd.Intermittent(nd.LinearControl(-4), 1, 0.5), criterion).rate <= 1
    assert not certify_control(UNSTABLE, nd.Intermittent(nd.LinearControl(-4), 1, 0.25), criterion)


def test_an_intermittent_proof_allows_a_varying_delay_at_any_start():
    net = nd.Network(-1, nd.Coupling([[0.3]], delay="0.5 + 0.5*sin(2*pi*t)"))
    controller = nd.Intermittent(nd.LinearControl(-4), 1, 0.6)
    envelope = certify_control(net, controller, "intermittent").envelope
    for t0 in (0, 0.25, 0.5, 0.75):
        run = nd.synchronize(net, controller, t0 + 20, drive=0, response=1, t0=t0)
        assert (abs(run.error) <= envelope(run.t - t0)).all()


def test_an_interruption_is_not_aligned_with_a_periodic_coefficient():
    """A run that starts at t = 0.5 is controlled only while the gain is zero."""
    controller = nd.Intermittent(nd.LinearControl("-9*(mod(t, 1) < 0.5)"), 1, 0.5)
    assert not nd.certify(UNSTABLE, controller).proves(PRACTICAL)


@pytest.mark.parametrize(
    ("when", "ratio"),
    [
        ("abs(e - e_held) >= 0.25*abs(e)", 0.25),
        ("0.25*abs(e) < abs(e_held - e)", 0.25),
        ("norm(e - e_held) > 0.2*norm(e_held)", 0.25),
        ("sum(16*(e - e_held)^2 - e^2) >= 0", 0.25),
        ("abs(u - u_held) >= 0.5*abs(u)", 0.5),
    ],
)
def test_a_relative_trigger_costs_its_ratio(when, ratio):
    certificate = certify_control(UNSTABLE, nd.EventTriggered(nd.LinearControl(-4), when))
    assert certificate.rate == pytest.approx(3 - 4 * ratio, rel=1e-3)
    exact_interval = brentq(lambda t: 4 - 3 * math.exp(t) - 1 / (1 + ratio), 0, 1)
    assert 0.2 * exact_interval < certificate.values["min_interval"] <= exact_interval


@pytest.mark.parametrize(
    ("controller", "reason"),
    [
        (nd.EventTriggered(nd.LinearControl(-20), "abs(e - e_held) >= 0.1*abs(e)"), "may accumulate"),
        (nd.EventTriggered(nd.LinearControl(-20), "norm(e - e_held) >= 0.1*norm(e)"), "may accumulate"),
        (nd.EventTriggered(nd.LinearControl(-20), "abs(e - e_held) <= 0.1*exp(-t)"), "to fire as"),
        (nd.EventTriggered(nd.LinearControl(-20), "abs(e - e_held) >= 0.1*exp(t)"), "bounded"),
        (nd.EventTriggered(nd.LinearControl(-20), "abs(e - e_held) >= 0.1"), "decay exponentially"),
        (nd.EventTriggered(nd.LinearControl(-20), f"{THRESHOLD} and t < 1"), "needs a trigger that compares"),
        (nd.EventTriggered(nd.LinearControl(-20), "norm(e - e_held) > 0.1*abs(e) + exp(-t)"), "needs a trigger"),
        (nd.EventTriggered(nd.LinearControl([[-20, 1], [0, -20]]), THRESHOLD), "other errors"),
        (nd.EventTriggered(nd.Sampled(nd.LinearControl(-20), 0.001), THRESHOLD), "around a sampled"),
        (nd.Sampled(nd.LinearControl(-20, sign=1), 0.001), "chatters"),
        (nd.Sampled(nd.FixedTimeControl(-20, 9), 0.001), "fixed-time"),
        (nd.Sampled(nd.AdaptiveControl(), 0.001), "adaptive"),
        (nd.Sampled(nd.Intermittent(nd.LinearControl(-20), 0.01, 0.005), 0.01), "below the width"),
        (nd.Quantized(nd.Observer([20, 20], "x1"), 0.9), "Observer"),
        (nd.Quantized(nd.FormulaControl("-20*e + 2*derivative(e, t - 1)"), 0.9), "derivative"),
    ],
)
def test_controllers_outside_the_theorem_get_no_proof(controller, reason):
    report = nd.certify(CHAOTIC, controller)
    assert not report.proves(SYNCHRONIZATION)
    assert reason in report["halanay"].statement


def test_the_interval_between_updates_follows_the_threshold():
    """The first update of e' = -e_held from e = 5 comes at t = 0.1/5."""
    report = nd.certify(INTEGRATOR, nd.EventTriggered(nd.LinearControl(-1), "abs(e - e_held) >= 0.1"))
    assert 0.1 <= report[PRACTICAL].values["ultimate_bound"] < 0.1002
    assert 0.018 < report.bound_update_interval(5) <= 0.02
    decaying = nd.certify(CHAOTIC, nd.EventTriggered(nd.LinearControl(-12), THRESHOLD))
    assert decaying.bound_update_interval(1) == 0 < decaying.bound_update_interval(1, t_end=5)


@pytest.mark.parametrize(("decay", "sign"), [(0, 0), (2, 0), (-1, 0), (0, 1.5)])
def test_the_settling_time_is_the_integral(decay, sign):
    certificate = nd.certify(nd.Network(decay), nd.FixedTimeControl(0, sign, (2, 3), (0.25, 2)))[SYNCHRONIZATION]
    exact = quad(lambda v: 1 / (sign + decay * v + 2 * v**0.25 + 3 * v**2), 0, np.inf)[0]
    assert certificate.decay == "fixed-time"
    assert exact * (1 - 1e-8) <= certificate.settling_time < 1.005 * exact


@pytest.mark.parametrize(
    "net",
    [nd.Network(1, order=0.9), nd.Network(1, nd.Coupling([[0.1]], delay=1)), nd.Network(-2.1)],
    ids=["Caputo order", "unbounded delayed term", "second equilibrium"],
)
def test_no_settling_time_is_claimed_where_none_exists(net):
    assert all(c.settling_time is None for c in nd.certify(net, nd.FixedTimeControl(sign=0.01)))


def test_a_negative_power_gain_gets_no_proof():
    assert not nd.certify(nd.Network(5), nd.FixedTimeControl(gains=(1, -1))).proves(SYNCHRONIZATION)


@pytest.mark.parametrize("time", [1e-6, 0.5, 1e6])
def test_fixed_time_design_meets_the_time(time):
    controller = nd.design_controller(CHAOTIC, settling_time=time)
    assert 0.999 * time < controller.certificate.settling_time <= time
    assert np.array(controller.gains[0]) == pytest.approx(math.pi / time)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settling_time": 0}, "settling_time"),
        ({"settling_time": 1, "sampled": True}, "exclude each other"),
        ({"sampled": 0.1}, "wraps a controller"),
        ({"sampled": nd.LinearControl(-1)}, "at any sampling period"),
        ({"sampled": True, "disturbance": 1}, "cannot compensate"),
    ],
)
def test_impossible_designs_are_rejected(options, message):
    with pytest.raises(nd.ModelError, match=message):
        nd.design_controller(CHAOTIC, **options)


def test_a_neutral_rate_solves_the_comparison_equation():
    """With g = 0.3 exp(mu), the rows are 2 - mu = g r and r = 2 + g r."""
    rate = brentq(lambda mu: 2 - mu - 2 / (math.exp(-mu) / 0.3 - 1), 0, 1)
    network = nd.Network(2, nd.Coupling([[0.3]], delay=1, derivative=True))
    for model in (network, nd.System({"x": "-2*x + 0.3*derivative(x, t - 1)"})):
        certificate = nd.certify(model)["global-stability"]
        assert 0.999 * rate < certificate.rate <= rate
    with pytest.raises(nd.ModelError, match="initial_slope"):
        certificate.envelope(1, 1)
    assert certificate.envelope(0, 0, initial_slope=10) > 0
    assert not nd.certify(nd.System({"x": "-9*x + 1.01*derivative(x, t - 1)"})).proves("global-stability")


@pytest.mark.parametrize(
    ("model", "rate"),
    [
        (nd.System({"x": "-x"}, noise="0.5*x"), 0.875),
        (nd.System({"x": "-x"}, noise=nd.Wiener("0.5*x", calculus="stratonovich")), 0.75),
        (nd.System({"x": "-x"}, noise=[nd.Wiener("0.6*x"), nd.Wiener("0.8*x")]), 0.5),
        (nd.System({"x": "r*x"}, params={"r": CHAIN}), 1 - 3**0.5 / 2),
        (nd.System({"x": "r*x"}, params={"r": CHAIN}, noise="0.2*x"), 0.98 - 3**0.5 / 2),
        (nd.DriveResponse(INTEGRATOR, nd.LinearControl(-1), noise="0.5*(y_x1 - x1)"), 0.875),
    ],
)
def test_scalar_mean_square_rates_are_exact(model, rate):
    report = nd.certify(model)
    assert 0.999 * rate < report[MEAN_SQUARE].rate <= rate
    assert not report.proves("global-stability")


@pytest.mark.parametrize(
    "model",
    [
        nd.System({"x": "-x"}, noise="1.42*x"),
        nd.System({"x": "-x"}, noise="1.42*x(t - 1)"),
        nd.System({"x": "-x"}, noise="0.1*x^2"),
        nd.System({"x": "-x"}, noise="0.1*x", order=0.9),
        nd.System({"x": "(r + 0.14)*x"}, params={"r": CHAIN}),
        nd.System({"x": "r*x"}, params={"r": nd.MarkovChain([[0, 0], [1, -1]], values=[0.01, -9], initial=1)}),
        nd.System({"x": "(r - r(t - 1) - 0.01)*x"}, params={"r": CHAIN}),
    ],
)
def test_unstable_or_uncovered_random_models_get_no_proof(model):
    assert not any(nd.certify(model))


def test_independent_noise_leaves_the_stationary_deviation():
    """The error obeys de = -2 e dt + 0.3 (dW1 - dW2), so its variance tends to 2 * 0.09/4."""
    report = nd.certify(nd.Network(0, noise=nd.Wiener(0.3, common=False)), nd.LinearControl(-2))
    assert not report.proves(SYNCHRONIZATION)
    assert 0.045**0.5 <= report[PRACTICAL].values["ultimate_bound"] < 1.002 * 0.045**0.5


def test_design_covers_noise_and_modes():
    controller = nd.design_controller(nd.System({"x": "r*x"}, params={"r": CHAIN}, noise="2*x"), rate=1)
    assert np.array(controller.p) == pytest.approx([-3.5], rel=1e-5)
    assert controller.certificate.envelope.is_mean_square


def test_no_result_depends_on_the_unit_of_time():
    def certify_in_unit(unit):
        net = make_switching_network(unit, noise=[f"{0.3 * unit**0.5}*x1", 0])
        when = f"abs(e - e_held) >= 0.2*abs(e) + 0.05*exp(-{unit}*t)"
        trigger = nd.EventTriggered(nd.LinearControl(-14 * unit, sign=2 * unit), when, period=0.002 / unit)
        practical = certify_control(net, trigger, "halanay-practical")
        sampled = nd.design_controller(net.select_modes(r=0).replace(noise=None), unit / 9, sampled=True, target=0)
        return practical.rate / unit, practical.values["ultimate_bound"], np.array(sampled.period) * unit

    assert certify_in_unit(1e-7) == pytest.approx(certify_in_unit(1e7), rel=1e-2)


@pytest.mark.parametrize(
    ("net", "controller", "criterion", "key"),
    [
        (
            make_switching_network(noise=["0.3*x1", "0.2*x2(t - 1)"]),
            nd.EventTriggered(nd.LinearControl(-12, sign=2), THRESHOLD),
            "halanay-mean-square",
            "floor",
        ),
        (make_switching_network(), nd.Sampled(nd.LinearControl(-12), 0.005), "halanay-practical", "offsets"),
        (nd.System({"x": "r*x"}, params={"r": CHAIN}), None, "halanay-mean-square", "speeds"),
        (CHAOTIC, nd.Sampled(nd.LinearControl(-8), 0.1), "sampled-data", "mu"),
        (CHAOTIC, nd.Intermittent(nd.LinearControl(-8), 1, 0.8), "intermittent", "mu"),
        (CHAOTIC, nd.FixedTimeControl(-7, 6), "fixed-time", "weights"),
    ],
)
def test_a_saved_proof_loads_and_an_edited_one_does_not(tmp_path, net, controller, criterion, key):
    report, path = nd.certify(net, controller, criteria=criterion), tmp_path / "report.json"
    report.save(path)
    assert nd.load_report(path)[criterion].statement == report[criterion].statement
    assert report[criterion].proved and report.verify(net)
    content = json.loads(path.read_text())
    witness = content["certificates"][0]["witness"]
    witness[key] = (np.array(witness[key]) * ([0.5, 1] if key == "weights" else 0.5)).tolist()
    path.write_text(json.dumps(content))
    with pytest.raises(nd.ModelError, match="does not hold"):
        nd.load_report(path)


@pytest.mark.parametrize(("gain", "status"), [(1.4, 0), (1.42, 1)])
def test_the_command_reads_the_noise_of_the_response(tmp_path, gain, status):
    path = tmp_path / "model.toml"
    path.write_text(
        f'format = 1\nsystem.equations.z = "-z"\n[synchronize]\ndrive = 0\nresponse = 1\nnoise = "{gain}*e_z"\n'
    )
    assert main(["certify", str(path), "--require", SYNCHRONIZATION]) == status


def test_off_diagonal_gains_count():
    for kind in (nd.LinearControl, nd.FixedTimeControl):
        assert nd.certify(nd.Network([0, 0]), kind([[-20, 19], [19, -20]], sign=1)).proves(SYNCHRONIZATION)
    controller = nd.LinearControl([[-20, 21], [21, -20]], sign=1)
    assert not any(nd.certify(nd.Network([0, 0]), controller))


def test_the_interval_between_updates_includes_an_outer_sampling():
    trigger = nd.EventTriggered(nd.LinearControl(-1), "abs(e - e_held) >= 0.1")
    assert nd.certify(INTEGRATOR, nd.Sampled(trigger, 0.001)).bound_update_interval(1) == 0.001


@pytest.mark.parametrize(
    ("net", "controller", "expected"),
    [
        (nd.Network(1, noise=0.1), None, "under the same noise"),
        (nd.Network(1, input="r", params={"r": CHAIN}), None, "under the same modes"),
        (nd.Network(1, input="r", params={"r": CHAIN}, noise=0.1), None, "under the same noise and modes"),
        (nd.Network(1, noise=nd.Wiener(0.1, common=False)), nd.LinearControl(-1), ""),
    ],
)
def test_a_mean_square_statement_names_what_two_solutions_share(net, controller, expected):
    statement = certify_control(net, controller, PRACTICAL if controller else MEAN_SQUARE).statement
    assert "mean square" in statement
    assert "".join(part for part in statement.split(", ") if part.startswith("under")) == expected


@pytest.mark.parametrize("period", [None, 1e-4])
@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_gains_that_dominate_each_row_give_no_overshoot(unit, period):
    """Equal weights satisfy both rows at the threshold's rate, although the Perron vector has the ratio 10."""
    net = nd.Network(0, nd.Coupling(unit * np.array([[0, 0.01], [1, 0]]), "tanh"))
    when = f"abs(e - e_held) >= 0.1*abs(e) + 0.01*exp(-{unit}*t)"
    certificate = certify_control(net, nd.EventTriggered(nd.LinearControl(-9 * unit), when, period and period / unit))
    assert certificate.rate == pytest.approx(unit) and certificate.constant == pytest.approx(1, abs=0.01)
