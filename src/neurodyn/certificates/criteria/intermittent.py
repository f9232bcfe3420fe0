"""Intermittent linear control as a periodic gain, to which the criterion of `periodic` applies.

The interruptions are timed from the start of each run. If no other coefficient of the error's equation depends on t, a
shift of time aligns them with the multiples of the period. A delay may vary, because only its range enters the proof.
"""

from dataclasses import replace

import numpy as np

from neurodyn.certificates.criteria.periodic import PERIODIC
from neurodyn.certificates.errors import SkipError
from neurodyn.certificates.structure import features
from neurodyn.certificates.structure.problem import CertificationProblem
from neurodyn.expressions import parse_formula
from neurodyn.model.controllers import LinearControl
from neurodyn.model.formula_array import FormulaArray

_EXCLUDED_FEATURES = {features.VARYING, features.STATE, features.STATE_DELAY, features.STATE_INPUT}


def _build_periodic_problem(problem: CertificationProblem) -> CertificationProblem:
    """Return `problem` with the interruptions of its control written into the gains."""
    pair = problem.drive_response
    if not (pair and {features.INTERMITTENT, features.LINEAR} <= problem.features and len(pair.law.wrappers) == 1):
        raise SkipError("needs Intermittent around a LinearControl")
    if uncovered := (problem.features - PERIODIC.covers - {features.INTERMITTENT}) | (
        problem.features & _EXCLUDED_FEATURES
    ):
        raise SkipError(f"does not cover {', '.join(sorted(uncovered))}")
    controller, scalars = problem.controller, pair.law.wrappers[0].evaluate_scalars(pair.params)
    assert isinstance(controller, LinearControl)
    gate = parse_formula(f"mod(t, {scalars['period']!r}) < {scalars['width']!r}")

    def apply_gate(gains: FormulaArray) -> np.ndarray:
        entries = [gain * gate for gain in gains.to_dense().get_entries()]
        return np.array(entries, object).reshape(gains.shape)

    p, q, sign = map(apply_gate, (controller.p, controller.q, controller.sign))
    gated = LinearControl(p, q, sign, controller.activation)
    return CertificationProblem(pair.replace(controller=gated), **problem.get_options())


INTERMITTENT = replace(PERIODIC, name="intermittent", claim="synchronization", select_problem=_build_periodic_problem)
