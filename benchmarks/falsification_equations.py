"""Classes of `falsification` for systems of formulas, the criteria on Jacobians and columns, `max_delay` and units."""

from dataclasses import replace
from functools import partial

import numpy as np
from falsification_sampler import (
    SOLVER_ERROR,
    TOLERANCES,
    NetworkSampler,
    draw_network_family,
    find_boundary,
    measure_at_boundary,
)

import neurodyn as nd

TIMES = np.linspace(0, 15, 301)


def find_system_boundary(rng, equations, criterion, order=1, **options):
    """Return (system, certificate) for a value of the parameter g of `equations` that `criterion` just proves."""
    (system, _, _), certificate = find_boundary(
        rng, lambda scale: (nd.System(equations, {"g": scale}, order), None, {}), criterion, **options
    )
    return system, certificate


def simulate_states(model, history, times=TIMES):
    return nd.simulate(model, times[-1], history, times=times, **TOLERANCES).x


def measure_system(sampler, system, certificate, histories=None, equilibrium=None, times=TIMES):
    """Return the maximum ratio of the error to the envelope, from `histories` or from a pair along its weights."""
    rng, weights = sampler.rng, certificate.envelope.weights
    first = rng.normal(size=system.size) * rng.choice([0, 1]) if histories is None else histories[0]
    if certificate.reference == "point":
        first = np.zeros(system.size)
    elif certificate.reference == "equilibrium":
        first = equilibrium
    offset = 10 ** rng.uniform(-2, 1) * weights / weights.max() * np.resize(sampler.signs, system.size)
    second = first + offset if histories is None else histories[1]
    errors = abs(simulate_states(system, second, times) - simulate_states(system, first, times))
    tolerance = SOLVER_ERROR * (abs(first).max() + abs(second).max() + 1)
    return float(((errors - tolerance) / np.maximum(certificate.envelope(times, second - first), tolerance))[1:].max())


def write_sum(weights, signal):
    """Return the formula g times the sum of `weights` times `signal`, a pattern in the sender's index."""
    return " + ".join(f"g*{w}*{signal.format(j)}" for j, w in enumerate(weights))


def draw_order(rng):
    return rng.uniform(0.5, 0.99) if rng.random() < 0.3 else 1


def measure_nonlinear_sums(rng):
    """High-order products, fuzzy minima and maxima, and a nonlinear function of an integral."""
    sampler = NetworkSampler(rng)
    a, b, n = sampler.draw_weights(), sampler.draw_weights(), sampler.n
    patterns = [
        "g*{w}*tanh(x{j}(t - 0.5))*cos(x{k})",
        "min(g*{w}*x{j}(t - 0.5), g*{v}*x{k}) + max(g*{v}*tanh(x{j}), g*{w}*sat(x{k}(t - 1)))",
        "g*{w}*tanh(distributed(exp(-s), x{j} + {v}*sin(x{k})))",
    ]
    pattern, equations = rng.choice(patterns), {}
    for i, (j, k) in enumerate(rng.integers(n, size=(n, 2))):
        terms = f"{write_sum(a[i], 'x{}(t - 1)')} + {pattern.format(w=b[i, j], v=b[i, k], j=j, k=k)}"
        equations[f"x{i}"] = f"-{sampler.decay[i]}*x{i} + {terms} + {rng.choice([0, 1])}*sin(t)"
    return measure_system(sampler, *find_system_boundary(rng, equations, "jacobian", draw_order(rng)))


def measure_inertial(rng):
    sampler = NetworkSampler(rng)
    a, f, equations = sampler.draw_weights(), sampler.draw_activation(["tanh", "1*"]), {}
    for i, damping in enumerate(2 * np.sqrt(sampler.decay) * rng.uniform(0.8, 2, sampler.n)):
        equations[f"x{i}"] = f"v{i}"
        equations[f"v{i}"] = f"-{damping}*v{i} - {sampler.decay[i]}*x{i} + {write_sum(a[i], f + '(x{}(t - 1))')}"
    sampler.signs = np.repeat(sampler.signs, 2) * np.tile([1, rng.choice([-1, 1])], sampler.n)
    return measure_system(sampler, *find_system_boundary(rng, equations, "jacobian", draw_order(rng)))


def measure_cohen_grossberg(is_forced, rng):
    sampler = NetworkSampler(rng)
    a, f = sampler.draw_weights(), sampler.draw_activation(["tanh", "1*"])
    delay, forcing = (rng.choice(["1", "1 - 0.6*sin(t)"]), "2*sin(t)") if is_forced else ("1", rng.choice([0, 0.7]))
    signal = f"{f}(x{{}}(t - ({delay})))"
    rows = {f"x{i}": f"-{sampler.decay[i]}*x{i} + {write_sum(a[i], signal)} + {forcing}" for i in range(sampler.n)}
    equations = {x: f"({rng.uniform(1.1, 2)} + sin({x} + {rng.uniform(0, 6)}))*({row})" for x, row in rows.items()}
    system, certificate = find_system_boundary(rng, equations, "cohen-grossberg" if is_forced else "jacobian", high=2.0)
    equilibrium = None if is_forced else nd.equilibria(nd.System(rows, system.params)).x[0]
    return measure_system(sampler, system, certificate, equilibrium=equilibrium)


def measure_amplified_delays(criterion, rng):
    """Delays of large slope and periodic decays. An amplification close to 1 makes the rate nearly exact."""
    sampler, is_periodic = NetworkSampler(rng), criterion.endswith("periodic")
    a, f = sampler.draw_weights(), sampler.draw_activation(["tanh", "1*"])
    delays = ["1 + 0.9*sin(t)", "7 + 0.4*cos(2*t)"] if is_periodic else ["1 + sin(5*t)", "2*abs(sin(t))"]
    signal, modulation = f"{f}(x{{}}(t - ({rng.choice(delays)})))", rng.choice([0, 0.3, 1.2 * is_periodic])
    depth, equations = rng.choice([0.01, 0.3]), {}
    for i, decay in enumerate(sampler.decay):
        row = f"-{decay}*(1 + {modulation}*sin(t + {i}))*x{i} + {write_sum(a[i], signal)} + sin(t)"
        equations[f"x{i}"] = f"(1 + {depth}*sin(x{i} + {rng.uniform(0, 6)}))*({row})"
    boundary = find_system_boundary(rng, equations, criterion, high=2.0, at_boundary=True, rate=0.05)
    return measure_system(sampler, *boundary, times=10 * TIMES)


def measure_invariant_box(rng):
    """The histories are corners of the box."""
    sampler = NetworkSampler(rng)
    a, b, n = sampler.draw_weights(), sampler.draw_weights(), sampler.n
    equations = {
        f"x{i}": f"-{sampler.decay[i]}*x{i} + {write_sum(a[i], 'x{}(t - 1)*x0')} + {write_sum(b[i] / 9, 'x{}')}"
        f" + {rng.choice([0, 0.05])}*sin(t)"
        for i in range(n)
    }
    system, certificate = find_system_boundary(rng, equations, "jacobian-invariant-box", draw_order(rng), high=2.0)
    low, high = certificate.values["low"], certificate.values["high"]
    corners = np.where(rng.random((2, n)) < 0.5, low, high)
    corners[1, 0] = low[0] + high[0] - corners[0, 0]
    excursion = abs(simulate_states(system, corners[0])[1:] - (low + high) / 2) / ((high - low) / 2)
    return max(measure_system(sampler, system, certificate, corners), excursion.max() - SOLVER_ERROR)


def measure_attracting_box(rng):
    """Both solutions must enter the box, and from then on the weighted error must decay at the rate."""
    sampler = NetworkSampler(rng)
    a = sampler.draw_weights()

    def make_model(scale):
        inputs = [f"{3 * sign} + 0.3*sin(t)" for sign in sampler.signs]
        return nd.Network(sampler.decay, nd.Coupling(scale * a, "tanh", 1), inputs), None, {}

    (net, _, _), certificate = find_boundary(rng, make_model, "jacobian-attracting-box")
    times = np.linspace(0, 60, 1201)
    runs = np.array([simulate_states(net, 5 * rng.normal(size=sampler.n), times) for _ in range(2)])
    low, high = certificate.values["attractor_low"], certificate.values["attractor_high"]
    is_inside = ((low <= runs) & (runs <= high)).all(axis=(0, 2))
    if (entry := np.flatnonzero(~is_inside).max(initial=0) + 1) > 1100:
        return np.inf
    errors = abs(runs[1] - runs[0])
    initial = (errors[entry : entry + 22] / certificate.witness["weights"]).max() * 1.01  # of the sampled history
    bounds = initial * np.exp(-certificate.rate * times[: -entry - 21, None]) * certificate.witness["weights"]
    return float(((errors[entry + 21 :] - SOLVER_ERROR) / np.maximum(bounds, SOLVER_ERROR)).max())


def draw_monotone_activation(sampler):
    return sampler.draw_activation(["sign", "step", "tanh(x) + sign(x)", "where(x > 0, 1 + tanh(x), -1)"])


def measure_monotone_columns(rng):
    sampler = NetworkSampler(rng)
    a, b, f, n = sampler.draw_weights(), sampler.draw_weights(), draw_monotone_activation(sampler), sampler.n
    is_delayed, feedback = rng.random() < 0.5, -np.diag(rng.uniform(0.5, 2, n))

    def make_model(scale):
        couplings = [nd.Coupling(feedback + scale * a * (1 - np.eye(n)), f)]
        couplings.append(nd.Coupling(scale * b, f if is_delayed else "tanh", 0.7))
        return nd.Network(sampler.decay, couplings, [f"{1 + i / 2}*sin(t + {i})" for i in range(n)]), None, {}

    (net, _, _), certificate = find_boundary(rng, make_model, "monotone-columns")
    first, second = rng.normal(size=(2, n)) * 10 ** rng.uniform(-1, 1)
    errors = abs(simulate_states(net, first) - simulate_states(net, second)).max(axis=1)
    constant = certificate.values["overshoot"] * abs(first - second).max() + certificate.values.get("offset", 0)
    return float(((errors - 1e-6) / np.maximum(constant * np.exp(-certificate.rate * TIMES), 1e-6))[1:].max())


def measure_monotone_inequality(rng):
    """There is no rate, so return the distance of two solutions at t = 25, relative to 1% of the initial one."""
    sampler = NetworkSampler(rng)
    rotation, b, f = (
        2 * rng.normal(size=(sampler.n, sampler.n)),
        sampler.draw_weights(),
        draw_monotone_activation(sampler),
    )
    undelayed, inputs = nd.Coupling(rotation - rotation.T - np.eye(sampler.n), f), 2 * rng.normal(size=sampler.n)

    def make_model(scale):
        return nd.Network(sampler.decay, [undelayed, nd.Coupling(scale * b, f, 0.7)], inputs), None, {}

    (net, _, _), _ = find_boundary(rng, make_model, "lmi-monotone")
    first, second = (simulate_states(net, 3 * rng.normal(size=sampler.n), np.array([0, 25])) for _ in range(2))
    return float(abs(first - second)[1].max() / (0.01 * abs(first - second)[0].max()))


def measure_periodic_weights(rng):
    sampler = NetworkSampler(rng)
    a, frequency, f = sampler.draw_weights(), rng.choice([1, 2, 5]), sampler.draw_activation(["linear", "tanh"])
    shapes = [f"1.5*sin({frequency}*t + {{}})", "2*cos(sqrt(2)*t + {})", f"3*(mod({frequency}*t + {{}}, 2) < 1) - 1.5"]
    shape, delay = rng.choice(shapes), str(rng.choice(["0", "0.4", "3", "1 + sin(3*t)"]))
    decay = [f"{d} + {shape.format(rng.uniform(0, 6))}" for d in sampler.decay]
    weights = [[f"g*{w}*(1.5 + {shape.format(1)})" for w in row] for row in a]
    return measure_at_boundary(
        sampler,
        lambda scale: (nd.Network(decay, nd.Coupling(weights, f, delay), params={"g": scale}), None, {}),
        "periodic-weights",
        high=2.0,
    )


def measure_sinusoidal_decay(rng):
    sampler = NetworkSampler(rng)
    make_network = draw_network_family(sampler, rng.uniform(0, 3))
    sampler.decay = [f"{d} + 2*sin({rng.uniform(2, 5)}*t + 1) - cos({rng.uniform(2, 9)}*t)" for d in sampler.decay]
    return measure_at_boundary(sampler, make_network, "sinusoidal-decay")


def measure_control_formulas(rng):
    sampler = NetworkSampler(rng)
    make_uncontrolled = draw_network_family(sampler, 1.0, input="cos(t)")
    criterion, formula = [
        ("jacobian", "-e - e**3 + 0.5*tanh(e(t - 0.3))*cos(x)"),
        ("jacobian", "-(y - x) - 0.01*sign(e) + 0.5*e(t - 0.3)"),
        ("comparison-componentwise", "-2*y + 2*x + 0.5*(tanh(y) - tanh(x))"),
        ("periodic-weights", "-4*e*(mod(t, 1) < 0.5) + e"),
    ][rng.integers(4)]
    return measure_at_boundary(sampler, lambda s: (make_uncontrolled(s)[0], nd.FormulaControl(formula), {}), criterion)


def measure_leakage(rng):
    """The envelope is loose, so the linear network with the longest delay must also be stable, at the rate."""
    sampler = NetworkSampler(rng)
    order, a, f = (
        rng.choice([1, rng.uniform(0.7, 0.99)]),
        sampler.draw_weights(),
        sampler.draw_activation(["linear", "tanh"]),
    )
    delay = rng.uniform(0.05, 1.2 if order == 1 else 0.3) / sampler.decay.max() ** (1 / order)
    modulation, kernel = [("1", "exp(-s)"), ("(1 + 0.05*sin(t))", None), ("1", None)][rng.integers(3)]
    leak = np.where(np.eye(sampler.n), [f"-{c}*{modulation}" for c in sampler.decay], "0")
    leakage = nd.Coupling(leak, delay=f"{delay}*(1 - {rng.choice([0, 0.2 if order == 1 else 0.01])}*(1 + sin(7*t)))")

    def make_model(scale):
        return nd.Network(0, [leakage, nd.Coupling(scale * a, f, 0.5, kernel)], order=order), None, {}

    arguments, certificate = find_boundary(rng, make_model, "leakage-delay")
    couplings = [
        nd.Coupling(-np.diag(sampler.decay), delay=delay),
        replace(arguments[0].couplings[1], activation="linear"),
    ]
    linear = nd.equilibria(nd.Network(0, couplings, order=order))
    if not linear.stable[0]:
        return np.inf
    rate_ratio = certificate.rate / -linear.roots[0, 0].real if certificate.rate else 0.0
    return max(sampler.measure_ratio(arguments, certificate, t_end=40.0), rate_ratio)


def measure_adaptive_caputo(rng):
    """Return max V(t)/V(0) for gains of the neurons' order, or the last error over 5% of the largest if larger."""
    sampler, order, gain_order = NetworkSampler(rng), rng.uniform(0.6, 0.99), [None, 1][rng.integers(2)]
    a, b, rates = sampler.draw_weights(), sampler.draw_weights(), rng.uniform(0.5, 3, 2)
    net = nd.Network(sampler.decay, [nd.Coupling(2 * a, "tanh"), nd.Coupling(2 * b, "tanh", 1)], "sin(t)", order)
    controller = nd.AdaptiveControl(*rates, order=gain_order)
    assert nd.certify(net, controller, criteria="adaptive-caputo").proves("synchronization")
    drive, response = rng.normal(size=(2, sampler.n))
    run = nd.synchronize(net, controller, 40, drive=drive, response=response)
    bound = 4 * (abs(a) + abs(b)).sum(axis=1)
    v = run.error**2 + run.gains["gain"] ** 2 / rates[0] + (run.gains["sign"] - bound) ** 2 / rates[1]
    return max(0 if gain_order else (v[1:] / v[0]).max() - 1e-5, abs(run.error[-1]).max() / abs(run.error).max() / 0.05)


def measure_interval_weights(rng):
    """The simulated network has the bounds of largest magnitude, or random weights."""
    sampler = NetworkSampler(rng)
    a, f = sampler.draw_weights(), sampler.draw_activation()
    inner = a * rng.uniform(-1, 1, a.shape)

    def make_model(scale):
        weights = nd.Uncertain(scale * np.minimum(a, inner), scale * np.maximum(a, inner))
        return nd.Network(sampler.decay, nd.Coupling(weights, f, 0.8), "sin(t)", params={"g": scale}), None, {}

    (net, _, _), certificate = find_boundary(rng, make_model, "comparison-componentwise")
    vertex = net.replace(couplings=nd.Coupling(net.params["g"] * a, f, 0.8))
    selected = vertex if rng.random() < 0.7 else net.select_weights(int(rng.integers(1000)))
    return sampler.measure_ratio((selected, None, {}), certificate)


def measure_max_delay(is_varying, rng):
    """Scale two delays to the certified bound. Held at their suprema they must leave every root stable."""
    decay, gains, lengths = rng.uniform(0, 0.5), rng.uniform(0.3, 1.5, 2), rng.uniform(0.2, 1, 2)
    shapes = [("1", 1), ("abs(sin(t/9)*sin(2*t/9))", 4 / 27**0.5), ("(1 + sin(t/5))/2", 1), ("t*exp(-t/9)/9", 1 / np.e)]
    (first, first_supremum), (second, second_supremum) = (
        shapes[k] for k in rng.integers(4 if is_varying else 1, size=2)
    )
    suprema = lengths * [first_supremum, second_supremum]

    def make_network(delays):
        return nd.Network(
            decay, [nd.Coupling([[-gain]], delay=delay) for gain, delay in zip(gains, delays, strict=True)]
        )

    def scale_delays(scale):
        return [f"{scale * length}*{shape}" for length, shape in zip(lengths, (first, second), strict=True)]

    margin = nd.max_delay(make_network(scale_delays(1)), slope=0.9 if is_varying else None, effort=0)
    assert margin.certified > 0
    assert margin.verify()
    scale = margin.certified / suprema.max()
    if nd.equilibria(make_network(scale * suprema)).roots[0, 0].real > 0:
        return np.inf
    x = abs(simulate_states(make_network(scale_delays(scale)), 1, np.linspace(0, 200, 2001)))
    return float(max(x[1500:].max() / x[:1500].max(), margin.certified / margin.critical if not is_varying else 0))


def measure_rescaled_time(rng):
    """Certify a network in another unit of time, and apply the converted envelope to the original network."""
    sampler, unit = NetworkSampler(rng), 10 ** rng.uniform(-8, 8)
    criterion = str(rng.choice(["comparison-componentwise", "jacobian", "leakage-delay", "lmi-constant-delay"]))
    a, is_leaky = sampler.draw_weights(), criterion.startswith("l")

    def make_model(scale, unit=unit):
        couplings = [nd.Coupling(scale * unit * a, "tanh", 0.3 / unit)]
        couplings += [nd.Coupling(-np.diag(unit * sampler.decay), delay=0.3 / unit)] * is_leaky
        return nd.Network(unit * sampler.decay * (not is_leaky), couplings, params={"g": scale}), None, {}

    (net, _, _), certificate = find_boundary(rng, make_model, criterion, high=2.0, effort=0)
    original = make_model(net.params["g"], 1.0)
    if not nd.certify(original[0], criteria=criterion, effort=0)[criterion].proved:
        return np.inf
    envelope = replace(certificate.envelope, rate=certificate.envelope.rate / unit)
    return sampler.measure_ratio(
        original,
        replace(
            certificate, envelope=envelope, reference="solution" if certificate.reference == "solution" else "point"
        ),
    )


CLASSES = {
    "high-order and fuzzy": measure_nonlinear_sums,
    "inertial": measure_inertial,
    "Cohen-Grossberg, equilibrium": partial(measure_cohen_grossberg, False),
    "Cohen-Grossberg, forced": partial(measure_cohen_grossberg, True),
    "Cohen-Grossberg, rows": partial(measure_amplified_delays, "cohen-grossberg-rows"),
    "Cohen-Grossberg, periodic": partial(measure_amplified_delays, "cohen-grossberg-periodic"),
    "invariant box": measure_invariant_box,
    "attracting box": measure_attracting_box,
    "monotone jumps, columns": measure_monotone_columns,
    "monotone jumps, LMI": measure_monotone_inequality,
    "stable on average": measure_periodic_weights,
    "sinusoidal decays": measure_sinusoidal_decay,
    "control formulas": measure_control_formulas,
    "leakage delays": measure_leakage,
    "adaptive, Caputo orders": measure_adaptive_caputo,
    "interval weights": measure_interval_weights,
    "max_delay, several delays": partial(measure_max_delay, False),
    "max_delay, varying delays": partial(measure_max_delay, True),
    "rescaled time": measure_rescaled_time,
}
