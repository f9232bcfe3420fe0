"""Each model converges without one of its terms and not with it, so a criterion that ignores the term fails here."""

import pytest

import neurodyn as nd
from neurodyn.model.drive_response import DriveResponse

CLAIMS = ("global-stability", "local-stability", "mean-square-stability", "synchronization")
DAMPING = nd.LinearControl(-3)
CROSS_GAINS = [[-1, 5], [5, -1]]


def make_neuron(decay=1, **options):
    return nd.Network(decay, nd.Coupling([[0.5]], "tanh", 1), **options)


MODELS = {
    "noise": lambda: nd.System({"x": "-x + 0.1*x(t - 1)"}, noise="9*x(t - 1)"),
    "response noise": lambda: DriveResponse(make_neuron(), DAMPING, noise=1),
    "chain": lambda: make_neuron(nd.Switched([1, -9], by="r"), params={"r": nd.MarkovChain([[-1, 1], [1, -1]])}),
    "signal": lambda: make_neuron("1 + g", params={"g": nd.Signal([0, 1, 2], [0, -5, -5])}),
    "neutral": lambda: nd.System({"x": "-x + 0.1*x(t - 1) + 2*derivative(x, t - 1)"}),
    "neutral control": lambda: DriveResponse(make_neuron(), nd.FormulaControl("2*derivative(e, t - 1)")),
    "varying window": lambda: nd.System({"x": "-x + 0.1*x(t - 1) + distributed(0.5, x, t)"}),
    "event": lambda: nd.System({"x": "-x + 0.1*x(t - 1)"}, events=nd.Event("x < 0.5", {"x": 1})),
    "scale": lambda: DriveResponse(make_neuron(input=1), DAMPING, scale=2),
    "lag": lambda: DriveResponse(make_neuron(input="sin(t)"), DAMPING, lag=1),
    "response_model": lambda: DriveResponse(make_neuron(), DAMPING, response_model=make_neuron(input=1)),
    "controlled": lambda: DriveResponse(nd.System({"a": "a + 0.1*b(t - 1)", "b": "b"}), DAMPING, controlled="a"),
    "gain matrix": lambda: DriveResponse(nd.System({"a": "-a", "b": "-b(t - 0.1)"}), nd.LinearControl(CROSS_GAINS)),
    "sampled": lambda: DriveResponse(make_neuron(-1), nd.Sampled(DAMPING, 5)),
    "quantized": lambda: DriveResponse(make_neuron(-1), nd.Quantized(DAMPING, step=1)),
    "intermittent": lambda: DriveResponse(make_neuron(-1), nd.Intermittent(DAMPING, 1, 0.1)),
    "triggered": lambda: DriveResponse(make_neuron(-1), nd.EventTriggered(DAMPING, "abs(e - e_held) >= 1")),
}


@pytest.mark.parametrize("term", MODELS)
def test_a_term_that_prevents_convergence_prevents_its_certificate(term):
    model = MODELS[term]()
    report = nd.certify(model, effort=0)
    assert [claim for claim in CLAIMS if report.proves(claim)] == []
    assert nd.max_delay(model, effort=0).certified == 0


@pytest.mark.parametrize(
    ("params", "when", "gains"),
    [
        ({}, "(e - e_held)^2 >= u", {"u": "-u"}),
        ({"t_held": 0}, "norm(e - e_held) >= t_held + exp(-t)", {}),
        ({"eta": 0}, "norm(e - e_held)^2 >= eta", {"eta": "-eta"}),
    ],
)
def test_a_name_with_two_meanings_in_a_trigger_is_rejected(params, when, gains):
    controller = nd.EventTriggered(DAMPING, when, gains=gains, start=dict.fromkeys(gains, 1))
    with pytest.raises(nd.ModelError, match="has a meaning of its own"):
        nd.certify(make_neuron(-1, params=params), controller)
