"""The inputs of `surface`: for each feature, a function from a size to the work that is timed."""

from collections.abc import Callable
from functools import partial

import numpy as np

import neurodyn as nd

CASES: dict[str, tuple[Callable, tuple[int, int, int], int]] = {}


def register_case(name: str, sizes: tuple[int, int, int], power: int = 1):
    """Register a function from a size to the work that is timed, which has to grow like size**power."""

    def register_function(prepare_case):
        CASES[name] = prepare_case, sizes, power
        return prepare_case

    return register_function


def draw_normal(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=shape)


def draw_weights(n: int, gain: float, seed: int = 0) -> np.ndarray:
    return gain * draw_normal(n, n, seed=seed) / np.sqrt(n)


def make_network(n: int, gain: float = 0.6, decay=1, order=1, input="2*sin(t)", **delayed) -> nd.Network:
    """Random, dense and forced, so that it is about as lively at every size."""
    couplings = [nd.Coupling(draw_weights(n, gain), "tanh"), nd.Coupling(draw_weights(n, gain, 1), "tanh", **delayed)]
    return nd.Network(decay, couplings, input, order=order, params={"tau": 1})


def make_stable_network(n: int, delay=1) -> nd.Network:
    """Globally stable."""
    return make_network(n, 0.4 / np.sqrt(n), input=0.1, delay=delay)


def make_memristive_network(n: int) -> nd.Network:
    a = draw_weights(n, 1.5)
    switched = nd.Coupling(nd.Memristive(a, 0.8 * a), "sat")
    return nd.Network(1, [switched, nd.Coupling(draw_weights(n, 1.5, 1), "sat", delay="1 + 0.5*sin(t)")])


def make_bistable_network(n: int) -> nd.Network:
    """2^n stable equilibria among 3^n."""
    return nd.Network(1, nd.Coupling(3 * np.eye(n) + draw_weights(n, 0.1), "tanh"))


def prepare_simulation(model, t_end: float, **options):
    return lambda: nd.simulate(model, t_end, draw_normal(*model.shape), times=np.linspace(0, t_end, 101), **options)


def simulate_chaos(t_end: float) -> nd.Solution:
    return nd.simulate(nd.load_model("two-neuron-chaos"), t_end, [0.4, 0.6])


def draw_patterns(n: int) -> np.ndarray:
    return np.sign(draw_normal(20, n))


def make_sylvester_data(n: int) -> Callable[[float], tuple]:
    u, v, w = (draw_weights(n, 0.5, seed) for seed in range(3))
    return lambda t: (3 * np.eye(n) + np.sin(t) * u, np.cos(t) * v, w)


for title, sizes, power, build in [
    ("one delay", (2, 100, 1000), 2, lambda n: make_network(n, delay=1)),
    ("a delay for each connection", (2, 10, 100), 2, lambda n: make_network(n, delay=0.5 + abs(draw_normal(n, n)))),
    ("a state-dependent delay", (2, 50, 500), 2, lambda n: make_network(n, delay="1 + 0.5*tanh(x1)")),
    ("Caputo order", (2, 50, 500), 2, lambda n: make_network(n, order=0.8, delay=1)),
    ("stiff", (2, 50, 500), 2, lambda n: make_network(n, decay=np.geomspace(1, 1e6, n), delay=1)),
    ("memristive", (2, 10, 100), 3, make_memristive_network),  # the number of switches grows too
    ("exponential kernel", (2, 100, 1000), 2, lambda n: make_network(n, kernel="exp(-s)")),
    ("power-law kernel", (2, 30, 300), 2, lambda n: make_network(n, kernel="(1 + s)^-2")),
    ("singular kernel on a window", (2, 30, 300), 2, lambda n: make_network(n, kernel="0.5*s^-0.5", window=1)),
]:
    register_case(f"simulate, {title}: neurons", sizes, power)(lambda n, build=build: prepare_simulation(build(n), 30))


@register_case("simulate, quaternions: neurons", (2, 30, 300), 2)
def prepare_quaternions(n):
    coupling = nd.Coupling(0.4 * draw_normal(n, n, 4) / np.sqrt(n), "tanh", delay=1)
    return prepare_simulation(nd.Network(1, coupling, "2*sin(t)", algebra="quaternion"), 30)


@register_case("simulate, sparse: neurons", (10, 3000, 30_000))
def prepare_sparse(n):
    from scipy.sparse import diags_array

    ring = diags_array(list(draw_normal(4, n)), offsets=[-3, -1, 1, 2], shape=(n, n))
    return prepare_simulation(nd.Network(1, nd.Coupling(ring, "tanh", delay=1)), 30)


@register_case("simulate, System: equations", (3, 100, 1000))
def prepare_system(n):
    ring = {f"x{i}": f"-x{i} - 2*tanh(x{(i + 1) % n}(t - 1)) + 0.1*sin({i + 1}/{n}*t)" for i in range(n)}
    return lambda: prepare_simulation(nd.System(ring), 30)()


@register_case("simulate, one delay: horizon", (100, 10_000, 100_000))
def prepare_long_run(t_end):
    return prepare_simulation(nd.load_model("two-neuron-chaos"), t_end)


@register_case("simulate, Caputo order: horizon", (10, 1000, 10_000))
def prepare_long_caputo_run(t_end):
    return prepare_simulation(nd.load_model("two-neuron-chaos").replace(order=0.95), t_end)


@register_case("simulate, impulses: count", (10, 3000, 30_000))
def prepare_impulses(count):
    return prepare_simulation(
        make_network(2, delay=1).replace(impulses=nd.Impulses(every=0.7, gain=0.8, add=0.1)), 0.7 * count
    )


@register_case("simulate, discrete: steps", (100, 20_000, 200_000))
def prepare_discrete(steps):
    return prepare_simulation(make_network(4, order=nd.VariableOrder(0.7, h=0.05)), 0.05 * steps)


@register_case("synchronize, adaptive: neurons", (2, 10, 100), 3)
def prepare_synchronize(n):
    net = make_memristive_network(n)
    return lambda: nd.synchronize(net, nd.AdaptiveControl(), 10, drive=draw_normal(n), response=draw_normal(n, seed=1))


@register_case("ensemble: members", (10, 2000, 20_000))
def prepare_ensemble(count):
    return lambda: nd.ensemble(make_network(4, delay=1), 20, histories=draw_normal(count, 4), threads=1)


@register_case("sweep over the delay: points", (10, 500, 5000))
def prepare_sweep(count):
    grid = {"tau": np.linspace(0.5, 3, count)}
    return lambda: nd.sweep(make_network(4, delay="tau"), 50, grid, history=0.5, reduce=["min", "max"], threads=1)


@register_case("sweep over the order: points", (3, 20, 200))
def prepare_order_sweep(count):
    grid = {"tau": np.linspace(0.5, 1, count)}
    return lambda: nd.sweep(make_network(4, order="tau", delay=1), 20, grid, history=0.5, reduce="max", threads=1)


@register_case("bifurcation: values", (10, 200, 2000))
def prepare_bifurcation(count):
    glass, grid = nd.load_model("mackey-glass"), {"tau": np.linspace(5, 25, count)}
    return lambda: nd.bifurcation(glass, 2000, grid, history=1.2, threads=1)


@register_case("equilibria, globally stable: neurons", (2, 20, 200), 3)
def prepare_equilibrium(n):
    return lambda: nd.equilibria(make_stable_network(n))


@register_case("equilibria, multistable: count", (9, 81, 729))
def prepare_equilibria(count):
    return lambda: nd.equilibria(make_bistable_network(round(np.log(count) / np.log(3))))


@register_case("basins: histories", (100, 4000, 40_000))
def prepare_basins(count):
    return lambda: nd.basins(
        make_bistable_network(2), {"x1": (-4, 4), "x2": (-4, 4)}, points=round(count**0.5), threads=1
    )


@register_case("lyapunov, 3 exponents: neurons", (2, 10, 100), 2)
def prepare_lyapunov(n):
    return lambda: nd.lyapunov(make_network(n, delay=1), 500, history=draw_normal(n), count=3)


@register_case("certify: neurons", (2, 30, 300), 2)
def prepare_certify(n):
    return lambda: nd.certify(make_stable_network(n, "1 + 0.5*sin(t)"))


@register_case("design_controller: neurons", (2, 30, 300), 2)
def prepare_design(n):
    return lambda: nd.design_controller(make_memristive_network(n), rate=0.5)


@register_case("max_delay: neurons", (1, 3, 12), 3)  # the matrix inequalities stop at 14
def prepare_max_delay(n):
    return lambda: nd.max_delay(nd.Network(1, nd.Coupling(draw_weights(n, 0.1) - 2 * np.eye(n), "tanh", delay=1)))


@register_case("zeroing.solve: rows", (2, 10, 100), 3)
def prepare_zeroing(n):
    at, z = make_sylvester_data(n), nd.zeroing
    problem = z.Sylvester(*(lambda t, k=k: at(t)[k] for k in range(3)))
    return lambda: z.solve(problem, z.VFFTNN(alpha=1, lam=0.2), 2, times=np.linspace(0, 2, 51))


@register_case("tracker, 300 samples: rows", (2, 12, 120), 3)
def prepare_tracker(n):
    samples = [(t, *make_sylvester_data(n)(t)) for t in np.arange(300) / 1000]

    def run_case():
        sylvester_tracker = nd.zeroing.SylvesterTracker(tol=1e-10)
        return [sylvester_tracker.update(*sample) for sample in samples]

    return run_case


@register_case("memory, store 20 patterns: neurons", (64, 200, 2000), 2)
def prepare_store(n):
    return lambda: nd.Memory.store(draw_patterns(n))


@register_case("memory, recall 20 probes: neurons", (64, 200, 2000), 2)
def prepare_recall(n):
    memory, probes = nd.Memory.store(draw_patterns(n)), draw_patterns(n) * np.sign(draw_normal(20, n, seed=1) + 1.3)
    return lambda: memory.recall(probes, threads=1)


for title, use in {
    "save and load": lambda sol: (sol.save("run.npz"), nd.load("run.npz")),
    "CSV": lambda sol: sol.to_csv("run.csv"),
    "plot": lambda sol: sol.plot("run.png"),
}.items():
    register_case(f"{title}: horizon", (100, 5000, 50_000))(lambda t_end, use=use: partial(use, simulate_chaos(t_end)))


@register_case("plot: neurons", (2, 100, 1000))
def prepare_large_plot(n):
    sol = nd.simulate(make_network(n, delay=1), 30, draw_normal(n))
    return lambda: sol.plot("run.png")


@register_case("save and load a model: neurons", (2, 100, 1000), 2)
def prepare_model_file(n):
    net = make_network(n, delay=1)
    return lambda: (nd.save_model(net, "net.toml"), nd.load_model("net.toml"))


@register_case("simulate, neutral: neurons", (2, 50, 500), 2)
def prepare_neutral(n):
    net = make_network(n, delay=1)
    neutral = nd.Coupling(draw_weights(n, 0.2, 2), delay=0.7, derivative=True)
    return prepare_simulation(net.replace(couplings=[*net.couplings, neutral]), 30)


def make_markov_network(n: int) -> nd.Network:
    weights = nd.Switched([draw_weights(n, 1, seed) for seed in range(2)], by="r")
    return nd.Network(1, nd.Coupling(weights, "tanh", delay=1), 0.5, params={"r": nd.MarkovChain([[-2, 2], [1, -1]])})


@register_case("simulate, Markov switching: neurons", (2, 50, 500), 2)
def prepare_markov(n):
    return prepare_simulation(make_markov_network(n), 30, seed=0)


def make_noisy_network(n: int) -> nd.Network:
    return make_network(n, delay=1).replace(noise="0.2*x")


@register_case("simulate, noise: neurons", (2, 20, 200), 2)
def prepare_noise(n):
    return prepare_simulation(make_noisy_network(n), 30, seed=0)


@register_case("simulate, noise and memristive weights: neurons", (2, 10, 100), 2)
def prepare_noisy_memristors(n):
    return prepare_simulation(make_memristive_network(n).replace(noise=0.1), 30, seed=0)


@register_case("simulate, noise and Caputo order: horizon", (10, 100, 1000))
def prepare_noisy_caputo_run(t_end):
    return prepare_simulation(make_network(4, order=0.9, delay=1).replace(noise=0.1), t_end, seed=0)


@register_case("ensemble, moments under noise: paths", (10, 500, 5000))
def prepare_moments(count):
    return partial(
        nd.ensemble, make_noisy_network(4), 10, history=0.5, paths=count, seed=0, reduce="moments", threads=1
    )


@register_case("simulate, a recorded input: samples", (100, 10_000, 100_000))
def prepare_signal(count):
    signal = nd.Signal(np.linspace(0, 30, count), draw_normal(count))
    return prepare_simulation(make_network(4, delay=1, input=signal), 30)


@register_case("simulate, events: spiking neurons", (2, 10, 100), 3)  # the number of spikes grows too
def prepare_events(n):
    events = [nd.Event(f"x{i + 1} >= 1", set={f"x{i + 1}": 0}) for i in range(n)]
    return lambda: nd.simulate(make_network(n, delay=1, input=2).replace(events=events), 30, 0)


@register_case("simulate, a ring of chaotic nodes: nodes", (10, 300, 3000))
def prepare_graph(count):
    from scipy.sparse import eye_array

    return prepare_simulation(nd.couple(nd.load_model("two-neuron-chaos"), eye_array(count, k=1), 0.5), 20)


for title, controller, power in [
    ("sampled", nd.Sampled(nd.LinearControl(-4), 0.05), 2),
    ("event-triggered", nd.EventTriggered(nd.LinearControl(-4), "abs(e - e_held) >= 0.2*abs(e) + 0.01"), 3),
    ("fixed-time", nd.FixedTimeControl(-4, 1), 2),
]:
    register_case(f"synchronize, {title}: neurons", (2, 10, 100), power)(
        lambda n, controller=controller: partial(
            nd.synchronize,
            make_network(n, delay=1),
            controller,
            10,
            drive=draw_normal(n),
            response=draw_normal(n, seed=1),
        )
    )


def make_hopf_network(n: int) -> nd.Network:
    """Its equilibrium loses stability as the delay tau grows."""
    coupling = nd.Coupling(draw_weights(n, 0.2) - 2 * np.eye(n), "tanh", delay="tau")
    return nd.Network("c", coupling, 0.1 * draw_normal(n), params={"tau": 0.5, "c": 1})


@register_case("continuation: neurons", (2, 6, 60), 4)  # the number of Hopf points grows too
def prepare_continuation(n):
    return lambda: nd.continuation(make_hopf_network(n), {"tau": (0.5, 2)}, x=0)


@register_case("periodic orbits: neurons", (1, 2, 8), 3)
def prepare_orbits(n):
    branch = nd.continuation(make_hopf_network(n), {"tau": (0.5, 2)}, x=0)
    return lambda: branch.follow(branch.special_points[0])


@register_case("stability_chart: neurons", (1, 2, 8), 4)
def prepare_chart(n):
    return lambda: nd.stability_chart(make_hopf_network(n), {"tau": (0.5, 2), "c": (0.5, 1.5)}, x=0)


@register_case("sweep of the largest exponent: points", (10, 100, 1000))
def prepare_exponent_sweep(count):
    grid = {"tau": np.linspace(0.5, 3, count)}
    return lambda: nd.sweep(make_network(4, delay="tau"), 200, grid, history=0.5, reduce="exponents", threads=1)


for title, use in {"poincare": lambda sol: nd.poincare(sol, "x1"), "zero_one_test": nd.zero_one_test}.items():
    register_case(f"{title}: horizon", (2000, 5000, 50_000))(lambda t_end, use=use: partial(use, simulate_chaos(t_end)))


@register_case("constrained tracker, 300 samples: unknowns", (3, 15, 150), 3)
def prepare_program_tracker(n):
    hessian, (u, v) = np.eye(n) + draw_weights(n, 1) @ draw_weights(n, 1).T, draw_normal(2, n)

    def run_case():
        tracker = nd.zeroing.QuadraticProgramTracker(tol=1e-9)
        return [tracker.update(t, hessian, 3 * u + t * v, lower=-1, upper=1) for t in np.arange(300) / 1000]

    return run_case


@register_case("dense memory, recall 20 probes: patterns", (20, 200, 2000))
def prepare_dense_recall(count):
    patterns = np.sign(draw_normal(count, 128))
    memory = nd.Memory.store(patterns, design="dense")
    return lambda: memory.recall(patterns[:20] * np.sign(draw_normal(20, 128, seed=1) + 1.3), threads=1)


def prepare_model_command(command: str, build: Callable, **sections) -> Callable[[int], str]:
    def prepare_case(n: int) -> str:
        model = build(n)
        nd.save_model(model, "net.toml", simulate={"t_end": 30, "history": draw_normal(n)}, **sections)
        return command

    return prepare_case


def prepare_discrete_command(steps: int) -> str:
    model = make_network(4, order=nd.VariableOrder(0.7, h=0.05))
    nd.save_model(model, "net.toml", simulate={"t_end": 0.05 * steps, "history": 0.5})
    return "run net.toml"


def prepare_track_command(n: int) -> str:
    times = np.arange(300) / 1000
    np.savez(
        "samples.npz", t=times, **dict(zip("UVW", zip(*map(make_sylvester_data(n), times), strict=True), strict=True))
    )
    return "track samples.npz"


def prepare_recall_command(n: int) -> str:
    nd.Memory.store(draw_patterns(n)).save("memory.npz")
    np.save("patterns.npy", draw_patterns(n))
    return "memory recall memory.npz patterns.npy"


def prepare_store_command(n: int) -> str:
    np.save("patterns.npy", draw_patterns(n))
    return "memory store patterns.npy --out memory.npz"


PAIR = {"synchronize": {"response": 0.5}}
COMMANDS: dict[str, tuple[Callable[[int], str], tuple[int, int]]] = {
    "run: neurons": (prepare_model_command("run net.toml", lambda n: make_network(n, delay=1)), (2, 1000)),
    "run, Caputo order: neurons": (
        prepare_model_command("run net.toml", lambda n: make_network(n, order=0.8, delay=1)),
        (2, 500),
    ),
    "run, synchronize: neurons": (
        prepare_model_command("run net.toml", lambda n: make_network(n, delay=1), **PAIR),
        (2, 500),
    ),
    "run, discrete: steps": (prepare_discrete_command, (100, 200_000)),
    "sweep: points": (lambda count: f"sweep mackey-glass --vary tau=5:25:{count} --reduce max", (10, 5000)),
    "bifurcation: values": (lambda count: f"bifurcation mackey-glass --vary tau=5:25:{count}", (10, 2000)),
    "equilibria: neurons": (prepare_model_command("equilibria net.toml", make_stable_network), (2, 200)),
    "basins: points on an axis": (
        lambda n: prepare_model_command(
            f"basins net.toml --axis x1=-4:4 --axis x2=-4:4 --points {n}", make_bistable_network
        )(2),
        (10, 200),
    ),
    "lyapunov: neurons": (
        prepare_model_command("lyapunov net.toml --t-end 500", lambda n: make_network(n, delay=1)),
        (2, 100),
    ),
    "certify and design: neurons": (
        prepare_model_command("certify net.toml --design 0.5", make_stable_network),
        (2, 300),
    ),
    "run, Markov switching: neurons": (prepare_model_command("run net.toml", make_markov_network), (2, 500)),
    "run, noise: neurons": (prepare_model_command("run net.toml", make_noisy_network), (2, 200)),
    "run, noise: paths": (
        lambda count: prepare_model_command(f"run net.toml --paths {count}", make_noisy_network)(2),
        (10, 2000),
    ),
    "continuation: neurons": (
        prepare_model_command("continuation net.toml --vary tau=0.5:2 --x 0", make_hopf_network),
        (2, 20),
    ),
    "chart: neurons": (
        prepare_model_command("chart net.toml --vary tau=0.5:2 --vary c=0.5:1.5 --x 0", make_hopf_network),
        (2, 6),
    ),
    "poincare: horizon": (lambda t_end: f"poincare two-neuron-chaos --surface x1 --set t_end={t_end}", (2000, 50_000)),
    "chaos: horizon": (lambda t_end: f"chaos two-neuron-chaos --set t_end={t_end}", (2000, 50_000)),
    "track, 300 samples: rows": (prepare_track_command, (2, 120)),
    "memory store: neurons": (prepare_store_command, (64, 2000)),
    "memory recall: neurons": (prepare_recall_command, (64, 2000)),
}
