"""Windows that vary with t, against quadrature and closed forms."""

import numpy as np
import pytest
from scipy.integrate import dblquad, quad

import neurodyn as nd

TIMES = np.array([0.4, 1.5, 4.0])


def integrate_window(kernel, window, signal):
    """The integral from 0 to each of TIMES of the convolution."""
    return [dblquad(lambda s, t: kernel(s) * signal(t - s), 0, end, 0, window, epsabs=1e-9)[0] for end in TIMES]


def test_the_whole_past_since_the_start():
    times = np.linspace(0, 30, 31)
    model = nd.System({"x": "-distributed(1, x, t)"})
    assert nd.simulate(model, 1, 1, times=[1]).x.item() == pytest.approx(np.cos(1), abs=1e-6)
    assert nd.simulate(model, 30, 1, times=times, rtol=1e-8)["x"] == pytest.approx(np.cos(times), abs=1e-7)


@pytest.mark.parametrize(
    ("kernel", "compute_kernel", "window", "compute_window", "t_end"),
    [
        ("1", lambda s: 1, "1 + 0.5*sin(t)", lambda t: 1 + 0.5 * np.sin(t), 4),
        ("s*exp(-s)*cos(2*s)", lambda s: s * np.exp(-s) * np.cos(2 * s), "2 + sin(t)", lambda t: 2 + np.sin(t), 4),
        ("exp(s)", np.exp, "t", lambda t: t, 25),  # 1e9 times larger at t_end than at TIMES
    ],
)
def test_kernels_against_quadrature(kernel, compute_kernel, window, compute_window, t_end):
    model = nd.System({"g": "-sin(t)", "y": f"distributed({kernel}, g, {window})"})
    solution = nd.simulate(model, t_end, ["cos(t)", 0], times=TIMES)
    assert solution["y"] == pytest.approx(integrate_window(compute_kernel, compute_window, np.cos), rel=1e-6, abs=1e-7)


def test_a_window_for_each_connection_with_a_delay():
    coupling = nd.Coupling(
        [[0, 0, 0], [1, 0, 0], [1, 0, 0]],
        delay=0.3,
        kernel="exp(-s)",
        window=[[0, 0, 0], ["1 + 0.5*sin(t)", 0, 0], [2, 0, 0]],
    )
    solution = nd.simulate(nd.Network(0, coupling, ["-sin(t)", 0, 0]), 4, ["cos(t)", 0, 0], times=TIMES)
    for name, window in [("x2", lambda t: 1 + 0.5 * np.sin(t)), ("x3", 2)]:
        expected = integrate_window(lambda s: np.exp(-s), window, lambda t: np.cos(t - 0.3))
        assert solution[name] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("window", "cause"), [("1 - t", "is negative at t = 1"), ("1/(t - 1)^2", "no finite bound"), ("x", "unknown name")]
)
def test_invalid_windows(window, cause):
    with pytest.raises(nd.ModelError, match=f"window.*{cause}"):
        nd.simulate(nd.System({"x": f"-distributed(1, x, {window})"}), 3, 1)


def test_a_recorded_window():
    model = nd.System({"x": "distributed(1, 1, u)"}, {"u": nd.Signal([0, 1, 2], [1, 2, 0])})
    assert nd.simulate(model, 2, 0)["x"][-1] == pytest.approx(2.5)


def test_a_varying_window_has_no_equilibria():
    with pytest.raises(nd.ModelError, match="depend on the time, but a window"):
        nd.equilibria(nd.System({"x": "1 - distributed(1, x, 2 + sin(t))"}))


@pytest.mark.parametrize(
    ("window", "compute_window"),
    [
        ("t/(1 + t)", lambda t: t / (1 + t)),
        ("exp(t)/(1 + exp(t))", lambda t: 1 / (1 + np.exp(-t))),
        ("0.19/(1 + t^2 - 1.8*t)", lambda t: 0.19 / (1 + t**2 - 1.8 * t)),
        ("mod(t, 1)", lambda t: t % 1),
    ],
)
def test_the_kernel_is_not_realized_beyond_the_window(window, compute_window):
    """Each window is at most 1, and the kernel has a pole at s = 2."""
    model = nd.System({"g": 0, "y": f"distributed(1/(2 - s), g, {window})"})
    expected = quad(lambda t: -np.log(1 - compute_window(t) / 2), 0, 4, points=[1, 2, 3])[0]
    assert nd.simulate(model, 200, [1, 0], times=[4])["y"] == pytest.approx([expected], rel=1e-5)
