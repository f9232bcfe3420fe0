"""Each member equals its own single run, or a closed form, however the members are batched."""

import math
import signal
import threading
import time
import tracemalloc
from _thread import interrupt_main

import numpy as np
import pytest

import neurodyn as nd

A = np.array([[2.0, -0.1], [-5.0, 3.0]])
B = np.array([[-1.5, -0.1], [-0.2, -2.5]])
TIGHT_TOLERANCES = {"rtol": 1e-9, "atol": 1e-9}
TIMES = np.linspace(0, 3, 7)
MEMBER_COUNT = 11  # one full set of lanes, and a part of another


def build_network(*couplings, **options):
    return nd.Network(1, [nd.Coupling(A / 2, "tanh"), *couplings], params={"p": 0.7}, **options)


MODELS = {
    "input": build_network(input=["p*sin(3*t)", "p"]),
    "delay": build_network(nd.Coupling(B, "tanh", delay="2*p")),
    "tiny and zero delay": build_network(nd.Coupling(B / 3, "tanh", delay="(p - 0.4)^6")),
    "delay per connection": build_network(nd.Coupling(B, "sat", delay=[["p", 0.3], [1, "1 - p/2"]])),
    "varying delay": build_network(nd.Coupling(B, "tanh", delay="p*t/(1 + t) + 0.1*sin(t)^2")),
    "state-dependent delay": nd.System({"x": "-x(t - p - 0.1*x^2) + y", "y": "-x - y"}, {"p": 1}),
    "weight": build_network(nd.Coupling([["p", 1], ["-p^2", 0]], "sin(p*x)", delay=0.5)),
    "order": build_network(nd.Coupling(B / 2, "tanh", delay="p"), order="p"),
    "memristive": build_network(nd.Coupling(nd.Memristive(B / 2, B / 3, threshold="p"), "tanh", delay=0.4)),
    "sliding": nd.System({"x": "-p*sign(x) + 0.2*sin(y)", "y": "x - y"}, {"p": 1}),
    "impulse size": build_network(
        nd.Coupling(B, "tanh", delay=0.7), impulses=nd.Impulses(every=0.4, gain="p", add=0.1)
    ),
    "impulse time": build_network(impulses=nd.Impulses(every="p", gain=-0.5)),
    "kernel": build_network(nd.Coupling(B, "tanh", kernel="exp(-s)"), input="p"),
    "kernel rate": build_network(nd.Coupling(B, "tanh", kernel="exp(-p*s)")),
    "one neuron with a window": nd.Network("p", nd.Coupling(-1, "tanh", kernel="1", window=0.7), params={"p": 1}),
    "discrete": build_network(nd.Coupling(B / 5, "tanh", delay=0.5), input="p", order=nd.VariableOrder(0.6, h=0.25)),
    "discrete order": build_network(order=nd.VariableOrder("p", h=0.1)),
    "quaternion": nd.Network(
        "p",
        nd.Coupling(np.random.default_rng(0).normal(size=(3, 3, 4)) / 3, "tanh", delay="p"),
        0.1,
        1,
        {"p": 1},
        "quaternion",
    ),
    "pair": nd.DriveResponse(build_network(nd.Coupling(B, "tanh", delay=1)), nd.LinearControl("-8*p")),
    "adaptive pair": nd.DriveResponse(build_network(), nd.AdaptiveControl(gain_rate="p", sign_rate=1)),
}


def sample_members(model):
    rng = np.random.default_rng(1)
    return rng.uniform(0.1, 1, (MEMBER_COUNT, *model.shape)), rng.permutation(np.linspace(0.4, 1, MEMBER_COUNT))


@pytest.mark.parametrize("name", MODELS)
def test_members_match_single_runs(name):
    model = MODELS[name]
    histories, values = sample_members(model)
    result = nd.ensemble(model, 3, histories, {"p": values}, times=TIMES, **TIGHT_TOLERANCES)
    assert result.ok.all()
    assert result.x.shape == (MEMBER_COUNT, len(TIMES), *model.shape)
    for x, history, p in zip(result.x, histories, values, strict=True):
        assert x == pytest.approx(
            nd.simulate(model.with_params(p=p), 3, history, times=TIMES, **TIGHT_TOLERANCES).x, abs=2e-7
        )


@pytest.mark.parametrize("name", MODELS)
def test_results_do_not_depend_on_threads_or_member_order(name):
    model = MODELS[name]
    histories, values = (np.concatenate([part, part[::-1] * 0.999, part]) for part in sample_members(model))
    options = {"times": TIMES, "reduce": ["max", "mean"]}
    first = nd.ensemble(model, 3, histories, {"p": values}, threads=1, **options)
    order = np.random.default_rng(2).permutation(len(values))
    second = nd.ensemble(model, 3, histories[order], {"p": values[order]}, threads=3, **options)
    assert np.array_equal(first.x[order], second.x)
    assert np.array_equal(first.reduced["mean"][order], second.reduced["mean"])
    assert np.array_equal(first.x[:MEMBER_COUNT], first.x[-MEMBER_COUNT:])


@pytest.mark.parametrize("name", ["input", "delay", "weight", "impulse size"])
def test_a_lane_takes_the_steps_of_a_single_run(name):
    model = MODELS[name]
    histories, values = sample_members(model)
    result = nd.ensemble(model, 10, histories, {"p": values})
    singles = [result.member(k) for k in range(MEMBER_COUNT)]
    assert result.stats["steps"] == sum(single.stats["steps"] for single in singles)
    assert result.final == pytest.approx(np.array([single.x[-1] for single in singles]), abs=1e-10)


def solve_by_method_of_steps(t, delay):
    return sum((-1) ** k * (t - (k - 1) * delay) ** k / math.factorial(k) for k in range(int(t / delay) + 2))


@pytest.mark.parametrize("delays", [[0.5, 1, 2], [2, 1, 0.5], [0.5, 1, 2] * 4])
def test_constant_delays_against_the_closed_form(delays):
    model = nd.System({"x": "-x(t - d)"}, {"d": 1})
    result = nd.ensemble(model, 10, params={"d": delays}, history=1, rtol=1e-11, atol=1e-11)
    assert result.final[:, 0] == pytest.approx([solve_by_method_of_steps(10, delay) for delay in delays], abs=1e-9)


def test_orders_against_mittag_leffler():
    from pymittagleffler import mittag_leffler

    orders, rates = np.repeat([0.3, 0.5, 0.9, 1.0], 5), np.tile(np.linspace(0.5, 3, 5), 4)
    model = nd.System({"x": "-k*x"}, {"a": 1, "k": 1}, order="a")
    result = nd.ensemble(model, 2, np.arange(20), {"a": orders, "k": rates}, **TIGHT_TOLERANCES)
    exact = [mittag_leffler(-k * 2**a, a, 1.0).real for a, k in zip(orders, rates, strict=True)]
    assert result.final[:, 0] == pytest.approx(np.arange(20) * exact, abs=1e-7)


DELAYED = nd.System({"x": "-x(t - d) + y", "y": "-y(t - 0.5)"}, {"d": 1, "a": 1})


@pytest.mark.parametrize(
    "history", ["cos(t)", ["a*cos(t)", "a"], ["a^2", "d"], lambda t: [math.sin(t), 1], {"x": math.exp, "y": 2}]
)
def test_a_shared_history_of_any_form(history):
    params = {"d": np.linspace(0.2, 2, 10), "a": np.repeat([1, 2], 5)}
    result = nd.ensemble(DELAYED, 3, params=params, history=history, start={"y": "a/2"}, **TIGHT_TOLERANCES)
    for k in range(10):
        model = DELAYED.with_params(d=params["d"][k], a=params["a"][k])
        single = nd.simulate(model, 3, history, start={"y": "a/2"}, **TIGHT_TOLERANCES)
        assert result.final[k] == pytest.approx(single.x[-1], abs=1e-7)
        assert np.array_equal(result.member(k).x, single.x)


def test_a_function_history_does_not_depend_on_threads_or_order():
    delays = np.random.default_rng(0).uniform(0.2, 3, 150)
    first = nd.ensemble(DELAYED, 3, params={"d": delays}, history="cos(5*t)", threads=1)
    second = nd.ensemble(DELAYED, 3, params={"d": delays[::-1]}, history="cos(5*t)", threads=4)
    assert np.array_equal(first.x, second.x[::-1])


def test_each_member_has_a_history_of_its_own_form():
    histories = [0.5, [1, 2], "sin(t)", {"x": 1, "y": "t"}, lambda t: t * t, ["a", 0]]
    starts = np.arange(12).reshape(6, 2)
    result = nd.ensemble(DELAYED, 3, histories, {"a": range(6)}, starts=starts, t0=1, **TIGHT_TOLERANCES)
    for k, history in enumerate(histories):
        single = nd.simulate(DELAYED.with_params(a=k), 3, history, start=starts[k], t0=1, **TIGHT_TOLERANCES)
        assert result.final[k] == pytest.approx(single.x[-1], abs=1e-7)


def test_histories_by_state_name_and_as_single_values():
    decay = nd.System({"x": "-x", "y": "-2*y"})
    factors = np.exp([-1, -2])
    by_name = nd.ensemble(decay, 1, {"y": [1, 2, 3], "x": 5}).final
    assert by_name == pytest.approx([[5, 1], [5, 2], [5, 3]] * factors)
    assert nd.ensemble(decay, 1, [1, 2]).final == pytest.approx([[1, 1], [2, 2]] * factors)
    assert nd.ensemble(decay, 1, starts=np.asfortranarray([[1, 2], [3, 4]])).final == pytest.approx(
        [[1, 2], [3, 4]] * factors
    )


def test_complex_histories():
    net = nd.Network(0, nd.Coupling([[1j]], "x"), algebra="complex")
    starts = np.array([[1 + 0j], [2j], [1 - 1j]])
    x = nd.ensemble(net, 1, starts, **TIGHT_TOLERANCES)["x1"][:, -1]
    assert x[:, 0] + 1j * x[:, 1] == pytest.approx(starts[:, 0] * np.exp(1j))


@pytest.mark.parametrize("equation", ["x^2", "x^2 + 0*x(t - 0.3)"])
def test_a_blow_up_does_not_affect_other_members(equation):
    starts = np.tile([-1.0, 2.0, 0.25, 1.25], 6)
    result = nd.ensemble(nd.System({"x": equation}), 1, starts, times=[0.25, 0.75, 1], reduce="max", **TIGHT_TOLERANCES)
    assert np.array_equal(result.ok, starts < 1)
    assert set(result.status[starts > 1]) == {nd.Status.BLOW_UP}
    assert result.end_times == pytest.approx(np.where(starts > 1, 1 / starts, 1))
    denominator = 1 - starts[:, None] * result.t
    assert result["x"] == pytest.approx(
        np.where(denominator > 0, starts[:, None] / denominator, np.nan), rel=1e-6, nan_ok=True
    )
    assert np.array_equal(np.isnan(result.reduced["max"][:, 0]), starts > 1)
    assert "blow-up" in result.message(1)
    assert result.message(0) == "done"


def test_a_nan_member_does_not_affect_the_next_in_its_lane():
    starts = np.tile([-1.0, 4.0, 9.0], 10)
    result = nd.ensemble(nd.System({"x": "sqrt(x(t - 1))"}), 1, starts, threads=1)
    assert set(result.status[starts < 0]) == {nd.Status.NOT_FINITE}
    assert result.final[starts > 0, 0] == pytest.approx(np.tile([6, 12], 10))


def test_stiff_members_among_others():
    rates = np.tile([1.0, 1e7, 3.0, 1e9], 5)
    model = nd.System({"x": "-k*(x - cos(t)) - sin(t)"}, {"k": 1})
    result = nd.ensemble(model, 10, params={"k": rates}, history=1, times=[5, 10], reduce="min")
    assert result.ok.all()
    assert result["x"] == pytest.approx(np.tile(np.cos([5, 10]), (20, 1)), abs=1e-5)
    assert result.reduced["min"] == pytest.approx(-np.ones((20, 1)), abs=1e-5)
    assert result.stats["steps"] < 20_000


def test_a_member_over_the_size_limit_does_not_affect_others(monkeypatch):
    monkeypatch.setattr("neurodyn.limits.MAX_OUTPUT_VALUES", 40_000)
    model = nd.System({"x": "w*cos(w*t) + 0*x(t - 50)"}, {"w": 1})
    result = nd.ensemble(model, 50, params={"w": [1, 1, 300, *[1] * 9]}, history=0, threads=1)
    assert result.status.tolist() == [0, 0, nd.Status.TOO_LARGE, *[0] * 9]
    assert result.final[result.ok] == pytest.approx(math.sin(50), abs=1e-5)


def test_evaluation_at_other_times():
    result = nd.ensemble(nd.System({"x": "-x"}), 2, np.arange(9), dense=True, **TIGHT_TOLERANCES)
    assert result.t.tolist() == [2]
    assert result([1.5, 0.5])[..., 0] == pytest.approx(np.outer(np.arange(9), np.exp([-1.5, -0.5])))
    assert result(1).shape == (9, 1)
    assert nd.ensemble(nd.System({"x": "-x"}), 2, [1], times=[1]).final == pytest.approx(math.exp(-2))


def test_discrete_times_are_rounded_to_the_grid():
    doubling = nd.System({"x": "x"}, order=nd.VariableOrder(1, scheme="explicit"))
    for reduce in ((), "max"):
        result = nd.ensemble(doubling, 4.6, [1, 3], times=[0.9, 2.2], reduce=reduce)
        assert result.t.tolist() == [1, 2]
        assert result["x"] == pytest.approx(np.array([[2, 4], [6, 12]]))
        assert result.final[:, 0] == pytest.approx([32, 96])


def test_a_run_of_zero_length():
    result = nd.ensemble(nd.System({"x": "-x"}), 0, np.arange(9), reduce=["mean", "min"])
    assert result.final[:, 0].tolist() == result.reduced["mean"][:, 0].tolist() == list(range(9))


def test_the_input_is_copied():
    histories = np.ones((4, 1))
    result = nd.ensemble(nd.System({"x": "-x"}), 1, histories)
    histories[:] = 5
    assert result.member(0).x[0, 0] == 1


@pytest.mark.parametrize("threads", [1, 2])
def test_progress_increases_to_one(threads):
    fractions = []
    nd.ensemble(DELAYED, 3, np.ones((300, 2)), threads=threads, progress=fractions.append)
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_every_thread(threads, request):
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    model = nd.System({"x": "cos(t) - x"})
    nd.ensemble(model, 1, np.ones(64))
    before, timer = threading.active_count(), threading.Timer(0.2, interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        nd.ensemble(model, 1e9, np.ones(64), threads=threads)
    timer.join()
    deadline = time.monotonic() + 20
    while threading.active_count() > before and time.monotonic() < deadline:
        time.sleep(0.01)
    assert threading.active_count() <= before


def test_an_error_in_one_thread_reaches_the_caller():
    with pytest.raises(nd.ModelError, match=r"histories\[2\].*ZeroDivisionError"):
        nd.ensemble(DELAYED, 3, [1, 2, lambda t: 1 / 0], threads=2)


def test_memory_does_not_grow_with_the_run():
    model, peaks = nd.System({"x": "-x(t - 0.5) + sin(3*t)"}), []
    for t_end in (10, 100, 10_000):
        tracemalloc.start()
        nd.ensemble(model, t_end, np.ones(8), reduce=["peaks", "mean"], threads=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 100_000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "histories is missing"),
        ({"histories": []}, "at least one"),
        ({"histories": np.ones((4, 3))}, r"shape \(4, 3\).*\(members, 2\)"),
        ({"histories": [[1, 2], [3, np.nan]]}, r"histories\[1\]\[1\] is nan"),
        ({"histories": [[1, 2], [1, 2, 3]]}, r"histories\[1\] has shape"),
        ({"histories": [1, "sin(q)"]}, r"histories\[1\].*q"),
        ({"histories": {"x": [1, 2]}}, "no value for y"),
        ({"histories": {"x": [1, 2], "y": [1, 2, 3]}}, "2 entries"),
        ({"histories": [1], "history": 1}, "either"),
        ({"histories": [1, 2], "params": {"d": [1, 2, 3]}}, "histories has 2 entries but params"),
        ({"history": 1, "params": {"D": [1]}}, "did you mean 'd'"),
        ({"history": 1, "params": [1, 2]}, "params must map"),
        ({"history": 1, "params": {"d": []}}, "one or more"),
        ({"history": 1, "params": {"d": [1, np.inf]}}, "finite"),
        ({"history": 1, "params": {"d": [1, -1, 2]}}, "with d = -1.*future"),
        ({"history": 1, "params": {"d": range(10**12)}}, "limit"),
        ({"history": "1/a", "params": {"a": [1, 0]}}, "history: x is inf for member 1"),
        ({"histories": np.ones(10**6), "times": np.linspace(0, 1, 1000)}, "limit"),
        ({"history": 1, "threads": 0}, "threads"),
        ({"history": 1, "reduce": "maxx"}, "did you mean 'max'"),
        ({"history": 1, "reduce": [max]}, "reduce must be a name"),
        ({"history": 1, "reduce": "sync_time"}, "DriveResponse"),
        ({"history": 1, "reduce": "max", "states": "z"}, "no state 'z'"),
        ({"history": 1, "reduce": "max", "transient": 2}, "transient"),
        ({"history": 1, "reduce": "peaks", "keep": 10**12}, "limit"),
    ],
)
def test_invalid_arguments(arguments, message):
    with pytest.raises(nd.ModelError, match=message):
        nd.ensemble(DELAYED, 1, **arguments)
