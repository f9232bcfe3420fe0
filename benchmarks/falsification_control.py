"""Classes of `falsification` for wrapped and fixed-time control, coupled nodes, neutral terms, switching and noise."""

from dataclasses import replace
from functools import partial

import numpy as np
from falsification_sampler import SOLVER_ERROR, TOLERANCES, NetworkSampler, draw_network_family, find_boundary

import neurodyn as nd

TIMES = np.linspace(0, 6, 241)
PATH_COUNT, STEP = 400, 0.0025


def draw_unstable_family(sampler, is_memristive=False, **network):
    """Return scale -> a network with a delay, some of whose neurons are unstable by themselves."""
    a, b, f = sampler.draw_weights(), sampler.draw_weights(), sampler.draw_activation(["tanh", "sat"])
    decay, delay = sampler.decay - 1, sampler.rng.uniform(0.1, 1)

    def make_network(scale):
        weights = nd.Memristive(scale * a, 0.8 * scale * a) if is_memristive else scale * a
        return nd.Network(decay, [nd.Coupling(weights, f), nd.Coupling(scale * b, f, delay)], **network)

    return make_network


def measure_sampled_data(rng):
    """The period is the longest that is certified, for given or for designed gains."""
    sampler, rate = NetworkSampler(rng), rng.choice([0.01, 0.3])
    net = draw_unstable_family(sampler, input="sin(t)")(rng.choice([0.01, 0.3]))
    inner = nd.LinearControl(-rng.uniform(7, 12, sampler.n))
    controller = nd.design_controller(net, rate, sampled=(True, inner, nd.Quantized(inner, 0.8))[rng.integers(3)])
    return sampler.measure_ratio((net, controller, {}), controller.certificate, t_end=6.0)


def draw_wrapped_controller(rng, sign=0.0, is_exact=True):
    """Return a linear control inside one to three wrappers. If `is_exact`, they allow the error to vanish."""
    linear, floor = nd.LinearControl(-rng.uniform(6, 12), sign=sign), "*exp(-t/2)" * is_exact
    quantize = partial(nd.Quantized, density=rng.uniform(0.6, 0.9)) if is_exact else partial(nd.Quantized, step=0.3)
    period, ratio = rng.uniform(0.002, 0.02), rng.uniform(0.02, 0.2)
    conditions = [
        f"abs(e - e_held) >= {ratio}*abs(e) + 0.05{floor}",
        f"norm(e - e_held) >= {ratio}*norm(e_held) + 0.05{floor}",
        f"sum((e - e_held)^2 - {ratio**2}*e^2) >= 0.003{floor}",
    ]
    trigger = partial(nd.EventTriggered, when=conditions[rng.integers(3)])
    margin = f"{ratio**2}*e^2 - (e - e_held)^2"
    dynamic = {"when": f"eta + 2*({margin}) <= 0", "gains": {"eta": f"{margin} - 2*eta"}, "start": {"eta": 0.01}}
    if sign and is_exact:
        return trigger(linear if rng.random() < 0.5 else quantize(linear))
    makers = [
        lambda: trigger(linear),
        lambda: trigger(quantize(linear), period=period),
        lambda: nd.Sampled(trigger(linear, min_interval=period / 2), period / 2),
        lambda: nd.Intermittent(nd.Sampled(quantize(linear), period), 0.2, 0.18),
        lambda: nd.Sampled(nd.Intermittent(linear, 0.2, 0.18), period),
        lambda: nd.Intermittent(trigger(linear), 0.2, 0.17),
        lambda: nd.EventTriggered(linear, **dynamic, min_interval=period / 10),
        lambda: nd.Sampled(nd.Sampled(linear, period / 2), period / 3),
    ]
    return makers[rng.integers(len(makers))]()


def measure_wrappers(kind, rng):
    """The simulated updates must also respect the certified interval."""
    sampler, is_exact = NetworkSampler(rng), kind != "practical"
    has_mismatch = kind == "sign" or (not is_exact and rng.random() < 0.7)
    make_network = draw_unstable_family(sampler, has_mismatch)
    sign = 1.0 if kind == "sign" else rng.choice([0, 1.0]) * (not is_exact)
    controller, criterion = draw_wrapped_controller(rng, sign, is_exact), "halanay" if is_exact else "halanay-practical"
    options = {} if is_exact else {"disturbance": 0.3 * sampler.signs}
    (net, _, _), certificate = find_boundary(rng, lambda scale: (make_network(scale), controller, options), criterion)
    drive, response, initial = sampler.draw_histories(certificate.envelope.weights)
    times = TIMES[:101]
    run = nd.synchronize(
        net, controller, times[-1], drive=drive, response=response, times=times, **options, **TOLERANCES
    )
    interval = nd.certify(net, controller, criteria=criterion, **options).bound_update_interval(initial, times[-1])
    ratio = (abs(run.error) / certificate.envelope(times, initial))[1:].max()
    return float(ratio) if interval <= run.min_interval * (1 + SOLVER_ERROR) else np.inf


def measure_caputo_trigger(rng):
    sampler = NetworkSampler(rng)
    make_network = draw_unstable_family(sampler, True, order=rng.uniform(0.7, 0.99))
    period = None if rng.random() < 0.5 else 0.002
    controller = nd.EventTriggered(nd.LinearControl(-6), "abs(e - e_held) >= 0.1*abs(e) + 0.1*exp(-t)", period)
    arguments = find_boundary(rng, lambda scale: (make_network(scale), controller, {}), "halanay-practical")
    return sampler.measure_ratio(*arguments, t_end=1.5)


def measure_relative_trigger(rng):
    """One trigger without a constant term, on a network without delays, has a least interval for every run."""
    sampler = NetworkSampler(rng)
    a, gains = sampler.draw_weights(), -5 * np.eye(sampler.n) + 0.2 * sampler.draw_weights()
    controller = nd.EventTriggered(nd.LinearControl(gains), f"norm(e - e_held) >= {rng.uniform(0.02, 0.15)}*norm(e)")
    (net, _, _), certificate = find_boundary(
        rng, lambda scale: (nd.Network(-sampler.decay, nd.Coupling(scale * a, "tanh")), controller, {}), "halanay"
    )
    start = rng.normal(size=sampler.n)
    run = nd.synchronize(net, controller, 1.5, drive=0, response=start, times=TIMES[:61], **TOLERANCES)
    ratio = (abs(run.error) / certificate.envelope(run.t, start))[1:].max()
    return float(max(ratio, certificate.values["min_interval"] / run.min_interval))


def measure_intermittent(criterion, rng):
    sampler, period = NetworkSampler(rng), rng.uniform(0.1, 0.8)
    controller = nd.Intermittent(nd.LinearControl(-8), period, period * rng.uniform(0.5, 0.9))
    make_network = draw_unstable_family(sampler, input="cos(t)")
    arguments = find_boundary(rng, lambda scale: (make_network(scale), controller, {}), criterion, high=4.0, rate=0.05)
    return sampler.measure_ratio(*arguments, t_end=6.0)


def measure_fixed_time(rng):
    """Return the time at which a large error vanishes, relative to the settling time."""
    sampler, powers = NetworkSampler(rng), (rng.uniform(0.2, 0.7), rng.uniform(1.3, 2))
    net = draw_unstable_family(sampler, rng.random() < 0.5)(rng.choice([0.01, 1]))
    controller = nd.design_controller(net, settling_time=rng.uniform(0.3, 3), powers=powers)
    settling_time = controller.certificate.settling_time
    if rng.random() < 0.5:  # the powers must also outweigh a growth rate
        controller = replace(controller, p=np.array(controller.p) + rng.uniform(0, 1) * np.array(controller.gains[0]))
        settling_time = nd.certify(net, controller, criteria="fixed-time")["synchronization"].settling_time
    response = sampler.signs * 10 ** rng.uniform(1, 6)
    run = nd.synchronize(net, controller, 1.2 * settling_time, drive=rng.normal(size=sampler.n), response=response)
    return run.last_crossing(1e-5) / settling_time


def measure_coupled_nodes(rng):
    """The nodes start apart along the Laplacian's slowest eigenvector."""
    sampler, count, kind = NetworkSampler(rng), int(rng.integers(3, 9)), rng.choice(["free", "leader", "delayed"])
    ring = np.roll(np.eye(count), 1, axis=0)
    upper = ring + np.triu(rng.random((count, count)) * (rng.random((count, count)) < 0.3), 1) * (kind != "delayed")
    adjacency, pin_gains = upper + upper.T, np.eye(count)[0] * 20 * (kind == "leader")
    options = {"leader": {"pinned": [0], "pin_gain": 20, "target": "leader"}, "delayed": {"delay": 0.2}}.get(kind, {})
    inner = np.diag(rng.uniform(0.5, 1.5, sampler.n)) + 0.005 * sampler.draw_weights() * (kind != "delayed")
    make_node = draw_network_family(sampler, rng.uniform(0, 1), input="sin(t)", order=rng.choice([1, 0.8]))
    (model, _, _), certificate = find_boundary(
        rng, lambda scale: (nd.couple(make_node(scale)[0], adjacency, 3, inner, **options), None, {}), "laplacian"
    )
    vectors = np.linalg.eigh(3 * (np.diag(adjacency.sum(axis=1)) - adjacency) + np.diag(pin_gains))[1]
    initial = certificate.envelope.weights * 10 ** rng.uniform(-2, 0)
    start = np.outer(vectors[:, int(kind != "leader")], initial * sampler.signs)
    start = np.vstack([start, 0 * initial]) if kind == "leader" else start
    x = nd.simulate(model, TIMES[-1], start, times=TIMES, **TOLERANCES).x
    deviations = np.linalg.norm(x - (x[:, -1:] if kind == "leader" else x.mean(axis=1, keepdims=True)), axis=1)
    return float(((deviations - SOLVER_ERROR) / certificate.envelope(TIMES, initial / count**0.5))[1:].max())


def measure_neutral(rng):
    sampler, frequency = NetworkSampler(rng), rng.choice([0, 1, 5])
    neutral, delayed = sampler.draw_weights(), sampler.draw_weights()
    f, delay = sampler.draw_activation(["linear", "tanh"]), str(rng.choice(["0.4", "1", "0.8 + 0.3*sin(t)"]))

    def make_model(scale):
        couplings = [nd.Coupling(scale * neutral, f, delay, derivative=True), nd.Coupling(scale * delayed / 3, f, 0.7)]
        return nd.Network(sampler.decay, couplings), None, {}

    (net, _, _), certificate = find_boundary(rng, make_model, "halanay", high=2.0)
    initial = certificate.envelope.weights * 0.1
    history = [f"{size}*cos({frequency}*t)" for size in initial * sampler.signs]
    x = nd.simulate(net, TIMES[-1], history, times=TIMES).x
    return float((abs(x) / certificate.envelope(TIMES, initial, initial * frequency))[1:].max())


def compare_mean_square(errors, bound):
    """Return the largest ratio of the root mean square of `errors`, less four standard errors, to `bound`."""
    squares = errors**2
    estimate = squares.mean(axis=0) - 4 * squares.std(axis=0) / len(squares) ** 0.5
    return float((np.sqrt(np.maximum(estimate, 0)) / bound)[1:].max())


def draw_chain(rng):
    rates = rng.uniform(1, 6, 2)
    return nd.MarkovChain([[-rates[0], rates[0]], [rates[1], -rates[1]]], initial=int(rng.integers(2)))


def measure_mean_square(has_noise, rng):
    """The first mode is unstable."""
    sampler = NetworkSampler(rng)
    a, b, chain = sampler.draw_weights(), sampler.draw_weights(), draw_chain(rng)
    decay = nd.Switched([-0.1 * sampler.decay, 1 + 2 * sampler.decay], "r")
    gains = [f"0.3*x{i + 1} + 0.1*x1(t - 0.5)" for i in range(sampler.n)]
    noise = nd.Wiener(gains, calculus=str(rng.choice(["ito", "stratonovich"]))) if has_noise else None

    def make_model(scale):
        couplings = [nd.Coupling(nd.Switched([scale * a, -scale * a], "r")), nd.Coupling(scale * b, "tanh", 0.5)]
        return nd.Network(decay, couplings, params={"r": chain}, noise=noise), None, {}

    if not nd.certify(make_model(1e-3)[0], criteria="halanay-mean-square").proves("mean-square-stability"):
        return 0.0
    (net, _, _), certificate = find_boundary(rng, make_model, "halanay-mean-square", high=2.0)
    initial, times = certificate.envelope.weights * 0.1, TIMES[:121:4]
    runs = nd.ensemble(
        net,
        times[-1],
        history=initial * sampler.signs,
        paths=PATH_COUNT,
        seed=1,
        step=STEP if has_noise else None,
        times=times,
    )
    return compare_mean_square(runs.x, certificate.envelope(times, initial))


def measure_stochastic_trigger(rng):
    """A memristive network with noise and two modes, under event-triggered control."""
    sampler, chain = NetworkSampler(rng), draw_chain(rng)
    make_network, times = draw_unstable_family(sampler, True), TIMES[:81:4]
    noise, decay = [f"0.4*x{i + 1}" for i in range(sampler.n)], nd.Switched([-sampler.decay, sampler.decay], "r")
    period = None if rng.random() < 0.5 else 0.005
    linear = nd.LinearControl(-8, sign=rng.choice([0, 1]))
    controller = nd.EventTriggered(linear, "abs(e - e_held) >= 0.1*abs(e) + 0.05*exp(-t)", period)

    def make_model(scale):
        return make_network(scale).replace(decay=decay, params={"r": chain}, noise=noise), controller, {}

    (net, _, _), certificate = find_boundary(rng, make_model, "halanay-practical")
    pair, drive = nd.DriveResponse(net, controller), rng.normal(size=sampler.n)
    initial = certificate.envelope.weights * 10 ** rng.uniform(-1, 1)
    history = pair.history(drive, drive + initial * sampler.signs)
    x, y = pair.split_state(
        nd.ensemble(pair, times[-1], history=history, paths=PATH_COUNT // 4, seed=1, step=STEP, times=times).x
    )
    return compare_mean_square(y - x, certificate.envelope(times, initial))


CLASSES = {
    "sampled data, longest period": measure_sampled_data,
    "nested wrappers": partial(measure_wrappers, "exact"),
    "triggered sign terms": partial(measure_wrappers, "sign"),
    "practical synchronization": partial(measure_wrappers, "practical"),
    "triggers, Caputo orders": measure_caputo_trigger,
    "relative triggers": measure_relative_trigger,
    "intermittent, periodic weights": partial(measure_intermittent, "intermittent"),
    "intermittent, Halanay": partial(measure_intermittent, "halanay"),
    "fixed time": measure_fixed_time,
    "coupled nodes": measure_coupled_nodes,
    "neutral terms": measure_neutral,
    "Markov switching": partial(measure_mean_square, False),
    "noise and Markov switching": partial(measure_mean_square, True),
    "noise, switching and triggers": measure_stochastic_trigger,
}
