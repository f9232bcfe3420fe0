"""Each member's error uses its own scale and target."""

import numpy as np
import pytest

import neurodyn as nd

SCALES = np.array([-1.0, 0.5, 3.0])
PAIR = nd.DriveResponse(nd.System({"x": 0}, {"a": 1}), nd.LinearControl(-1), scale="a")
HISTORY = PAIR.history(1, 0)  # the error is -a exp(-t)


def test_sync_time_follows_a_varied_scale():
    result = nd.sweep(PAIR, 20, {"a": SCALES}, HISTORY, reduce="sync_time", threshold=0.01, rtol=1e-9)
    assert result.reduced["sync_time"] == pytest.approx(np.log(abs(SCALES) / 0.01), rel=1e-6)


def test_the_mean_square_error_follows_a_varied_scale():
    result = nd.ensemble(PAIR, 1, history=HISTORY, params={"a": SCALES}, times=[1], reduce="moments")
    assert result.moments.mean_square_error == pytest.approx([np.mean(SCALES**2) * np.exp(-2)], rel=1e-5)


def test_the_mean_square_error_follows_a_varied_target():
    node = nd.System({"x": 0}, {"a": 1, "unused": 0})
    nodes = nd.couple(node, np.zeros((2, 2)), pinned=[0, 1], pin_gain=1, target="a")
    result = nd.sweep(nodes, 1, {"a": SCALES, "unused": [0, 1]}, 0, times=[0, 1])
    np.testing.assert_allclose(result.moments.mean_square_error, 2 * np.outer(SCALES**2, np.exp([0, -2])), rtol=1e-5)
