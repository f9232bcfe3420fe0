"""Recorded signals as inputs, delays and histories, against exact integrals of SciPy's piecewise polynomials."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline, PPoly, make_interp_spline

import neurodyn as nd

RNG = np.random.default_rng(0)
TIMES = np.concatenate([[-3], np.sort(RNG.uniform(-3, 6, 60)), [6]])
VALUES = RNG.normal(size=len(TIMES))
LINEAR = nd.Signal(TIMES, VALUES)
REFERENCES = {
    "previous": PPoly(VALUES[None, :-1], TIMES),
    "linear": make_interp_spline(TIMES, VALUES, k=1),
    "cubic": CubicSpline(TIMES, VALUES),
}


@pytest.mark.parametrize("interpolation", REFERENCES)
def test_integral_of_a_signal_at_any_time_argument(interpolation):
    signal, integrate = nd.Signal(TIMES, VALUES, interpolation), REFERENCES[interpolation].integrate
    model = nd.System({"x": "u", "y": "u(t - tau)"}, {"u": signal, "tau": 1.3})
    solution = nd.simulate(model, 6, 0, t0=-1.7)
    np.testing.assert_allclose(solution.x[-1], [integrate(-1.7, 6), integrate(-3, 4.7)], rtol=1e-11)
    lanes = nd.ensemble(model, 6, np.arange(9), t0=-1.7).final
    np.testing.assert_allclose(lanes - np.arange(9)[:, None], [solution.x[-1]] * 9, rtol=1e-10)
    delays = nd.sweep(model, 6, {"tau": [0.5, 2]}, 0).final[:, 1]
    np.testing.assert_allclose(delays, [integrate(-0.5, 5.5), integrate(-2, 4)], rtol=1e-11)
    warped = nd.simulate(nd.System({"x": "3*cos(t)*u(3*sin(t))"}, {"u": signal}), 4, 0, rtol=1e-9)
    assert warped.x[-1, 0] == pytest.approx(integrate(0, 3 * np.sin(4)), rel=1e-7)


def test_narrow_pulse_is_found_and_flat_samples_cost_nothing():
    times, values = np.linspace(0, 100, 100_001), np.zeros(100_001)
    values[77_777] = 1000
    solution = nd.simulate(nd.Network(0, input=nd.Signal(times, values + 0.1 * times)), 100, 0)
    assert solution.x[-1, 0] == pytest.approx(501, rel=1e-10)
    assert solution.stats["steps"] < 50


def test_periodic_signal_repeats_at_all_times():
    signal = nd.Signal([1, 1.1, 1.3], [0, 3, 0], periodic=True)
    model = nd.System({"x": "u", "y": "u(2*t)"}, {"u": signal})
    np.testing.assert_allclose(nd.simulate(model, 20, 0, t0=-10).x[-1], 45, rtol=1e-9)


def test_vector_signal_is_the_input_of_each_state():
    signal, expected = nd.Signal(TIMES, np.outer(VALUES, [1, -2])), REFERENCES["linear"].integrate(0, 6)
    np.testing.assert_allclose(nd.simulate(nd.Network(0, input=signal), 6, 0).x[-1], [expected, -2 * expected])
    net = nd.Network(0, input=nd.Signal(TIMES, (1 - 2j) * VALUES), algebra="complex")
    np.testing.assert_allclose(nd.simulate(net, 6, 0).x[-1, 0], [expected, -2 * expected])
    run = nd.synchronize(nd.Network([0, 0]), None, 6, drive=0, response=0, disturbance=signal)
    np.testing.assert_allclose(run.error[-1], [expected, -2 * expected])


@pytest.mark.parametrize("interpolation", REFERENCES)
def test_signal_is_a_history(interpolation):
    signal, reference = nd.Signal(TIMES, VALUES, interpolation), REFERENCES[interpolation]
    model = nd.System({"x": "x(t - 3)"}, {"u": signal})
    for history in (signal, "u", {"x": signal}):
        assert nd.simulate(model, 3, history, rtol=1e-11).x[-1, 0] == pytest.approx(
            reference(0) + reference.integrate(-3, 0), 1e-9
        )


def test_signal_is_a_delay():
    delay = nd.Signal(TIMES, np.abs(VALUES))
    net = nd.Network(0, nd.Coupling([[0, 0], [1, 0]], delay=delay), input=[1, 0])
    expected = 18 - make_interp_spline(TIMES, np.abs(VALUES), k=1).integrate(0, 6)
    assert nd.simulate(net, 6, ["t", 0]).x[-1, 1] == pytest.approx(expected, rel=1e-9)


def test_signal_under_a_kernel():
    model = nd.System({"x": "distributed(1, u, 2)"}, {"u": LINEAR})
    second = REFERENCES["linear"].antiderivative(2)
    expected = second(6) - second(4) - second(0) + second(-2)
    assert nd.simulate(model, 6, 0, rtol=1e-9).x[-1, 0] == pytest.approx(expected, rel=1e-8)


def test_state_slides_along_a_signal():
    signal = nd.Signal([0, 1, 2, 3], [0, 0.5, 0, 3])
    solution = nd.simulate(nd.System({"x": "-sign(x - u)"}, {"u": signal}), 3, 0.3, times=[0.5, 1.5, 3])
    np.testing.assert_allclose(solution["x"], [0.25, 0.25, 1], rtol=1e-6)


def test_events_read_the_sample_at_their_own_time():
    signal = nd.Signal([0, 0.3, 1, 2], [5, 7, 0, 9], "previous")
    events = nd.Event("u > 1", set={"y": "u"})
    model = nd.System({"x": 0, "y": 0}, {"u": signal}, 1, nd.Impulses([0.1 * 3], add={"x": "u"}), events)
    solution = nd.simulate(model, 2, 0)
    assert solution.x[-1].tolist() == [7, 9]
    assert solution.event_times[0].tolist() == [2]


def test_discrete_time_reads_samples_on_the_grid():
    signal = nd.Signal(np.arange(11) / 10, np.arange(11), "previous")
    model = nd.System({"x": "u"}, {"u": signal}, nd.VariableOrder(1, h=0.1))
    np.testing.assert_allclose(nd.simulate(model, 1, 0)["x"], np.cumsum(np.arange(11)) / 10)


@pytest.mark.parametrize(
    ("formula", "t_end", "history", "message"),
    [
        ("u", 6.5, 0, "'u' is needed at t = 6.5, but its samples cover only the times from -3 to 6"),
        ("u(t - 4)", 1, 0, "'u' is needed at t = -4"),
        ("u(7*sin(t))", 3, 0, "'u' is needed at t = 6.99"),
        ("u(50*exp(-((t - 3.00052)/1e-5)^2))", 10, 0, "'u' is needed at t = "),
        ("u(7*sin(2000*pi*t))", 10, 0, "'u' is needed at t = "),
        ("u(t - 2 - 2*abs(u))", 5, 0, "'u' is needed at t = -"),
        ("x(t - 4)", 1, "u", "'u' is needed at t = -4"),
        ("distributed(exp(-s), u)", 1, 0, "'u' is needed at t = -"),
        ("u(t - x)", 1, 0, "'u' is read at a time that depends on the state"),
    ],
)
def test_time_outside_the_range_is_an_error(formula, t_end, history, message):
    with pytest.raises(nd.ModelError, match=message):
        nd.simulate(nd.System({"x": formula}, {"u": LINEAR}), t_end, history)


def test_pulse_before_t0_reaches_a_kernel():
    times, values = np.linspace(-5, 1, 600_001), np.zeros(600_001)
    values[123_457] = 1e5
    signal = nd.Signal(times, values)
    in_integrand = nd.simulate(nd.System({"x": 0, "y": "distributed(1, u, 5)"}, {"u": signal}), 1, 0)
    in_history = nd.simulate(nd.System({"x": 0, "y": "distributed(1, x, 5)"}), 1, [signal, 0])
    np.testing.assert_allclose([in_integrand["y"][-1], in_history["y"][-1]], 1, rtol=1e-6)


def test_every_sample_of_a_long_history_is_resolved():
    times = np.linspace(-5, 0, 110_001)
    signal = nd.Signal(times, np.random.default_rng(1).normal(size=len(times)))
    solution = nd.simulate(nd.System({"x": "x(t - 5)"}), 5, signal, start=0, times=[5])
    assert solution.x[-1, 0] == pytest.approx(np.trapezoid(signal.values, times), rel=1e-6)


def test_every_sample_of_a_long_history_is_resolved_under_two_delays():
    times = np.linspace(-2, 0, 60_001)
    signal = nd.Signal(times, np.random.default_rng(1).normal(size=len(times)), "previous")
    integral = PPoly(signal.values[None, :-1], times).antiderivative()
    solution = nd.simulate(nd.System({"x": "x(t - 2) + x(t - sqrt(2))"}), 1, signal, start=0, times=[1])
    assert solution.x.item() == pytest.approx(integral(-1) + integral(1 - np.sqrt(2)) - integral(-np.sqrt(2)), rel=1e-6)


def test_only_an_event_reads_a_signal_at_a_scaled_time():
    params = {"u": nd.Signal([0, 1, 2, 3, 10], [0, 0, 0, 1, 0])}
    model = nd.System({"x": 0}, params, events=nd.Event("u(2*t) > 0.5", set={"x": 1}))
    assert nd.simulate(model, 4, 0).event_times[0] == pytest.approx([1.25])
    model = nd.System({"x": 0}, params, impulses=nd.Impulses([1.25], add="u(2*t)"))
    assert nd.simulate(model, 4, 0).x[-1] == pytest.approx([0.5])


def test_a_control_that_is_sampled_at_t0_reads_switching_variables():
    """The held values are w(2.5) = 0.5 and x(-0.75) = -0.75."""
    model = nd.System({"v": 1}, {"w": nd.Signal([0, 1, 2, 3, 10], [0, 0, 0, 1, 0])})
    for formula, expected in (("w(2*t)", 0.5), ("x(t - 1 - (t > 1))", -0.75)):
        controller = nd.Sampled(nd.FormulaControl(formula), 2)
        run = nd.synchronize(model, controller, 2.25, drive="t", response="t", t0=1.25)
        assert run.error[-1] == pytest.approx([expected])


@pytest.mark.parametrize("sample_count", [2000, 30_000])
def test_dense_jumps_under_two_delays_keep_the_tolerance(sample_count):
    times = np.linspace(0, 4, sample_count)
    signal = nd.Signal(times, np.random.default_rng(2).normal(1, 1, sample_count), "previous")
    model = nd.System({"x": "u", "y": "x(t - 1) + x(t - sqrt(2))"}, {"u": signal})
    second = PPoly(signal.values[None, :-1], times).antiderivative(2)
    solution = nd.simulate(model, 4, 0, times=[4])
    assert solution["y"][-1] == pytest.approx(second(3) + second(4 - np.sqrt(2)), rel=1e-6)
    assert solution.stats["steps"] < 3.1 * sample_count
