"""neurodyn run --paths"""

import numpy as np
import pytest

import neurodyn as nd
from neurodyn.cli import main


def test_moments_of_a_synchronization_are_written(tmp_path, capsys):
    assert main(["run", "stochastic", "--paths", "16", "--set", "step=0.005", "--out", str(tmp_path)]) == 0
    moments = nd.load(tmp_path / "ensemble.npz").moments
    assert abs(moments.mean_square_error[0] - 2 * 1.4**2) < 1e-12 and moments.mean_square_error[-1] < 1e-4
    np.testing.assert_allclose(np.loadtxt(tmp_path / "moments.csv", delimiter=",", skiprows=1), moments.to_table()[1])
    assert (tmp_path / "moments.png").exists() and "16 paths" in capsys.readouterr().out


def test_paths_need_a_random_model(tmp_path, capsys):
    assert main(["run", "mackey-glass", "--paths", "16", "--out", str(tmp_path)]) != 0
    assert "no random term" in capsys.readouterr().err


PAIR = """format = 1
system = { equations = { x = "-x" }, noise = "0.5*x" }
synchronize = { drive = 1, response = "1 + 3*cos(t + 1)" }
simulate = { t_end = 2, t0 = 1, seed = 1, step = 0.01 }
"""


def run_with_envelope(tmp_path, *arguments):
    (tmp_path / "pair.toml").write_text(PAIR + 'controller = { kind = "linear", p = -1 }')
    return main(["run", str(tmp_path / "pair.toml"), "--envelope", "--out", str(tmp_path / "out"), *arguments])


def test_the_certified_bound_starts_from_the_largest_error_in_the_history(tmp_path, capsys):
    """E e^2 decays at the rate 4 - 0.5^2."""
    assert run_with_envelope(tmp_path, "--paths", "16") == 0
    bound = float(capsys.readouterr().out.split("last certified bound: ")[1].split()[0])
    assert bound == pytest.approx(9 * np.exp(-3.75), rel=2e-3)
    moments = nd.load(tmp_path / "out" / "ensemble.npz").moments
    figure = moments.plot(envelope=np.column_stack([moments.t, 2 * moments.t]))
    np.testing.assert_allclose(figure.axes[-1].lines[-1].get_ydata(), 5 * moments.t**2)
    with pytest.raises(nd.ModelError, match="a row for each of the 101 times"):
        moments.plot(envelope=[1, 2])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs --paths"),
        (["--paths", "4", "--set", "p=3"], "no bound on the error is proved"),
        (["--paths", "4", "--set", 'response="t"'], "not shown to be bounded"),
    ],
)
def test_an_envelope_that_does_not_exist_is_rejected(tmp_path, capsys, arguments, message):
    assert run_with_envelope(tmp_path, *arguments) == 2
    assert message in capsys.readouterr().err
