"""Files written by release 0.1.0 must always open, and the same inputs must be stored under the same keys.

The files in samples/ were written from `RESULT_FACTORIES`, `MODEL_FILES` and `run_sweep`, by that release if it had
their kind. Never regenerate them: add a sample for each additional kind or format number.
"""

import inspect
import json
import math
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import neurodyn as nd
from neurodyn.files.models import read_model_file
from neurodyn.formats import model_spec
from neurodyn.formats.archive import read_archive

SAMPLES = Path(__file__).parent / "samples"
DECAY = nd.System({"x": "-a*x"}, params={"a": 1})
BISTABLE = nd.System({"x": "x - x^3", "y": "-y"})
OSCILLATOR = nd.System({"x": "y", "y": "-k*x"}, params={"k": 1})
NEURON = nd.Network(1, nd.Coupling([[0]], "tanh"))
CONTRACTION = nd.Network(2, nd.Coupling([[0.5]], "tanh", delay=1))
PATTERNS = np.array([[1, 1, 1, 1, -1, -1, -1, -1], [1, -1, 1, -1, 1, -1, 1, -1]])
GRAY_PATTERNS = np.array([[0, 1, 2], [2, 1, 0]])
GRID = {"a": [1, 2, 3]}
STATUS_CODES = {
    "DONE": 0,
    "NOT_FINITE": 1,
    "BLOW_UP": 2,
    "STALLED": 3,
    "FUTURE": 4,
    "PILE_UP": 5,
    "NEEDS_PAST": 6,
    "TOO_LARGE": -1,
    "UNSOLVED": -2,
    "OFF_GRID": -3,
    "NO_PROGRESS": -9,
    "IMPLICIT_DERIVATIVE": -20,
    "TOO_MANY_SURFACES": -12,
    "TERMINATED": -10,
    "EVENT_ACCUMULATION": -11,
}
OPTIONAL_PATHS = {".certificates[].witness.time_unit", ".stats.taylor_steps", ".solution.stats.taylor_steps"}
zeroing = nd.zeroing


def solve_zeroing(problem, start):
    return zeroing.solve(problem, zeroing.ZNN(1), 1, start=start)


def run_sweep(**options):
    return nd.sweep(DECAY, 1, GRID, history="cos(t)", reduce=["min", "mean"], atol=[1e-9], threads=1, **options)


def run_noisy_paths():
    model = DECAY.replace(noise=nd.Wiener("0.5*x", calculus="stratonovich"))
    return nd.ensemble(model, 1, history=1, paths=8, seed=1, times=[0.5, 1], reduce="moments")


RESULT_FACTORIES = {
    "impulsive.npz": lambda: nd.simulate(DECAY.replace(impulses=nd.Impulses([0.5], add=1)), 1, 1),
    "caputo.npz": lambda: nd.simulate(DECAY.replace(order=0.5), 1, 1, times=[0, 1]),
    "discrete.npz": lambda: nd.simulate(DECAY.replace(order=nd.VariableOrder([1, 1], steps=2)), 4, 1),
    "quaternion.npz": lambda: nd.simulate(nd.Network([1], algebra="quaternion"), 1, [[1, 2, 3, 4]]),
    "synchronization.npz": lambda: nd.synchronize(NEURON, nd.LinearControl(-1), 1, drive=1, response=2),
    "triggered.npz": lambda: nd.synchronize(
        NEURON.replace(events=nd.Event("x1 < 0.5")), CONTROLLERS["wrapped"], 1, drive=1, response=2, scale=-1, lag=0.5
    ),
    "ensemble.npz": lambda: nd.ensemble(
        DECAY, 1, [1, "cos(t)"], {"a": [1, 2]}, starts=[2, 3], times=[0, 0.5], reduce=["max", "peaks"], states="x"
    ),
    "ensemble-failures.npz": lambda: nd.ensemble(nd.System({"x": "x^2"}), 2, [-1, 1, lambda t: 0.0]),
    "ensemble-pairs.npz": lambda: nd.ensemble(nd.DriveResponse(NEURON, None), 10, [[0, 1]], reduce="sync_time"),
    "ensemble-moments.npz": run_noisy_paths,
    "moments.npz": lambda: run_noisy_paths().moments,
    "sweep.npz": run_sweep,
    "bifurcation.npz": lambda: nd.bifurcation(OSCILLATOR, 40, {"k": [1, 4]}, [0, 1], state="x", keep=4),
    "equilibria.npz": lambda: nd.equilibria(BISTABLE, (-2, 2)),
    "basins.npz": lambda: nd.basins(BISTABLE, {"x": (-2, 2), "y": (-1, 1)}, 4),
    "lyapunov.npz": lambda: nd.lyapunov(DECAY, 20, 1),
    "zeroing-sylvester.npz": lambda: solve_zeroing(zeroing.Sylvester([[3]], [[1]], [["t"]]), [[1]]),
    "zeroing-lyapunov.npz": lambda: solve_zeroing(zeroing.Lyapunov([[-1]], [[2]]), [[3]]),
    "zeroing-linear.npz": lambda: solve_zeroing(zeroing.LinearSystem([["c"]], ["t"], params={"c": 2}), [1]),
    "zeroing-inverse.npz": lambda: solve_zeroing(zeroing.Inverse([[2]]), [[1]]),
    "zeroing-pseudoinverse.npz": lambda: solve_zeroing(zeroing.Pseudoinverse([[1, 1]]), [[1], [0]]),
    "zeroing-quadratic.npz": lambda: solve_zeroing(zeroing.QuadraticProgram([[2]], [1], [[1]], [3]), 0),
    "zeroing-nonlinear.npz": lambda: solve_zeroing(zeroing.Nonlinear(["x^2 - 2"], ["x"]), [1]),
    "tracker.npz": lambda: zeroing.track({"t": np.arange(3.0), "A": np.array([2.0, 4, 5]).reshape(3, 1, 1)}),
    "memory.npz": lambda: nd.Memory.store(PATTERNS, names=["halves", "stripes"]),
    "recall.npz": lambda: nd.Memory.store(PATTERNS).recall(PATTERNS[::-1]),
    "memory-dense.npz": lambda: nd.Memory.store(GRAY_PATTERNS, "dense", order=0.9, delayed_share=0.25),
    "recall-dense.npz": lambda: nd.Memory.store(GRAY_PATTERNS, "dense").recall([[0, 1, 1], [1, 1, 1]]),
    "report.json": lambda: nd.certify(CONTRACTION),
    "report-synchronization.json": lambda: nd.certify(
        nd.DriveResponse(CONTRACTION, nd.LinearControl(-1)), criteria=["synchronization", "printed"]
    ),
}

SWITCHED = nd.Network(
    [1, 2],
    [
        nd.Coupling(nd.Memristive([[1, 0], [0, 1]], [[2, 0], [0, 2]], 0.5, on="sender"), nd.multilevel(2)),
        nd.Coupling(
            scipy.sparse.csr_array([[0, 0.5], [0, 0]]),
            nd.Activation("sin(x)", slopes=(-1, 1), bounds=(-1, 1), kinks=[], odd=True),
            delay="tau",
        ),
        nd.Coupling([[1, 2], [3, 4]], "tanh", kernel="exp(-s)", window=2),
    ],
    input=["sin(t)", 0],
    params={"tau": 1},
    names=["u", "v"],
    impulses=nd.Impulses(every=1, first=0.5, gain=0.5, add=1),
)
CONTROLLERS = {
    "linear": nd.LinearControl(-1, 0.5, -0.25, "tanh"),
    "adaptive": nd.AdaptiveControl(1, 2, 3, 4, order=0.9),
    "delayed": nd.DelayedFeedback(1, nd.Coupling([[2]], "tanh", delay=1)),
    "formula": nd.FormulaControl("-k*e", gains={"k": "e^2"}, start={"k": 1}),
    "wrapped": nd.EventTriggered(
        nd.Quantized(nd.Intermittent(nd.Sampled(nd.FixedTimeControl(-1), 0.25), 1, 0.5), 0.7), "t - t_held > 0.4"
    ),
}
MODEL_FILES = {
    "switched.toml": (SWITCHED, {"description": "Three couplings", "simulate": {"t_end": 2, "history": [1, "t"]}}),
    "clifford.toml": (nd.Network([1], algebra=nd.Clifford(2, [1, -1])), {}),
    "variable-order.toml": (DECAY.replace(order=nd.VariableOrder([0.5, 0.4], 0.1, 3, "explicit")), {}),
    "reset.toml": (DECAY.replace(order=0.5, impulses=nd.Impulses([1], to="x/2", memory="keep")), {}),
    **{f"{name}.toml": (nd.DriveResponse(NEURON, law, "cos(t)"), {}) for name, law in CONTROLLERS.items()},
}


def load_sample(name):
    return nd.load(SAMPLES / name)


def read_content(path):
    """Return the kind and the content of an archive or of a report."""
    if path.suffix == ".npz":
        return read_archive(path)
    content = json.loads(path.read_text(encoding="utf-8"))
    return content["kind"], content


def convert_sparse_to_dense(value):
    if isinstance(value, dict):
        return {key: convert_sparse_to_dense(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [convert_sparse_to_dense(item) for item in value]
    return ("sparse", value.toarray()) if scipy.sparse.issparse(value) else value


def collect_key_paths(value, prefix=""):
    if isinstance(value, dict):
        return {prefix}.union(*(collect_key_paths(item, f"{prefix}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {prefix}.union(*(collect_key_paths(item, f"{prefix}[]") for item in value))
    return {prefix}


@pytest.mark.parametrize("name", RESULT_FACTORIES)
def test_a_computed_result_has_the_keys_of_its_sample(name, tmp_path):
    RESULT_FACTORIES[name]().save(tmp_path / name)
    (kind, content), (expected_kind, expected) = read_content(tmp_path / name), read_content(SAMPLES / name)
    assert kind == expected_kind
    if name == "synchronization.npz":  # release 0.1.0 stored no control; triggered.npz has those keys
        del content["signal"]
    assert collect_key_paths(content) - OPTIONAL_PATHS == collect_key_paths(expected) - OPTIONAL_PATHS


@pytest.mark.parametrize("name", [name for name in RESULT_FACTORIES if name.endswith(".npz")])
def test_loading_and_saving_a_sample_preserves_all_content(name, tmp_path):
    load_sample(name).save(tmp_path / name)
    assert_equal(*(convert_sparse_to_dense(read_content(directory / name)) for directory in (tmp_path, SAMPLES)))


def test_a_synchronization_without_its_control_is_exported(tmp_path):
    run = load_sample("synchronization.npz")
    run.save(tmp_path / "run.mat")
    assert_allclose(scipy.io.loadmat(tmp_path / "run.mat")["norm"].ravel(), run.norm)
    with pytest.raises(nd.ModelError, match="saved without its control"):
        _ = run.control


def test_solution_samples_match_closed_forms():
    impulsive = load_sample("impulsive.npz")
    assert_allclose(impulsive([0.25, 1])[:, 0], [math.exp(-0.25), math.exp(-1) + math.exp(-0.5)], rtol=1e-5)
    assert_allclose(load_sample("caputo.npz")["x"], [1, math.e * math.erfc(1)], rtol=1e-5)
    assert_allclose(load_sample("discrete.npz")["x"], 0.5 ** np.arange(5))
    assert_allclose(load_sample("quaternion.npz").x[-1], np.array([[1, 2, 3, 4]]) / math.e, rtol=1e-5)
    synchronization = load_sample("synchronization.npz")
    assert_allclose(synchronization.norm, np.exp(-2 * synchronization.t), rtol=1e-5)
    triggered = load_sample("triggered.npz")
    assert_allclose(np.concatenate(triggered.event_times), [0.25, 0.5, 0.75, 1, 0.4, 0.8])
    assert_allclose(triggered.error[0], [3])


def test_ensemble_samples_match_closed_forms():
    ensemble = load_sample("ensemble.npz")
    assert_allclose(ensemble.final[:, 0], [2 * math.exp(-1), 3 * math.exp(-2)], rtol=1e-5)
    assert_allclose(ensemble.reduced["max"][:, 0], [2, 3])
    assert_allclose(ensemble.member(1).x[-1], ensemble.final[1], rtol=1e-5)
    assert load_sample("ensemble-failures.npz").status.tolist() == [nd.Status.DONE, nd.Status.BLOW_UP, nd.Status.DONE]
    assert_allclose(load_sample("ensemble-pairs.npz").reduced["sync_time"], [math.log(1000)], rtol=1e-4)
    sweep = load_sample("sweep.npz")
    assert_equal(sweep.axes, GRID)
    assert_allclose(sweep.reduced["min"][:, 0], np.exp([-1, -2, -3]), rtol=1e-5)
    parameters, peaks = load_sample("bifurcation.npz").points.T
    assert set(parameters) == {1, 4}
    assert_allclose(peaks, parameters**-0.5, rtol=1e-4)


def test_stored_status_codes_keep_their_meaning():
    assert {status.name: status.value for status in nd.Status} == STATUS_CODES


def test_analysis_samples_match_closed_forms():
    equilibria = load_sample("equilibria.npz")
    assert_allclose(equilibria.x, [[-1, 0], [0, 0], [1, 0]], atol=1e-12)
    assert equilibria.verdicts == ["stable", "unstable", "stable"] and equilibria.complete_in_region
    basins = load_sample("basins.npz")
    assert basins.axes == ("x", "y") and basins.kinds == ("equilibrium", "equilibrium")
    assert_allclose(basins.attractors[basins.labels[:, 0], 0], np.sign(basins.values[0]))
    assert_allclose(load_sample("lyapunov.npz").exponents, [-1], rtol=1e-4)


@pytest.mark.parametrize("name", [name for name in RESULT_FACTORIES if name.startswith("zeroing")])
def test_zeroing_samples_have_an_exponentially_decaying_residual(name):
    run = load_sample(name)
    assert run.residual[0] > 0 and run.problem is not None
    assert_allclose(run.residual, run.residual[0] * np.exp(-run.t), rtol=1e-5)
    assert_allclose(run(1.0), run.x[-1], atol=1e-9)


def test_the_tracker_sample_holds_the_inverses():
    assert_allclose(load_sample("tracker.npz").x.ravel(), [0.5, 0.25, 0.2])


def test_the_memory_sample_recalls_its_patterns():
    memory = load_sample("memory.npz")
    assert list(memory.names) == ["halves", "stripes"]
    assert_array_equal(memory.recall(PATTERNS).patterns, PATTERNS)


def test_the_recall_sample_holds_the_stored_patterns():
    recall = load_sample("recall.npz")
    assert_array_equal(recall.patterns, PATTERNS[::-1])
    assert_array_equal(recall.index, [1, 0])


def test_the_dense_samples_recall_a_pattern_and_report_a_tie():
    for recall in (load_sample("recall-dense.npz"), load_sample("memory-dense.npz").recall([[0, 1, 1], [1, 1, 1]])):
        assert recall.status.tolist() == ["stored", "tie"]
        assert_array_equal(recall.patterns[0], GRAY_PATTERNS[0])


def test_report_samples_prove_their_claims():
    report = load_sample("report.json")
    assert report.proves("global-stability") and report.verify(CONTRACTION)
    assert load_sample("report-synchronization.json").proves("synchronization")


@pytest.mark.parametrize("name", MODEL_FILES)
def test_model_files_are_read_and_written_like_their_samples(name, tmp_path):
    model, sections = MODEL_FILES[name]
    model_file = read_model_file(SAMPLES / name)
    assert model_spec.compute_fingerprint(model_file.model) == model_spec.compute_fingerprint(model)
    assert model_file.simulate == sections.get("simulate", {})
    nd.save_model(model, tmp_path / name, **sections)
    actual, expected = (tomllib.loads((directory / name).read_text("utf-8")) for directory in (tmp_path, SAMPLES))
    assert json.dumps(actual) == json.dumps(expected)  # also compares the key order, on which fingerprints depend


def test_every_constructor_argument_of_a_component_is_stored():
    for component_type, keys in model_spec.COMPONENT_KEYS.items():
        assert set(keys) == set(inspect.signature(component_type).parameters)


def test_the_checkpoint_sample_is_resumed_without_recomputing_its_chunks(tmp_path):
    directory = shutil.copytree(SAMPLES / "checkpoint", tmp_path / "checkpoint")
    missing_chunk, *chunks = sorted(directory.glob("chunk-*"))
    missing_chunk.unlink()
    inodes = [chunk.stat().st_ino for chunk in chunks]
    sweep = run_sweep(checkpoint=directory)
    assert_allclose(sweep.final[:, 0], np.exp([-1, -2, -3]), rtol=1e-5)
    assert len(chunks) == 2 and [chunk.stat().st_ino for chunk in chunks] == inodes
    actual, expected = read_content(missing_chunk), read_content(SAMPLES / "checkpoint" / missing_chunk.name)
    assert (actual[0], collect_key_paths(actual[1]) - OPTIONAL_PATHS) == (expected[0], collect_key_paths(expected[1]))


def test_a_checkpoint_has_the_manifest_of_its_sample(tmp_path):
    run_sweep(checkpoint=tmp_path, chunk_size=1)
    assert read_content(tmp_path / "checkpoint.npz") == read_content(SAMPLES / "checkpoint" / "checkpoint.npz")
