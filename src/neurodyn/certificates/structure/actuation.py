"""What the wrappers of a controller do to its output v, as bounds.

While the control is on, u_i(t) = kappa v_i(s) + a rounding error, where kappa lies in `gain` and s is the time of the
held value. Without a trigger, s is at most `lag` before t. With one, its bound holds at a time at most `lag` before t,
or else s is that recent.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from neurodyn.certificates.errors import InconclusiveError, SkipError
from neurodyn.certificates.structure.problem import CertificationProblem
from neurodyn.certificates.structure.triggers import TriggerBounds, bound_trigger
from neurodyn.model.control_wrappers import EventTriggered, Intermittent, Quantized, Sampled
from neurodyn.numerics.intervals import Interval


@dataclass(frozen=True)
class Actuation:
    """The combined effect of all wrappers.

    Attributes
    ----------
    gain : Interval
        The factor kappa of logarithmic quantizers.
    rounding_error : float
        The largest error of uniform quantizers.
    lag : float
        The sum of the sampling periods, of a trigger's period, and of its minimum interval.
    has_random_lag : bool
        Whether a minimum interval makes the time within `lag` depend on the solution.
    trigger : TriggerBounds or None
        The bounds of an `EventTriggered`.
    on_time, off_time : float
        The control is certainly on for `on_time` of each period. `off_time` is the rest; it is 0 without interruptions.
    min_interval : float
        The time between the updates of one trigger that the wrappers enforce; infinite without updates.
    sampling_period : float
        The least period of a `Sampled`; infinite without one.
    """

    gain: Interval
    rounding_error: float
    lag: float
    has_random_lag: bool
    trigger: TriggerBounds | None
    on_time: float
    off_time: float
    min_interval: float
    sampling_period: float

    @property
    def is_held(self) -> bool:
        return bool(self.lag or self.trigger)


def bound_actuation(problem: CertificationProblem) -> Actuation:
    """Return the effect of the wrappers of the controller of `problem`."""
    gain, rounding_error, lag, has_random_lag = Interval(1.0), Interval(0.0), Interval(0.0), False
    trigger, min_interval, sampling_period = None, np.inf, np.inf
    on_time = cycle = None
    for k, wrapper in enumerate(problem.drive_response.law.wrappers if problem.drive_response else ()):
        scalars = {  # as the engine evaluates them
            name: Interval(value) for name, value in wrapper.evaluate_scalars(problem.net.params).items()
        }
        match wrapper:
            case Quantized() if "step" in scalars:
                rounding_error = rounding_error + scalars["step"] * 0.5
            case Quantized():
                sector = ((1 - scalars["density"]) / (1 + scalars["density"])).hi
                factor = Interval(-sector, sector) + 1
                gain, rounding_error = gain * factor, rounding_error * factor
            case Intermittent() if scalars["width"].lo < scalars["period"].lo:
                if cycle:
                    raise SkipError("does not cover two interruptions of one control")
                on_time, cycle = scalars["width"], scalars["period"]
            case Sampled():
                lag, sampling_period = lag + scalars["period"], min(sampling_period, float(scalars["period"].lo))
                on_time = on_time and on_time - scalars["period"]  # the first sample after the start is that late
            case EventTriggered():
                if cycle or lag.hi:
                    raise SkipError("does not cover a trigger around a sampled or interrupted control")
                trigger = bound_trigger(wrapper, problem.bounds, None if k else _enclose_diagonal_gain(problem))
                period, dwell_time = (scalars.get(key, Interval(0.0)) for key in ("period", "min_interval"))
                lag, has_random_lag = period + dwell_time, bool(dwell_time.hi)
                min_interval = max(float(period.lo), float((dwell_time - period * 1e-6).lo))
    if on_time and not on_time.lo > 0:
        raise InconclusiveError("the sampling period is not below the width for which the control is on")
    on_length = float(on_time.lo) if on_time else np.inf
    off_length = float((cycle - on_length).hi) if cycle else 0.0
    times = on_length, off_length, min(min_interval, sampling_period), sampling_period
    return Actuation(gain, float(rounding_error.hi), float(lag.hi), has_random_lag, trigger, *times)


def _enclose_diagonal_gain(problem: CertificationProblem) -> Interval | None:
    """Enclose each |k_i| if the innermost control is u_i = k_i e_i with constant k_i; otherwise return None."""
    for mode in problem.modes:
        if (
            any(term.role in ("difference", "error") for term in mode.terms)
            or mode.enclose_gain("sign").magnitude.any()
        ):
            return None
    gains = [mode.enclose_gain("p") - mode.enclose_gain("sigma") for mode in problem.modes]
    gain = reduce(Interval.hull, gains)
    if gain.width.any():
        return None
    return Interval(np.maximum(gain.lo, -gain.hi), gain.magnitude)
