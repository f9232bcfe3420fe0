"""The search for an envelope that satisfies the inequality of `structure.halanay_system`.

Solving each row for its own bound is a monotone and homogeneous map. Power iteration finds its eigenvector, and the
inequality is feasible if the eigenvalue is below 1.
"""

import math
from collections.abc import Callable

import numpy as np

from neurodyn.certificates.certificate import Witness
from neurodyn.certificates.errors import InconclusiveError
from neurodyn.certificates.structure.halanay_envelope import EnvelopeParts
from neurodyn.certificates.structure.halanay_system import Bounds, ClosedLoop, HalanaySystem
from neurodyn.certificates.structure.random_terms import ModeChain
from neurodyn.numerics.floating_point import format_upper_bound

_MAX_ITERATIONS = 300
_RATE_FRACTION = 0.8
_MARGIN = 1e-9  # relative; a witness with less slack may fail on another machine


def search_envelope(loop: ClosedLoop, uses_chain: bool, has_offset: bool) -> Witness:
    """Return the witness of an envelope for `loop`. Its constant part is zero unless `has_offset`.

    Unless `uses_chain`, it holds for every sequence of modes.
    """
    generator, witness, chain = loop.problem.generator, {}, None
    if uses_chain and generator is not None:
        witness["distribution"] = _estimate_distribution(generator, float(abs(loop.decay).max()))
        chain = ModeChain(generator, witness["distribution"])
    search = _TransientSearch(loop, chain)
    mu = search.find_rate(is_practical=has_offset)
    search.reduce_overshoot(mu)
    zero = search.bounds.scale_bounds(0.0)
    parts = EnvelopeParts(loop, chain, search.compute_rise(mu, search.rise_fraction), mu, search.bounds, 0.0, zero)
    if parts.transient_system.threshold:
        _find_floor(parts, search.needs_right_sign)
    parts.offset = Bounds(zero.errors, parts.offset_system.bound_images(zero).speeds * (1 + _MARGIN))
    if not parts.is_valid():
        if not has_offset:
            raise InconclusiveError(_describe_sources(parts))
        _find_offset(parts)
    arrays = zip(("weights", "speeds", "offsets", "offset_speeds"), (*parts.transient, *parts.offset), strict=True)
    return {"mu": mu, "floor": parts.floor, "rise": parts.rise, **dict(arrays), **witness}


def bisect_geometrically(
    is_feasible: Callable[[float], bool], feasible: float, infeasible: float, rtol: float
) -> float:
    """Return a value near the boundary between the positive `feasible` and `infeasible`, on the feasible side."""
    while abs(math.log(infeasible / feasible)) > rtol:
        trial = math.sqrt(feasible) * math.sqrt(infeasible)
        feasible, infeasible = (trial, infeasible) if is_feasible(trial) else (feasible, trial)
    return feasible


def _estimate_distribution(generator: np.ndarray, rate_scale: float) -> np.ndarray:
    """Return the stationary distribution; for a chain with transient modes, one that grows slowly."""
    count, scale = len(generator), float(abs(generator).max()) or 1.0
    for growth_rate in (1e-9 * scale, 0.02 * min(scale, rate_scale or scale)):
        distribution = np.linalg.solve(growth_rate * np.eye(count) - generator.T, np.ones(count))
        if distribution.min() > 1e-6 * distribution.max():
            break
    return distribution / distribution.sum() * (1 - _MARGIN)


class _TransientSearch:
    """The search for the decaying part. `bounds` and `rise_fraction` are those of the latest feasible trial."""

    def __init__(self, loop: ClosedLoop, chain: ModeChain | None) -> None:
        self.loop, self.chain, self.rise_fraction = loop, chain, 0.5
        errors = np.ones((len(loop.modes) if chain else 1, len(loop.orders)))
        self.bounds = Bounds(errors, np.zeros(len(loop.orders)))
        self.needs_right_sign = bool(loop.actuation.is_held and loop.sign_gain.hi.any() and not loop.is_mean_square)
        self._min_decays = HalanaySystem(loop, chain, 0.0, 0.0, 0.0).decay.min(axis=(1, 2)).tolist()  # by phase

    def find_rate(self, is_practical: bool) -> float:
        """Return the requested rate or nearly the highest one, and leave its `bounds`."""
        loop, exponent = self.loop, float(self.loop.orders.min())
        if not (max_decay := self._min_decays[0]) > 0:
            raise InconclusiveError("a neuron has no net decay")
        max_rate = max_decay if exponent == 1 else exponent * math.exp(min(math.log(max_decay) / exponent, 300))
        thresholds = loop.actuation.trigger.thresholds if loop.actuation.trigger else []
        rate_limit = min((rate for _, rate in thresholds if rate), default=math.inf) / (
            1 + loop.has_pathwise_sign_bound
        )
        min_rate = min(max(max_rate * 1e-9 ** (1 / exponent), 1e-250), rate_limit)
        mu = (loop.problem.rate or min_rate) if loop.has_rate else 0.0
        self._optimize_rise(mu)
        if is_practical and self.needs_right_sign and not self._is_feasible(mu):
            self.needs_right_sign = False
        if not self._is_feasible(mu):
            ratio = self._iterate_map(mu, self.rise_fraction, is_converged=True)[0]
            reason = f"the loop gain, with every perturbation counted, is {ratio:.6g}, not below 1"
            raise InconclusiveError(
                reason if ratio < math.inf else "a neuron has no net decay at the rate", gamma=ratio
            )
        if loop.problem.rate or not loop.has_rate:
            return mu
        if rate_limit < max_rate and self._is_feasible(rate_limit / _RATE_FRACTION):
            mu = max_rate = rate_limit / _RATE_FRACTION
        for _ in range(3 if loop.actuation.off_time else 1):
            mu = bisect_geometrically(self._is_feasible, mu, max_rate, 2e-4)
            self._optimize_rise(mu)
        if thresholds or is_practical:  # the floor and the offset are unbounded at the highest rate
            mu = rate_limit if _RATE_FRACTION * mu > rate_limit * (1 - _MARGIN) else _RATE_FRACTION * mu
        ratio, bounds = self._iterate_map(mu, self.rise_fraction, is_converged=True)
        if ratio < 1 - _MARGIN and bounds.errors.min() > 1e-3 * self.bounds.errors.min():
            self.bounds = bounds
        else:
            self._is_feasible(mu)
        return mu

    @np.errstate(all="ignore")
    def reduce_overshoot(self, mu: float) -> None:
        """Spend half of the slack at the rate `mu` on more equal `bounds`, if that halves the ratio of their extremes.

        They are the least errors above 1 at which no image exceeds `target_ratio` times its bound.
        """
        eigenvalue, errors = self._iterate_map(mu, self.rise_fraction, is_converged=True)[0], self.bounds.errors
        if not eigenvalue < 0.99 or (max_overshoot := errors.max() / errors.min() / 2) < 1:
            return
        system, target_ratio = self._build_system(mu, self.rise_fraction), (1 + eigenvalue) / 2
        speed_factor = 1 / target_ratio if self.loop.has_speed_feedback else 1 + 1e-6
        bounds = Bounds(np.ones(errors.shape), 0 * self.bounds.speeds)
        for _ in range(_MAX_ITERATIONS):
            rows, speeds = _solve_bounds(system, bounds, self.needs_right_sign)
            previous, bounds = bounds, Bounds(np.maximum(rows / target_ratio, 1), speeds * speed_factor + 1e-200)
            if not bounds.errors.max() <= max_overshoot:
                return
            if all((new <= old * (1 + 1e-7)).all() for new, old in zip(bounds, previous, strict=True)):
                self.bounds = previous.scale_bounds(1 / previous.errors.max())
                return

    def _build_system(self, mu: float, rise_fraction: float) -> HalanaySystem:
        return HalanaySystem(self.loop, self.chain, self.compute_rise(mu, rise_fraction), mu, 0.0)

    def _is_feasible(self, mu: float) -> bool:
        ratio, bounds = self._iterate_map(mu, self.rise_fraction)
        if ratio < 1 - _MARGIN:
            self.bounds = bounds
        return ratio < 1 - _MARGIN

    def compute_rise(self, mu: float, fraction: float) -> float:
        """Return the `rise` at `fraction` of the range in which both phases of the control leave a net decay."""
        actuation = self.loop.actuation
        if not actuation.off_time:
            return 0.0
        low = max((mu - self._min_decays[1]) * actuation.off_time, 0.0)
        high = min((self._min_decays[0] - mu) * actuation.on_time, low + 50.0)
        return min(low + fraction**3 * max(high - low, 0.0), 300.0)

    def _optimize_rise(self, mu: float) -> None:
        """Choose the `rise_fraction` of an interrupted control that minimizes the eigenvalue at the rate `mu`."""
        if not self.loop.actuation.off_time:
            return
        from scipy.optimize import minimize_scalar

        def evaluate_ratio(fraction: float) -> float:
            return min(self._iterate_map(mu, fraction, is_converged=True)[0], 1e100)

        result = minimize_scalar(evaluate_ratio, bounds=(0, 1), method="bounded", options={"xatol": 1e-2})
        if result.fun < evaluate_ratio(self.rise_fraction):
            self.rise_fraction = float(result.x)
            self._is_feasible(mu)

    @np.errstate(all="ignore")
    def _iterate_map(self, mu: float, rise_fraction: float, is_converged: bool = False) -> tuple[float, Bounds]:
        """Return the largest ratio of an image to its bound, and those bounds.

        Unless `is_converged`, the iteration stops as soon as it is known whether the eigenvalue is below 1.
        """
        system = self._build_system(mu, rise_fraction)
        errors, speeds = self.bounds
        speeds = speeds if speeds.all() else system.bound_images(self.bounds).speeds
        has_speed_feedback = self.loop.has_speed_feedback
        previous_ratio, stall_count = math.inf, 0
        for _ in range(_MAX_ITERATIONS):
            images = _solve_bounds(system, Bounds(errors, speeds), self.needs_right_sign)
            if not has_speed_feedback:
                speeds = images.speeds * (1 + 1e-6)
            ratios = np.append(images.errors / errors, images.speeds / speeds if has_speed_feedback else [])
            bounds, ratio = Bounds(errors, speeds), float(ratios.max())
            if not (ratio < math.inf and np.isfinite(speeds).all()):
                return math.inf, bounds
            stall_count = stall_count + 1 if abs(previous_ratio - ratio) < 1e-7 * ratio else 0
            is_decided = ratio < 1 - _MARGIN or ratios.min() > 1
            if ratio <= ratios.min() * (1 + 1e-6) or stall_count > 30 or (is_decided and not is_converged):
                break
            previous_ratio = ratio
            errors, speeds = 0.3 * errors + 0.7 * images.errors, 0.3 * speeds + 0.7 * images.speeds
            errors, speeds = Bounds(errors, speeds).scale_bounds(1 / errors.max())
            if errors.min() < 1e-60:
                break
        return ratio, bounds


def _solve_bounds(system: HalanaySystem, bounds: Bounds, needs_right_sign: bool) -> Bounds:
    """Return the image of `bounds`. If `needs_right_sign`, its errors are at least the deviations."""
    images = system.bound_images(bounds)
    rows = system.solve_rows(images, len(bounds.errors))
    return Bounds(np.maximum(rows, images.deviations.max(axis=0)) if needs_right_sign else rows, images.speeds)


def _find_floor(parts: EnvelopeParts, needs_right_sign: bool) -> None:
    """Set a small `floor` of `parts`, with weights whose slack takes up the decaying thresholds."""
    system, shape = parts.transient_system, parts.transient

    def map_bounds(bounds: Bounds) -> tuple[Bounds, np.ndarray]:
        return _solve_bounds(system, bounds, needs_right_sign), shape.errors * bounds.errors.max() / shape.errors.max()

    bounds = _minimize_bounds(parts.loop, shape, map_bounds)
    parts.floor = float(bounds.errors.max())
    parts.transient = bounds.scale_bounds(1 / parts.floor)


def _find_offset(parts: EnvelopeParts) -> None:
    """Set a small valid `offset` of `parts`."""
    transient_images = parts.bound_transient_images()

    def map_bounds(bounds: Bounds) -> tuple[Bounds, np.ndarray]:
        parts.offset = bounds
        rows, images = parts.solve_offset_rows(transient_images)
        has_sign_term = parts.loop.sign_gain.hi.any(axis=0) & (not parts.loop.is_mean_square)
        return Bounds(rows, images.speeds), images.deviations.max(axis=0) * (1 + 1e-6) * has_sign_term

    parts.offset = _minimize_bounds(parts.loop, parts.transient, map_bounds)


@np.errstate(all="ignore")
def _minimize_bounds(
    loop: ClosedLoop, shape: Bounds, map_bounds: Callable[[Bounds], tuple[Bounds, np.ndarray]]
) -> Bounds:
    """Return bounds that exceed their image: the least such multiple of `shape`, which is then lowered row by row.

    `map_bounds` returns the image, and the errors below which no step should aim.
    """

    def find_target(bounds: Bounds) -> tuple[Bounds, Bounds] | None:
        image, min_errors = map_bounds(bounds)
        image = image.scale_bounds(1 + _MARGIN)
        bounds = bounds if loop.has_speed_feedback else Bounds(bounds.errors, image.speeds)
        if not all((low <= high).all() for low, high in zip(image, bounds, strict=True)):
            return None
        return bounds, Bounds(np.minimum(np.maximum(image.errors, min_errors), bounds.errors), image.speeds)

    size = bisect_geometrically(lambda size: find_target(shape.scale_bounds(size)) is not None, 1e100, 1e-100, 1e-3)
    if (best := find_target(shape.scale_bounds(size))) is None:
        raise InconclusiveError("no bound on the response to the constant and decaying terms was found")
    step = 0.9
    for _ in range(_MAX_ITERATIONS):
        trial = find_target(Bounds(*(x + step * (y - x) for x, y in zip(*best, strict=True))))
        best, step = trial or best, step if trial else step / 2
        if step * (best[0].errors - best[1].errors).max() < 1e-4 * best[0].errors.max():
            break
    return best[0]


def _describe_sources(parts: EnvelopeParts) -> str:
    """Name what keeps the error of `parts` from converging to zero."""
    loop = parts.loop
    if parts.offset_system.threshold:
        return "the trigger's threshold is not shown to decay exponentially, at the rate"
    if any(term.intensity.any() for terms in loop.noises for term in terms):
        return "the noise is not shown to vanish with the error"
    if not (mismatch := float(loop.controlled_mismatch.max())):
        return "a sign term that is held, or that enters a neutral term, chatters"
    return (
        f"switching, jumps, rounding or forcing cause a mismatch of up to {format_upper_bound(mismatch)}, "
        "which no sign term is shown to compensate at all times"
    )
