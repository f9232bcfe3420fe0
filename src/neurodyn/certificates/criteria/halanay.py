"""Exact, practical and mean-square convergence from the inequality of `structure.halanay_system`.

The envelope is max(E, floor) w p(t) + b. The witness has "weights" and "speeds" for w, "offsets" and "offset_speeds"
for b, "mu", "floor", "rise" and, if the proof uses the rates of a Markov chain, a "distribution".
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from neurodyn.certificates.certificate import Certificate, Envelope, Witness
from neurodyn.certificates.criteria import comparison
from neurodyn.certificates.criteria.criterion import Criterion, read_witness_array
from neurodyn.certificates.criteria.halanay_search import search_envelope
from neurodyn.certificates.criteria.update_intervals import (
    bound_run_interval,
    bound_uniform_interval,
    require_isolated_updates,
)
from neurodyn.certificates.errors import InconclusiveError, SkipError
from neurodyn.certificates.structure import features
from neurodyn.certificates.structure.difference import list_references
from neurodyn.certificates.structure.halanay_envelope import EnvelopeParts
from neurodyn.certificates.structure.halanay_system import Bounds, ClosedLoop
from neurodyn.certificates.structure.problem import CertificationProblem
from neurodyn.certificates.structure.random_terms import ModeChain
from neurodyn.numerics.floating_point import UNDERFLOW_BOUND, format_lower_bound, format_upper_bound, multiply_up
from neurodyn.numerics.intervals import Interval

_OWN_FEATURES = features.WRAPPERS | {features.NEUTRAL, features.MODES}
_COVERS = (comparison.COVERS - {features.IMPULSES, features.ERROR_IMPULSES, features.FIXED_TIME}) | _OWN_FEATURES
_RANDOM_FEATURES = {features.NOISE: "noise", features.MODES: "modes"}


def _is_mean_square(kind: str, problem: CertificationProblem, uses_chain: bool) -> bool:
    """Whether the criterion of this `kind` bounds mean squares. Raises `SkipError` if it adds nothing for `problem`."""
    is_random = not problem.features.isdisjoint(_RANDOM_FEATURES)
    if kind == "exact" and problem.features.isdisjoint(_OWN_FEATURES):
        raise SkipError("needs a wrapped control, a neutral term or switched modes")
    if kind == "mean-square" and not is_random:
        raise SkipError("needs noise or switched modes")
    return kind == "mean-square" or features.NOISE in problem.features or (kind == "practical" and uses_chain)


def _search_witness(kind: str, problem: CertificationProblem) -> Witness:
    """Try a bound for every sequence of modes, and one from the rates of the chain, which allows unstable modes."""
    errors, has_chain = [], kind != "exact" and problem.generator is not None
    for reference in list_references(problem):
        candidates = []
        for uses_chain in (False, True) if has_chain and features.CAPUTO not in problem.features else (False,):
            try:
                loop = problem.compute_once(ClosedLoop, reference, _is_mean_square(kind, problem, uses_chain))
                require_isolated_updates(loop)
                candidates.append({"reference": reference, **search_envelope(loop, uses_chain, kind == "practical")})
            except InconclusiveError as error:
                latest_error = error
        if candidates:
            return min(candidates, key=lambda c: (c["offsets"].max(), -c["mu"] * (1 if "distribution" in c else 1.05)))
        errors.append(latest_error)
    raise errors[0]


def read_envelope_parts(loop: ClosedLoop, witness: Witness) -> EnvelopeParts:
    """Return the envelope that `witness` proposes for `loop`, unchecked."""
    problem, chain = loop.problem, None
    if loop.is_mean_square and problem.generator is not None and "distribution" in witness:
        chain = ModeChain(problem.generator, read_witness_array(witness, "distribution", (len(loop.modes),)))
    shape = (len(loop.modes) if chain else 1, problem.net.size)
    transient, offset = (
        Bounds(read_witness_array(witness, key, shape, minimum), read_witness_array(witness, speeds, shape[1:], 0))
        for key, speeds, minimum in (("weights", "speeds", UNDERFLOW_BOUND), ("offsets", "offset_speeds", 0))
    )
    mu, floor, rise = (float(read_witness_array(witness, key, minimum=0)) for key in ("mu", "floor", "rise"))
    if bool(mu) != loop.has_rate or (rise and not loop.actuation.off_time):
        raise InconclusiveError("the witness's rate or rise does not fit the model")
    return EnvelopeParts(loop, chain, rise, mu, transient, floor, offset)


def _check_witness(kind: str, problem: CertificationProblem, witness: Witness) -> Certificate:
    reference = comparison.read_reference(problem, witness)
    loop = problem.compute_once(ClosedLoop, reference, _is_mean_square(kind, problem, "distribution" in witness))
    require_isolated_updates(loop)
    parts = read_envelope_parts(loop, witness)
    if not parts.is_valid() or (kind != "practical" and parts.offset.errors.any()):
        raise InconclusiveError("the witness fails the comparison inequality")
    for mode in () if parts.mu else problem.modes:
        comparison.require_divergent_arguments(mode)
    envelope, conclusion = _build_envelope(parts), comparison.describe_convergence(problem, reference)
    values = {}
    if kind == "practical":
        values["ultimate_bound"] = bound = float(np.max(envelope.offset if envelope.offset is not None else 0.0))
        conclusion = f"the error converges to within {format_upper_bound(bound)} of zero"
    if loop.is_mean_square:
        conclusion += " in root mean square" if kind == "practical" else " in mean square"
        if reference == "solution" and not problem.drive_response:  # a pair's model defines what its copies share
            shared = (name for feature, name in _RANDOM_FEATURES.items() if feature in problem.features)
            conclusion += f", under the same {' and '.join(shared)}"
    elif features.MODES in problem.features:
        conclusion += " under every sequence of modes"
    if 0 < (interval := bound_uniform_interval(loop)) < math.inf:
        values["min_interval"] = interval
    result = comparison.build_certificate(conclusion, envelope, reference, values)
    if "min_interval" not in values:
        return result
    return replace(result, statement=f"{result.statement}; updates are at least {format_lower_bound(interval)} apart")


def _build_envelope(parts: EnvelopeParts) -> Envelope:
    """Return the bound on the error, or on its root mean square, that the valid `parts` give."""
    loop, system = parts.loop, parts.transient_system
    weights, exponent = parts.transient.errors.max(axis=0), float(loop.orders.min())
    factor = (Interval(weights) / parts.transient.errors * system.unit).hi.max() if parts.chain else 1.0
    offset = multiply_up(parts.offset.errors.max(axis=0), system.overshoot)
    is_neutral = features.NEUTRAL in loop.problem.features
    return Envelope(
        loop.problem.net.shape,
        weights,
        parts.mu,
        float((Interval(factor) * system.overshoot).hi),
        exponent=exponent if exponent < 1 else None,
        floor=float(multiply_up(parts.floor, system.overshoot)),
        offset=offset if offset.any() else None,
        slope_weights=parts.transient.speeds if is_neutral else None,
        is_mean_square=loop.is_mean_square,
    )


def bound_update_interval(problem: CertificationProblem, proof: Certificate, size: float, t_end: float) -> float:
    """Bound the interval between updates up to `t_end`, from a `proof` whose envelope has the initial `size`."""
    loop = problem.compute_once(ClosedLoop, proof.reference, proof.envelope.is_mean_square)
    interval = bound_run_interval(read_envelope_parts(loop, proof.witness), size, t_end)
    return min(interval, loop.actuation.sampling_period)


def _make_criterion(name: str, claim: str, kind: str, covers: frozenset[str], *needs: str) -> Criterion:
    check, search = partial(_check_witness, kind), partial(_search_witness, kind)
    return Criterion(name, claim, covers, check, search, frozenset(needs), is_fallback=kind != "mean-square")


EXACT = _make_criterion("halanay", "global-stability", "exact", _COVERS)
MEAN_SQUARE = _make_criterion("halanay-mean-square", "mean-square-stability", "mean-square", _COVERS | {features.NOISE})
PRACTICAL = _make_criterion(
    "halanay-practical", "practical-synchronization", "practical", _COVERS | {features.NOISE}, features.RESPONSE
)
CRITERIA = (EXACT, MEAN_SQUARE, PRACTICAL)
