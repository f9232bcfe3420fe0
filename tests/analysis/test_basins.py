import numpy as np
import pytest

import neurodyn as nd

TANH_FIXED_POINT = 1.91500804815454  # the positive root of x = 2 tanh(x)


def build_radial_system(rate):
    """Return a rotation with r' = r * `rate`, where `rate` is a formula in q = r^2."""
    rate = rate.replace("q", "(x**2 + y**2)")
    return nd.System({"x": f"x*({rate}) - y", "y": f"y*({rate}) + x"})


def compute_radii(result):
    return np.hypot(*np.meshgrid(*result.values, indexing="ij"))


@pytest.mark.parametrize("order", [1, 0.9, 0.5, 0.3])
def test_a_saddle_is_never_an_attractor(order):
    values = np.array([-3, -0.5, -1e-12, 0, 1e-12, 1e-3, 3])
    result = nd.basins(nd.System({"x": "-x + 2*tanh(x)"}, order=order), {"x": values})
    assert result.attractors[:, 0] == pytest.approx([-TANH_FIXED_POINT, TANH_FIXED_POINT])
    assert result.labels[[0, 1, 3, 5, 6]].tolist() == [0, 0, -1, 1, 1]
    assert result.labels[2] in (0, -1) and result.labels[4] in (1, -1)


def test_a_short_horizon_leaves_slow_convergence_undecided():
    result = nd.basins(nd.System({"x": "-x + 2*tanh(x)"}, order=0.2), {"x": (5, 9)}, 10, t_end=0.5)
    assert result.undecided.all() and not result.kinds and result.notes


def test_the_nine_basins_of_the_fractional_delayed_network():
    net = nd.load_model("multistable")
    result = nd.basins(net, {"x1": (-4, 4), "x2": (-4, 4)}, (9, 11))
    assert result.kinds == ("equilibrium",) * 9 and result.labels.min() == 0 and len(result.equilibria) == 25
    histories = np.stack(np.meshgrid(*result.values, indexing="ij"), axis=-1).reshape(-1, 2)
    final_states = nd.ensemble(net, 200, histories).x[:, -1]
    assert result.attractors[result.labels.ravel()] == pytest.approx(final_states, abs=2e-3)


def test_an_equilibrium_inside_a_cycle():
    result = nd.basins(build_radial_system("-(q - 1)*(q - 4)/10"), {"x": (-2.5, 2.5), "y": (-2.5, 2.5)}, 14)
    assert result.kinds == ("equilibrium", "oscillation")
    assert (result.labels == (compute_radii(result) > 1)).all()
    assert np.hypot(*result.samples[1].T) == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize(("order", "max_radius"), [(1, 1e4), (0.95, 100)])
def test_convergence_to_a_small_cycle_is_not_convergence_to_its_center(order, max_radius):
    system = build_radial_system("-1 + 3*exp(-(q - 2)**2)").replace(order=order)
    result = nd.basins(system, {"x": np.array([-max_radius, -max_radius / 3, 0.1, max_radius])})
    assert result.kinds == ("equilibrium", "oscillation") and result.labels.tolist() == [1, 1, 0, 1]


@pytest.mark.parametrize("formula", ["-x + 2*tanh(x(t/2))", "-x + 2*distributed(1/(1 + s)**2, tanh(x))"])
def test_algebraic_convergence_at_order_one(formula):
    assert nd.basins(nd.System({"x": formula}), {"x": (-3, 3)}, 4).labels.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("rate", ["0", "-1e-4", "-1e-6", "-0.001*q"])
def test_centers_and_slow_spirals_are_not_cycles(rate):
    assert "oscillation" not in nd.basins(build_radial_system(rate), {"x": (-1, 1), "y": (-1, 1)}, 4).kinds


def test_two_chaotic_attractors():
    result = nd.basins(nd.load_model("mackey-glass"), {"x": (-1.5, 1.5)}, 30)
    assert result.kinds == ("oscillation",) * 2
    assert result.labels.tolist() == [0] * 15 + [1] * 15


def test_a_forced_model_has_oscillations():
    result = nd.basins(nd.System({"x": "-x + 2*tanh(x) + 0.1*sin(t)"}), {"x": (-3, 3)}, 10)
    assert result.labels.tolist() == [0] * 5 + [1] * 5
    assert result.attractors[:, 0] == pytest.approx([-TANH_FIXED_POINT, TANH_FIXED_POINT], abs=0.01)


def test_chaos_beside_two_weakly_damped_equilibria():
    lorenz = nd.System({"x": "10*(y - x)", "y": "x*(24.4 - z) - y", "z": "x*y - 8/3*z"})
    offset = np.sqrt(8 / 3 * 23.4)
    result = nd.basins(lorenz, {"x": np.array([-offset - 0.2, 1, offset + 0.2])}, history={"y": offset, "z": 23.4})
    assert result.labels[2] >= 0 and result.attractors[result.labels[2]] == pytest.approx([offset, offset, 23.4])
    assert [result.kinds[k] for k in result.labels] == ["oscillation", "oscillation", "equilibrium"]


def test_unbounded_growth_has_no_attractor():
    assert not nd.basins(nd.System({"x": "x"}), points=4).kinds


def test_blow_ups_are_labeled_as_failed():
    result = nd.basins(nd.System({"x": "x**2 - 1"}), {"x": np.array([-2, 0.5, 1.5])})
    assert result.labels.tolist() == [0, 0, -2] and result.fractions == pytest.approx([2 / 3])


def test_switching_surfaces_attract_only_if_trajectories_return():
    sliding = nd.basins(nd.Network(1, nd.Coupling(nd.Memristive([[2]], [[0.5]]), "tanh")), {"x1": (-2, 2)}, 5)
    assert sliding.attractors[:, 0] == pytest.approx([-1, 1]) and sliding.labels.tolist() == [0, 0, -1, 1, 1]
    repelling = nd.basins(nd.System({"x": "-x + sign(x)"}), {"x": (-2, 2)}, 5)
    assert repelling.labels.tolist() == [0, 0, -1, 1, 1]


def test_a_grid_in_a_network_too_large_for_a_complete_search():
    pattern = np.random.default_rng(0).choice([-1.0, 1.0], 40)
    net = nd.Network(1, nd.Coupling(2 * np.outer(pattern, pattern) / 40, "tanh"))
    result = nd.basins(net, {"x1": (-2, 2)}, 6, history={"x2": 0.1})
    signs = np.sign(pattern[0] * np.tanh(result.values[0]))
    assert (
        result.attractors[result.labels] == pytest.approx(TANH_FIXED_POINT * np.outer(signs, pattern))
        and result.labels.min() == 0
    )


def test_progress_increases_within_the_unit_interval():
    fractions = []
    nd.basins(nd.System({"x": "-x + 2*tanh(x)"}, order=0.5), points=6, progress=fractions.append)
    assert fractions == sorted(fractions) and 0 <= fractions[0] < fractions[-1] <= 1


def test_discrete_time():
    system = nd.System({"x": "-x + 2*tanh(x)"}, order=nd.VariableOrder(0.7, h=0.25))
    assert nd.basins(system, points=6).labels.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"axes": {"z": (0, 1)}}, "no state 'z'"),
        ({"axes": {"x": (1, 0)}}, "strictly increasing"),
        ({"axes": {"x": (0, np.inf)}}, "finite"),
        ({"axes": {"x": 1}}, "pair"),
        ({"axes": ["x"]}, "axes must"),
        ({"points": 1}, "points"),
        ({"points": 100_000}, "limit"),
        ({"t_end": -1}, "t_end"),
        ({"progress": "yes"}, "progress"),
        ({"history": "sin(t)"}, "constant"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises(nd.ModelError, match=message):
        nd.basins(build_radial_system("-1"), **options)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e4, 1), (1, 1e-6), (1e-9, 1e3)])
@pytest.mark.parametrize("forcing", ["sin(t)", "1"])
def test_the_units_of_the_states_change_no_label(x_unit, y_unit, forcing):
    equations = {"x": f"-x + {x_unit}*{forcing}", "y": f"y - y^3/{y_unit}^2"}
    result = nd.basins(nd.System(equations), {"y": (-2 * y_unit, 2 * y_unit)}, points=6)
    assert result.attractors[result.labels, 1] == pytest.approx(y_unit * np.repeat([-1, 1], 3), rel=1e-3)


@pytest.mark.parametrize("points", [3, 5, 8, 9])
def test_transient_chaos_is_not_an_attractor(points):
    """Below rho = 24.06 the Lorenz system has a chaotic saddle, and only its two foci attract."""
    lorenz = nd.System({"x": "10*(y - x)", "y": "x*(22.8 - z) - y", "z": "x*y - 8/3*z"})
    result = nd.basins(lorenz, {"x": (-15, 15), "y": (-14, 16)}, points, history={"z": 5})
    assert result.kinds == ("equilibrium", "equilibrium")
