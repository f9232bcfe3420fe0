"""A checkpoint that was written under the fixed default atol of version 0.1."""

import pytest
from scipy import sparse

import neurodyn as nd


def test_it_resumes_under_the_default_but_not_under_another_atol(tmp_path):
    arguments = nd.System({"x": "-k*x"}, {"k": 1}), 100, {"k": [1, 2, 3]}
    stored = nd.sweep(*arguments, history=1, atol=1e-9, checkpoint=tmp_path)
    resumed = nd.sweep(*arguments, history=1, checkpoint=tmp_path)
    assert resumed.final.tolist() == stored.final.tolist()
    with pytest.raises(nd.ModelError, match="different atol"):
        nd.sweep(*arguments, history=1, atol=1e-8, checkpoint=tmp_path)


def test_it_resumes_with_sparse_complex_weights_that_were_stored_as_dense(tmp_path):
    def run_sweep(weights):
        network = nd.Network("k", nd.Coupling(weights, "tanh"), algebra="complex", params={"k": 1})
        return nd.sweep(network, 0.1, {"k": [1, 2]}, history=1, checkpoint=tmp_path)

    weights = sparse.eye_array(501, k=1, format="csr") * (0.5 + 0.25j)
    assert run_sweep(weights.toarray()).final.tolist() == run_sweep(weights).final.tolist()
    with pytest.raises(nd.ModelError, match="different model"):
        run_sweep(2 * weights)
