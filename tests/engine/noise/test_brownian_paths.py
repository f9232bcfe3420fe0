"""The law of the Brownian paths, and what a path may depend on."""

import numpy as np
import pytest
from scipy import stats

import neurodyn as nd

WIENER = nd.System({"w": 0}, noise=1)
INTEGRATED = nd.System({"w": 0, "area": "w"}, noise={"w": 1})
NETWORK = nd.Network(
    1,
    nd.Coupling([[0.5, -1], [1, 0.3]], "tanh", delay=0.37),
    input="r",
    params={"r": nd.MarkovChain([[-3, 3], [2, -2]], values=[0, 1])},
    noise=["0.3*x1", "0.2*x2"],
)


def test_increments_are_independent_and_normal():
    x = nd.simulate(nd.System({"a": 0, "b": 0}, noise=1), 1000, 0, seed=1, step=0.01).x
    increments = np.diff(x, axis=0) / 0.1
    assert stats.kstest(increments.ravel(), "norm").pvalue > 0.01
    columns = np.hstack([increments[lag : len(increments) - 16 + lag] for lag in range(17)])
    assert np.abs(np.corrcoef(columns.T) - np.eye(34)).max() < 4.5 / np.sqrt(len(columns))  # standard errors


@pytest.mark.parametrize("step", [0.003, 0.7, 50])
def test_covariance_of_path_and_integral_between_steps(step):
    t, count = np.array([0.31, 0.9, 2.3, 9.1]) * step, 8000
    x = nd.ensemble(INTEGRATED, t[-1], history=0, paths=count, seed=2, step=step, times=t).x
    earlier, later = np.minimum.outer(t, t), np.maximum.outer(t, t)
    cross = earlier * (t[None] - earlier / 2)  # of w at the row's time and the area at the column's
    expected = np.block([[earlier, cross], [cross.T, earlier**2 * (later / 2 - earlier / 6)]])
    actual, scale = np.cov(x.transpose(2, 1, 0).reshape(8, -1)), np.sqrt(expected.diagonal())
    assert np.abs((actual - expected) / np.outer(scale, scale)).max() < 4 * np.sqrt(2 / count)  # standard errors


@pytest.mark.parametrize("step", [0.0125, 0.4, 3.2, 51.2])
def test_halving_the_step_refines_the_same_path(step):
    times = [0.1, 0.5, 3.3, 17, 60]
    expected = nd.simulate(INTEGRATED, 60, 0, seed=1, step=0.1, times=times).x
    actual = nd.simulate(INTEGRATED, 70, 0, seed=1, step=step, times=times).x
    np.testing.assert_allclose(actual, expected, atol=1e-9)


def test_path_depends_only_on_seed_and_member():
    options = {"history": 0.5, "seed": 3, "step": 0.02}
    expected = nd.ensemble(NETWORK, 3, paths=21, threads=1, **options).final
    np.testing.assert_array_equal(nd.ensemble(NETWORK, 3, paths=45, threads=3, **options).final[:21], expected)
    result = nd.ensemble(NETWORK, 3, paths=21, times=[0.013, 0.7, 1.111], reduce="max", **options)
    np.testing.assert_array_equal(result.final, expected)
    np.testing.assert_allclose(result.member(13, times=result.t).x, result.x[13], atol=1e-12)
    for count in (5, 11, 18):  # each member has other neighbors in its lanes
        np.testing.assert_array_equal(nd.ensemble(NETWORK, 3, paths=count, **options).final, expected[:count])
    assert len(np.unique(expected[:, 0])) == 21
    assert not np.allclose(nd.ensemble(NETWORK, 3, paths=21, **options | {"seed": 4}).final, expected)


def test_chunks_of_a_sweep_do_not_change_paths():
    model = nd.System({"x": "-a*x(t - tau)"}, {"a": 1, "tau": 1}, noise="0.3*x")
    grid, options = {"a": [0.5, 1], "tau": [0.005, 0.6]}, {"paths": 5, "seed": 1, "step": 0.01, "progress": False}
    first, second = (nd.sweep(model, 2, grid, 1, chunk_size=size, **options) for size in (3, 20))
    np.testing.assert_array_equal(first.final, second.final)
    for index in [(0, 0, 1), (1, 1, 4)]:
        np.testing.assert_allclose(first.member(index).x[-1], first.final[index], atol=1e-12)


def test_drawn_seed_and_selected_step_reproduce_the_run():
    solution = nd.simulate(WIENER, 1, 0)
    np.testing.assert_array_equal(nd.simulate(WIENER, **solution.settings).x, solution.x)


@pytest.mark.parametrize(
    ("noise", "expected"),
    [
        (nd.Wiener([1, 2, 3], shared=True), np.outer([1, 2, 3], [1, 2, 3])),
        (nd.Wiener(1, shared=[1, 0, 1]), [[1, 0, 1], [0, 1, 0], [1, 0, 1]]),
        (nd.Wiener([1, 2, 0], correlation=-0.4), [[1, -0.8, 0], [-0.8, 4, 0], [0, 0, 0]]),
        ([nd.Wiener(1, shared=True), nd.Wiener({"b": 1})], [[1, 1, 1], [1, 2, 1], [1, 1, 1]]),
    ],
)
def test_shared_and_correlated_processes(noise, expected):
    model, count = nd.System(dict.fromkeys("abc", 0), noise=noise), 20_000
    for increments in (
        np.diff(nd.simulate(model, count, 0, seed=1, step=1).x, axis=0),
        nd.ensemble(model, 1, history=0, paths=count, seed=1, step=1).final,
    ):
        standard_errors = np.sqrt((np.outer(*[np.diag(expected)] * 2) + np.square(expected)) / count)
        assert (np.abs(np.cov(increments.T) - expected) <= 4 * standard_errors).all()
