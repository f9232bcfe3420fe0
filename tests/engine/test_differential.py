"""The first seeds of benchmarks/differential.py, and those that once gave a finding."""

import importlib
from pathlib import Path

import pytest


@pytest.mark.parametrize("seed", [*range(12), 114, 149, 459, 854, 1211, 1321, 3992, 4362])
def test_random_model_agrees_with_its_variants_and_a_fixed_step_scheme(seed, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    includes_taylor = seed < 12  # each model costs a compilation
    assert importlib.import_module("differential").check_model(seed, includes_taylor) == []
