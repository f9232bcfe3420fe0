"""Each formula of a model is found, with its role. Every formula below has a parameter of its own."""

import pytest

import neurodyn as nd
from neurodyn.model.traversal import FormulaRole, get_equation_formulas, get_structural_names, iterate_formulas

DYNAMICS = {"decay", "drive", "inside", "outside", "threshold", "slope", "lag", "weight"}
NAMES_BY_ROLE = {
    FormulaRole.DYNAMICS: DYNAMICS,
    FormulaRole.ORDER: {"alpha"},
    FormulaRole.KERNEL: {"rate", "window"},
    FormulaRole.IMPULSE_TIME: {"period", "onset", "instant"},
    FormulaRole.IMPULSE_MAP: {"factor", "offset", "target"},
    FormulaRole.NOISE: {"intensity"},
}
PARAMS = dict.fromkeys(sorted(set().union(*NAMES_BY_ROLE.values(), "abcd")), 0.75)
NETWORK = nd.Network(
    "decay",
    [
        nd.Coupling(nd.Memristive("inside", "outside", "threshold"), "tanh(slope*x)", delay="lag"),
        nd.Coupling("weight", kernel="exp(-rate*s)", window="window"),
    ],
    "drive",
    order="alpha",
    params=PARAMS,
    impulses=[
        nd.Impulses(every="period", first="onset", gain="factor", add={"x1": "offset"}, memory="keep"),
        nd.Impulses(["instant"], to="target", memory="keep"),
    ],
)


def get_parameter_names(exprs):
    return set().union(*(expr.get_free_names() for expr in exprs)) & set(PARAMS)


@pytest.mark.parametrize("role", FormulaRole)
def test_roles_in_a_network(role):
    exprs = [formula.expr for formula in iterate_formulas(NETWORK.replace(noise="intensity*x")) if formula.role is role]
    assert get_parameter_names(exprs) == NAMES_BY_ROLE[role]


@pytest.mark.parametrize(
    "controller",
    [
        nd.LinearControl("a", "b", "c"),
        nd.LinearControl(q="a*b", activation="tanh(c*x)"),
        nd.AdaptiveControl("a", gain="b", order="c"),
        nd.DelayedFeedback("a", nd.Coupling("b", delay="c")),
        nd.FormulaControl("a*k", {"k": "b*e**2"}, order="c"),
    ],
    ids=repr,
)
def test_equations_of_a_controlled_pair(controller):
    names = get_parameter_names(get_equation_formulas(nd.DriveResponse(NETWORK, controller, disturbance="d")))
    assert names == {*DYNAMICS, "alpha", "rate", "window", *"abcd"}


def test_structural_names():
    assert get_structural_names(NETWORK) & set(PARAMS) == {"alpha", "rate", "window", "period", "onset", "instant"}
    system = nd.System({"x": "distributed(exp(-a*s), b*x, c)"}, PARAMS, nd.VariableOrder("d"))
    assert get_structural_names(system) & set(PARAMS) == {"a", "c", "d"}
    pair = nd.DriveResponse(nd.Network(params=PARAMS), nd.FormulaControl("k", {"k": "distributed(exp(-a*s), b*e)"}))
    assert get_structural_names(pair) & set(PARAMS) == {"a"}
