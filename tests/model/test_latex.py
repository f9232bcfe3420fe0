"""A model's equations as LaTeX. Docutils' converter to MathML checks their syntax."""

from dataclasses import replace

import numpy as np
import pytest
from docutils.utils.math.latex2mathml import tex2mathml

import neurodyn as nd
from neurodyn import examples
from neurodyn.expressions import parse_formula
from neurodyn.expressions.latex import format_formula
from neurodyn.files.models import read_model_file

NETWORK = nd.Network([1, 2], nd.Coupling([[0, 2], [-2, "g"]], "tanh", delay="tau"), params={"g": 0.5, "tau": 1})
LINEAR = nd.LinearControl([[-5, 1], [0, -5]], 0.5, -1)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a - (b + c)", "a - (b + c)"),
        ("-(a + b)*c", r"-(a + b)\,c"),
        ("a*(-b)", r"a\,(-b)"),
        ("2*3", r"2 \cdot 3"),
        ("(-x)^2 - x^2", "{(-x)}^{2} - {x}^{2}"),
        ("(a/b)^c", r"{\left(\frac{a}{b}\right)}^{c}"),
        ("2e-7^x", r"{(2 \cdot 10^{-7})}^{x}"),
        ("alpha1*x1_e0(t - τ)", r"\alpha_{1}\,x_{1,e_{0}}(t - \tau)"),
        ("sat(rate)", r"\operatorname{sat}(\mathrm{rate})"),
        ("x >= 1", r"\mathbf{1}[x \ge 1]"),
        ("0.1234567891*pi", r"0.1234567891\,\pi"),
    ],
)
def test_a_formula_keeps_its_meaning(formula, expected):
    assert format_formula(parse_formula(formula, "formula")) == expected


def test_a_network_has_its_equation_and_values():
    assert NETWORK.to_latex().splitlines() == [
        r"\begin{aligned}",
        r"\frac{\mathrm{d}x_i}{\mathrm{d}t} &= -c_{i}\,x_i + \sum_j A_{ij}\,\tanh(x_j(t - \tau)) \\",
        r"c &= \begin{bmatrix} 1 & 2 \end{bmatrix}^\top \\",
        r"A &= \begin{bmatrix} 0 & 2 \\ -2 & g \end{bmatrix} \\",
        r"g &= 0.5, \quad \tau = 1",
        r"\end{aligned}",
    ]


def test_a_new_symbol_differs_from_every_parameter():
    assert r"\sum_j B_{ij}" in NETWORK.replace(params={**NETWORK.params, "A": 1}).to_latex()


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (nd.Network(1, nd.Coupling(np.eye(500))), r"\mathbb{R}^{500 \times 500}"),
        (nd.System({f"x{k}": f"-x{k}" for k in range(500)}), r"\vdots"),
        (nd.Network(1, nd.Coupling(nd.Uncertain(0, 1))), "{A}^+"),
        (nd.Network(1, nd.Coupling(0.5, delay=1, derivative=True)), r"\dot{x}_j(t - 1)"),
        (nd.System({"x": "-distributed(exp(-s), x, 2) + derivative(x, t - 1)"}), r"\int_0^{2}"),
        (nd.System({"v": 1}, events=nd.Event("v >= 1", set={"v": 0})), r"v(t^+) &= 0"),
        (nd.System({"x": 0}, impulses=nd.Impulses([1, 2], gain=2)), r"t \in \{1, 2\}"),
        (nd.System({"x": "r*x"}, {"r": nd.MarkovChain([[-1, 1], [2, -2]], [0.5, -1])}), "Markov chain"),
        (nd.System({"x": "u(t - 1)"}, {"u": nd.Signal([-1, 1], [0, 1])}), "2 samples"),
        (nd.couple(NETWORK, 1 - np.eye(3), 2, delay=1, pinned=[0], pin_gain=3, target=0), "pinned"),
        (nd.System({"x": "-x"}, noise="0.3*x"), r"-x + 0.3\,x\,\frac{\mathrm{d}W_{1}}{\mathrm{d}t}"),
        (NETWORK.replace(noise=nd.Wiener(["x1", 1], [0, 1], "stratonovich", 0.5)), r"\circ \frac{\mathrm{d}W_{m_{i}}}"),
        (nd.DriveResponse(NETWORK, noise=nd.Wiener(0.1, shared=True)), r"(0.1)\,\frac{\mathrm{d}W}"),
        (nd.couple(NETWORK, nd.Grid(50)), r"\nabla^2"),
        (nd.DriveResponse(NETWORK, nd.Sampled(nd.Quantized(LINEAR, 0.7), 0.1), scale=-1, lag=0.3), "t - 0.3"),
        (nd.DriveResponse(NETWORK, nd.EventTriggered(nd.Intermittent(LINEAR, 1, 0.5), "abs(e) > 1")), "updated when"),
    ],
)
def test_each_term_appears(model, expected):
    assert expected in model.to_latex() and len(model.to_latex()) < 3000
    assert "<mtable" in tex2mathml(model.to_latex(), as_block=True)


@pytest.mark.parametrize("name", examples.list_names())
def test_each_example_is_valid_latex(name):
    assert "<mtable" in tex2mathml(read_model_file(name).model.to_latex(), as_block=True)


def test_a_report_is_a_table_whose_text_is_escaped():
    report = nd.certify(nd.Network(2, nd.Coupling(1, "tanh")))
    report = replace(report, certificates=(replace(report["global-stability"], statement="a <b> c"),))
    assert report._repr_html_().startswith("<table>") and "a &lt;b&gt; c" in report._repr_html_()


def test_switched_weights_name_their_mode():
    weights = nd.Switched([[[1, 2], [3, 4]], [[5, 6], [7, 8]]], by="r")
    net = nd.Network(1, nd.Coupling(weights, "tanh"), params={"r": nd.MarkovChain([[-1, 1], [2, -2]])})
    assert (
        r"\begin{bmatrix} 5 & 6 \\ 7 & 8 \end{bmatrix}" in net.to_latex() and r"\operatorname{mode} r" in net.to_latex()
    )
    assert "<mtable" in tex2mathml(net.to_latex(), as_block=True)


def test_a_number_omits_the_rounding_error_of_a_product():
    assert "0.09 " in nd.Network([0.9 * 0.1, 1]).to_latex()


def test_a_trigger_is_a_comparison():
    pair = nd.DriveResponse(NETWORK, nd.EventTriggered(LINEAR, "abs(e) > 1"))
    assert r"\text{updated when } \left|e\right| > 1" in pair.to_latex()
