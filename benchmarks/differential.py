"""A seeded differential run on random networks: `python benchmarks/differential.py [FIRST_SEED END_SEED]`.

Each model runs under default settings as written, with time and single states rescaled by 1e-9 to 1e9, and with its
activations rewritten to equal formulas. These runs are too short for the Taylor stepper, so one of the three is
repeated with that stepper forced on. All are compared with a tight run, in units of rtol times each state's peak. The
tight run is compared with the fixed-step scheme of `differential_reference`, to that scheme's own accuracy.
"""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from unittest import mock

import numpy as np
from differential_reference import ACTIVATIONS, T_END, TIMES, RandomModel, draw_model, solve_fixed_step
from harness import Row

import neurodyn as nd
from neurodyn.engine.taylor import cost

RTOL, TIGHT_RTOL = 1e-6, 1e-9
MAX_ERROR = 10.0  # in tolerances
MAX_AMPLIFICATION = 10.0  # of a perturbation of the history; a model above it is not judged on accuracy
MAX_STEPS = 20_000  # in a run under default settings
TIMEOUT_SECONDS = 5.0  # of CPU time, for any run

VARIANTS = ("plain", "rescaled", "rewritten")
_REWRITTEN = {
    "x": "relu(x) - relu(-x)",
    "tanh(x)": "2*sigmoid(2*x) - 1",
    "sat(x)": "(abs(x + 1) - abs(x - 1))/2",
    "sigmoid(x)": "1/(1 + exp(-x))",
    "relu(x)": "(x + abs(x))/2",
    "log(1 + exp(x))": "max(x, 0) + log1p(exp(-abs(x)))",
    "atan(x)": "asin(x/sqrt(1 + x^2))",
    "sin(x)": "cos(x - pi/2)",
    "cos(x)": "1 - 2*sin(x/2)^2",
    "sign(x)": "sign(tanh(x))",
    "step(x)": "(1 + sign(x))/2",
}


@dataclass(frozen=True)
class Finding:
    """`kind` is "inaccurate", "stopped", "crawled", "reference mismatch" or "magnifying"."""

    seed: int
    variant: str
    kind: str
    detail: str


def build_network(model: RandomModel, time_scale: float, scales: np.ndarray, is_rewritten: bool) -> nd.Network:
    """The network of the states scales*x, in the time time_scale*t."""
    rate, t = time_scale**-model.order, f"(t*{1 / time_scale!r})"
    gains, delay = rate * scales[:, None], model.delay * time_scale

    def format_activation(index: int) -> str | list[str]:
        formula = _REWRITTEN[ACTIVATIONS[index]] if is_rewritten else ACTIVATIONS[index]
        if (scales == 1).all():
            return formula
        template = formula.replace("exp", "E").replace("x", "(x*{0})").replace("E", "exp")
        return [template.format(1 / scale) for scale in scales.tolist()]

    weights = gains * model.weights
    if model.threshold < np.inf:
        weights = nd.Memristive(weights, gains * model.outside_weights, model.threshold * scales)
    couplings = [nd.Coupling(weights, format_activation(model.activation))]
    if model.delayed_weights.any():
        varying_delay = f"{delay!r}*(1 + {model.delay_variation!r}*sin({t}))"
        activation = format_activation(model.delayed_activation)
        couplings.append(
            nd.Coupling(gains * model.delayed_weights, activation, varying_delay if model.delay_variation else delay)
        )
    if model.kernel_weights.any():
        kernel_rate, window = model.kernel_rate / time_scale, model.window * time_scale
        kernel = {"kernel": f"{kernel_rate!r}*exp(-{kernel_rate!r}*s)", "window": window if window < np.inf else None}
        couplings.append(nd.Coupling(gains * model.kernel_weights, format_activation(1), **kernel))
    pulse = f"exp(-(({t} - {model.pulse_time!r})*{1 / model.pulse_width!r})^2)"
    inputs = [
        f"{gain * amplitude}*sin({frequency / time_scale}*t)" + (f" + {gain * height}*{pulse}" if height else "")
        for gain, amplitude, frequency, height in zip(
            gains[:, 0], model.amplitudes, model.frequencies, model.pulse_heights, strict=True
        )
    ]
    impulses = None
    if model.impulse_period < np.inf:
        period, memory = model.impulse_period * time_scale, "keep" if model.order < 1 else None
        impulses = nd.Impulses(every=period, gain=model.impulse_gain, add=0.2 * scales, memory=memory)
    return nd.Network(rate * model.decays, couplings, inputs, order=model.order, impulses=impulses)


def run_variant(model: RandomModel, variant: str, history_factor: float = 1.0) -> tuple[np.ndarray, int]:
    """The states of `variant` at TIMES, in the original units, and its step count."""
    is_rescaled = variant.startswith("rescaled")
    time_scale, scales = (model.time_scale, model.state_scales) if is_rescaled else (1.0, np.ones(len(model.decays)))
    network = build_network(model, time_scale, scales, variant.startswith("rewritten"))
    deadline = time.process_time() + TIMEOUT_SECONDS

    def check_deadline(fraction: float) -> None:
        if time.process_time() > deadline:
            raise TimeoutError(f"timeout at t = {fraction * T_END:.6g}")

    run_count = 1e30 if variant.endswith("Taylor") else cost.REPAYING_RUN_COUNT
    with mock.patch.object(cost, "REPAYING_RUN_COUNT", run_count):
        solution = nd.simulate(
            network,
            T_END * time_scale,
            model.history * scales * history_factor,
            times=TIMES * time_scale,
            rtol=TIGHT_RTOL if variant == "tight" else RTOL,
            progress=check_deadline,
        )
    return solution.x / scales, solution.stats["steps"]


def check_model(seed: int, includes_taylor: bool = True) -> list[Finding]:
    """The findings of all variants of the model of `seed`."""
    model, findings, states = draw_model(seed), [], {}
    taylor_variants = [f"{VARIANTS[seed % len(VARIANTS)]}, Taylor"] if includes_taylor else []
    for variant in ("tight", *VARIANTS, *taylor_variants):
        try:
            states[variant], step_count = run_variant(model, variant)
        except (nd.SolverError, nd.ModelError, TimeoutError) as error:
            findings.append(Finding(seed, variant, "crawled" if type(error) is TimeoutError else "stopped", str(error)))
            continue
        if step_count > MAX_STEPS and variant != "tight":
            findings.append(Finding(seed, variant, "crawled", f"{step_count} steps"))
    if (tight := states.pop("tight", None)) is None:
        return findings
    peaks, mismatches = np.maximum(np.abs(tight).max(axis=0), np.abs(model.history)), []
    for variant, x in states.items():
        if not (error := (np.abs(x - tight) / peaks).max() / RTOL) <= MAX_ERROR:
            mismatches.append(Finding(seed, variant, "inaccurate", f"{error:.3g} tolerances"))
    reference, accuracy = solve_fixed_step(model)
    if not np.abs(reference - tight).max() <= accuracy:  # both grids may miss a brief excursion over a threshold
        reference, accuracy = solve_fixed_step(model, 38_400)
    if not (error := np.abs(reference - tight).max()) <= accuracy:
        mismatches.append(Finding(seed, "tight", "reference mismatch", f"{error:.3g}, above {accuracy:.3g}"))
    if mismatches:
        amplification = (np.abs(run_variant(model, "tight", 1 + 1e-4)[0] - tight) / peaks).max() / 1e-4
        if amplification > MAX_AMPLIFICATION:
            mismatches = [Finding(seed, "tight", "magnifying", f"by {amplification:.3g}")]
    return findings + mismatches


def generate_rows(seeds: range = range(5000)) -> Iterator[Row]:
    """Count the models with each kind of finding. The findings themselves go to stderr."""
    counts: Counter[str] = Counter()
    for seed in seeds:
        findings = check_model(seed)
        counts.update({finding.kind for finding in findings})
        for finding in findings:
            summary = f"{seed} {finding.variant} {finding.kind}: {finding.detail:.90}"
            print(f"{summary} [{draw_model(seed).format_features()}]", file=sys.stderr, flush=True)
    yield Row(f"Of {len(seeds):,} random models: magnifying", str(counts["magnifying"]))
    for kind in ("inaccurate", "stopped", "crawled", "reference mismatch"):
        yield Row(f"Of {len(seeds):,} random models: {kind}", str(counts[kind]), "0", not counts[kind])


if __name__ == "__main__":
    for row in generate_rows(range(*map(int, sys.argv[1:] or [5000]))):
        print(f"{row.case}: {row.measured}")
