"""Models without solutions get no certificate, and edited certificates do not verify."""

import itertools
import json
import math
from dataclasses import replace

import numpy as np
import pytest

import neurodyn as nd
from neurodyn.expressions import evaluate_formula, parse_formula
from neurodyn.expressions.parse import _CALLS
from neurodyn.expressions.ranges.identities import rewrite_remainder
from neurodyn.expressions.ranges.subdivision import enclose_range, is_defined

from .networks import make_clifford, make_memristive, make_neuron, make_scalar

STABLE, COMPONENTWISE = "global-stability", "comparison-componentwise"
EDGE_VALUES = (-math.inf, -2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0, math.inf)


@pytest.mark.parametrize("name", sorted(_CALLS.keys() - {"distributed", "polygamma", "switch", "where"}))
def test_an_enclosure_contains_the_value_at_each_edge_of_the_domain(name):
    variables = "abc"[: _CALLS[name][0]]
    formula = parse_formula(f"{name}({', '.join(variables)})")
    for point in itertools.product(EDGE_VALUES, repeat=len(variables)):
        expr = formula.substitute_names(dict(zip(variables, point, strict=True)))
        value, rewritten = evaluate_formula(expr, {}), expr.rewrite_nodes(rewrite_remainder)
        low, high = enclose_range(rewritten, "t", {})
        if math.isfinite(value):
            assert low - 1e-15 * abs(value) <= value <= high + 1e-15 * abs(value), point
        else:
            assert not is_defined(rewritten, "t", {}), point
            assert (low, high) == (-math.inf, math.inf), point


@pytest.mark.parametrize(
    "arguments",
    [
        {"weight": "mod(t, zero)"},
        {"weight": "0.1*mod(t, sin(t))"},
        {"weight": "0.1*sin(t + zero*sqrt(10 - t))*cos(t)"},
        {"weight": "0.1*tanh(x1(t - sin(t)))"},
        {"weight": "0.1*tanh(x1(2*t))"},
        {"weight": "0.1*tanh(x1(t - sqrt(5 - t)))"},
        {"input": "mod(sqrt(t - 5), 1)"},
        {"input": "inf*t"},
        {"input": "sin(inf)"},
        {"input": "distributed(exp(-s), sqrt(t))"},
        {"input": "distributed(exp(-s), exp(-2*t))"},
    ],
)
def test_an_undefined_or_noncausal_formula_proves_nothing(arguments):
    net = make_neuron(params={"zero": 0}, **arguments)
    assert not any(c.proved for c in nd.certify(net))
    assert nd.max_delay(net).certified == 0


def test_an_undefined_threshold_proves_nothing():
    net = nd.Network(1, nd.Coupling(nd.Memristive([[0.1]], [[0.2]], "sqrt(5 - t)"), "tanh"))
    assert not nd.certify(net).proves(STABLE)


@pytest.mark.parametrize(
    "arguments",
    [
        {"weight": "0.1*tanh(x1(t + 1))"},
        {"decay": "1 + tanh(x1(t + 1))**2"},
        {"input": "distributed(exp(s), sin(t))"},
        {"input": "distributed(1, 1)"},
    ],
)
def test_certify_rejects_a_model_with_the_error_of_simulate(arguments):
    net = make_neuron(**arguments)
    with pytest.raises(nd.ModelError) as expected:
        nd.simulate(net, 1, history=1)
    for function in (nd.certify, nd.max_delay):
        with pytest.raises(nd.ModelError) as actual:
            function(net)
        assert str(actual.value) == str(expected.value)


@pytest.mark.parametrize(
    "arguments",
    [
        {"weight": "0.2*mod(t, 2)"},
        {"weight": "0.5*tanh(x1(t - 1 - sin(t)))"},
        {"weight": "0.5*tanh(x1(t/2))"},
        {"input": "clip(sin(t), 0, inf) + 1/(1 + mod(t, 3))"},
        {"input": "distributed(exp(-s), sin(t))"},
    ],
)
def test_a_defined_and_causal_formula_is_proved(arguments):
    assert nd.certify(make_neuron(**arguments), criteria=COMPONENTWISE).proves(STABLE)


@pytest.mark.parametrize(
    "changes", [{"rate": 100.0}, {"factor": 0.5}, {"weights": np.ones(2)}, {"exponent": 3.0}, {"speed": np.ones(1)}]
)
def test_an_edited_envelope_does_not_verify(changes):
    report = nd.certify(make_neuron(), criteria=COMPONENTWISE)
    edited = replace(report[STABLE], envelope=replace(report[STABLE].envelope, **changes))
    assert report.verify()
    assert not replace(report, certificates=(edited,)).verify()


@pytest.mark.parametrize(("old", "new"), [("exp(-0.31", "exp(-0.32"), ("to each other", "to the origin")])
def test_an_edited_statement_neither_verifies_nor_loads(tmp_path, old, new):
    report = nd.certify(make_neuron(), criteria=COMPONENTWISE)
    edited = replace(
        report, certificates=(replace(report[STABLE], statement=report[STABLE].statement.replace(old, new)),)
    )
    assert not edited.verify()
    edited.save(tmp_path / "report.json")
    with pytest.raises(nd.ModelError, match="does not hold"):
        nd.load_report(tmp_path / "report.json")


def test_the_released_solvability_statement_loads_without_its_iteration(tmp_path):
    net = make_neuron(delay=0, decay=50, order=nd.VariableOrder([0.5], h=1, steps=5))
    content = json.loads(nd.certify(net, criteria="solvability").to_json())
    content["certificates"][0]["statement"] += ", to which fixed-point iteration converges"
    (tmp_path / "report.json").write_text(json.dumps(content))
    assert nd.load_report(tmp_path / "report.json")["solvability"].statement == "each step has exactly one solution"


def test_an_edited_delay_margin_does_not_verify():
    margin = nd.max_delay(make_scalar(1))
    assert margin.verify()
    for changes in ({"certified": math.inf}, {"slope": 0.5}, {"statement": "certified"}, {"witnesses": ()}):
        assert not replace(margin, **changes).verify()
    assert not replace(margin, certified=math.inf, statement="certified for every bounded delay").verify()
    assert nd.max_delay(make_neuron()).statement == "certified for every bounded delay"


def test_the_delay_ratios_do_not_come_from_a_loose_enclosure():
    """sup |sin(u) sin(2u)| = 0.7698, so both delays are the longest, and x' = -x(t - h) is unstable above pi/2."""
    varying = nd.Coupling([[-1e-3]], delay="abs(sin(t/30)*sin(2*t/30))")
    margin = nd.max_delay(nd.Network(0, [nd.Coupling([[-1]], delay=0.7698), varying]), slope=0.2)
    assert 1.2 < margin.certified < math.pi / 2
    assert margin.verify()


@pytest.mark.parametrize("unit", [1e-12, 1e-5, 1e8])
@pytest.mark.parametrize("kernel", ["r*exp(-r*s)*cos(r*s)", "0.9*r*(1 + r*s)**-2"])
def test_a_kernel_has_the_same_verdict_in_each_unit_of_time(kernel, unit):
    expected, actual = (
        nd.certify(make_neuron(r, delay=0, kernel=kernel, decay=r, params={"r": r}), criteria=COMPONENTWISE)[STABLE]
        for r in (1, unit)
    )
    assert expected.proved
    assert actual.proved
    assert (actual.rate or 0) / unit == pytest.approx(expected.rate or 0, rel=0.05)


def test_printed_conditions_appear_on_request_or_for_the_class_of_their_paper():
    def list_printed(*arguments, **options):
        return [c.criterion for c in nd.certify(*arguments, **options).printed]

    forced = make_neuron(input="sin(t)")
    assert list_printed(forced) == list_printed(make_neuron(), nd.LinearControl(-1)) == []
    assert list_printed(forced, criteria="printed") == ["printed-gamma", "printed-inputs"]
    assert nd.certify(forced, criteria=[])["printed-gamma"].values["gamma"] == pytest.approx(0.5)
    assert list_printed(make_clifford()[0]) == ["printed-gamma", "printed-inputs"]
    assert list_printed(make_memristive(), nd.LinearControl(-1)) == ["printed-inequality-8"]
