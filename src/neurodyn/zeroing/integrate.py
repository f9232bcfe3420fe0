"""Adaptive integration of a law on a problem.

The network is solved in the coordinates of its residual: the law gives E(t), and x(t) is the state that has this
residual. That is the solution of the usual state equation, but it needs no derivatives of the coefficients and cannot
drift. The steps end at the breakpoints of the data and resolve x and the operator, so that singular times are detected.
"""

from typing import NamedTuple

import numpy as np

from neurodyn.errors import ModelError
from neurodyn.numerics.floating_point import EPSILON
from neurodyn.numerics.radau_interpolation import DEGREE, STEP_NODES, estimate_interpolation_error, interpolate_step
from neurodyn.progress import ProgressCallback
from neurodyn.zeroing.breakpoints import find_breakpoints
from neurodyn.zeroing.equations import CoefficientEquations
from neurodyn.zeroing.output import OutputRecorder
from neurodyn.zeroing.scalar_flow import ArrayFunction
from neurodyn.zeroing.singularities import describe_singularity, estimate_determinant_error, find_singular_time
from neurodyn.zeroing.steppers.base import ZeroingStepper
from neurodyn.zeroing.steppers.closed_form import ResidualStepper

type _Failure = tuple[str, float]  # the error message and the time


class _TrialStep(NamedTuple):
    """The values of an attempted step at its start and nodes, and of the operator at its end."""

    times: np.ndarray
    residuals: np.ndarray
    states: np.ndarray
    margins: np.ndarray
    operator_entries: np.ndarray
    operator_norm: float
    log_determinant: float


class ZeroingIntegrator:
    """Controls the step size of `stepper`, from the state `x` in canonical shape at t0."""

    def __init__(self, stepper: ZeroingStepper, x: np.ndarray) -> None:
        self._stepper, self._options, self._equations = stepper, stepper.options, stepper.equations
        self.t, self.x, self._atol = self._options.t0, x, self._options.atol
        if isinstance(self._atol, np.ndarray):
            self._atol = self._equations.to_canonical_shape(self._atol.reshape(1, *self._equations.shape))[0]
        self._max_state = np.abs(x).max()  # so far
        self._follows_peak = self._options.has_adaptive_atol and self._max_state > 0
        self.stats = {"steps": 0, "rejected": 0, "jumps": 0}
        self.recorder = OutputRecorder(stepper)
        has_discrete_output = self._options.times is not None and not self._options.dense
        is_direct = isinstance(self._equations, CoefficientEquations) and type(stepper) is ResidualStepper
        self._has_exact_output = has_discrete_output and is_direct
        self._get_step_residuals: ArrayFunction | None = None  # E within the last attempted step, if that is finite
        if error_message := self._restart_stepper(self.t):
            raise ModelError(error_message)
        sources = stepper.problem.get_time_dependences(self._equations.from_canonical_shape(x[None])[0])
        sources += [*stepper.noise.get_time_dependences(), *stepper.law.get_time_dependences()]
        self._breakpoints = find_breakpoints(sources, self._options)

    def _restart_stepper(self, t: float, has_jumped: bool = True) -> str | None:
        """Move to `t` with the unchanged state, and record it. Return an error message on failure.

        Unless the data `has_jumped`, the residual is kept too.
        """
        equations = self._equations.sample_at(np.array([t]))
        for label, value in {**equations.coefficient_values, "start": self.x}.items():
            if not np.isfinite(value).all():
                return f"{label} is NaN or infinite at t = {t:.9g}"
        if error_message := equations.diagnose_sample():
            return f"at t = {t:.9g}, {error_message}"
        e: np.ndarray = equations.compute_residuals(self.x[None])[0] if has_jumped else self.e
        if not np.isfinite(e).all():
            return f"the residual is NaN or infinite at t = {t:.9g}"
        self.t, self._operator_entries = t, equations.get_operator_entries()
        self.e: np.ndarray = e
        self.margin: float = equations.compute_margins(self.x[None], 1e-6)[0]
        self.operator_norm: float = equations.compute_operator_norms()[0]
        self._log_determinant = equations.compute_log_determinants()[0]
        self._restart_time = self.t
        self._previous_node = np.empty(0), np.empty(0)  # the time and margin of the last node before `t`, if any
        (self._stepper.restart_at if has_jumped else self._stepper.resume_at)(t, self.x, e)
        self.recorder.record_point(self.t, self.e, self.x)
        return None

    def _scale_atol(self) -> float | np.ndarray:
        """Return `atol`. After a nonzero start, the default is at most 1e-6 of the state's peak."""
        return self._atol * min(1e3 * self._max_state, 1.0) if self._follows_peak else self._atol

    def compute_state_tolerance(self, states: np.ndarray) -> np.ndarray:
        """Return the error allowed in each entry of `states`, which includes the effect of rounding."""
        magnitudes = np.abs(states).max(axis=0)
        rounding_error = 8 * EPSILON * (self.operator_norm * magnitudes.max() + np.abs(self.e).max()) / self.margin
        return self._scale_atol() + self._options.rtol * magnitudes + rounding_error

    def compute_residual_tolerance(self, magnitudes: np.ndarray) -> np.ndarray:
        """Return the error allowed in entries of the residual that have `magnitudes`."""
        rounding_error = 4 * EPSILON * self.operator_norm * np.abs(self.x).max()
        atol = np.min(self._scale_atol())
        return atol * self.margin + max(self._options.rtol, 1e-13) * magnitudes + rounding_error

    def integrate_to_end(self, progress: ProgressCallback | None) -> _Failure | None:
        """Step to t_end, and report to `progress`. Return the failure if the run has to stop early."""
        options, failure, consecutive_jumps, max_margin = self._options, None, 0, self.margin
        t_end, span, breakpoints, switch_time = options.t_end, options.t_end - options.t0, self._breakpoints, np.inf
        if self.margin <= 4 * EPSILON * self.operator_norm:
            return describe_singularity(self.t)
        h, max_growth = min(span / 64, 0.1) * self._stepper.initial_step_factor, 5.0
        first_h = np.inf  # the first accepted step after the last discontinuity; the next one is likely to be similar
        while self.t < t_end:
            float_step = 1024 * EPSILON * max(abs(self.t), 1e-30 * min(span, 1.0))
            min_step = max(float_step, self._equations.time_resolution * span * 10 ** min(consecutive_jumps, 4))
            if breakpoints and breakpoints[-1].time <= self.t + float_step / 64:
                time, resume_time = breakpoints.pop()
                is_nonsmooth = resume_time > max(time, self.t)
                if is_nonsmooth and (stop := self._cross_discontinuity(resume_time, float_step, max_margin)):
                    return failure or stop
                h = min(h, 3 * first_h) if is_nonsmooth else h
                continue
            self._stepper.step_limit = breakpoints[-1].time if breakpoints else options.t_end
            limit, switch_time = min(self._stepper.step_limit, t_end, switch_time), np.inf
            proposed_h = max(min(h, options.max_step), min_step)
            step_end = limit if self.t + 1.01 * proposed_h >= limit else self.t + proposed_h
            h = step_end - self.t
            # A transient after a jump may be too fast for any step. The stepper still gives its end and its outputs.
            is_forced = h <= 2 * min_step and self.t < self._restart_time + 1e4 * float_step and self.stats["jumps"] > 0
            is_forced = is_forced and not self._has_jumped(step_end)
            error, step = self._attempt_step(np.append(self.t + h * STEP_NODES[:-1], step_end), is_forced)
            if step and not failure and (singular_time := self._find_singularity(step)) is not None:
                failure = describe_singularity(singular_time)
                t_end = singular_time - 1e-6 * (singular_time - options.t0)
                continue
            if step and error <= 1:
                if options.t0 < self.t == self._restart_time:
                    first_h = proposed_h
                self._accept_step(step)
                consecutive_jumps = 0 if h > 1e3 * min_step else consecutive_jumps
                max_margin = max(max_margin, self.margin)
                if progress:
                    progress((self.t - options.t0) / span)
                if step_end == limit and h < proposed_h:
                    h = proposed_h
                    continue
            elif h <= 2 * min_step:  # a jump that is no known breakpoint, or the end of the solution
                consecutive_jumps += 1
                if consecutive_jumps > (100 if self._equations.time_resolution else 3):
                    return failure or self._explain_underflow(float_step, max_margin)
                if stop := self._cross_discontinuity(step_end, min(h, 2 * float_step), max_margin):
                    return failure or stop
                h *= 1e4
                continue
            else:
                self.stats["rejected"] += 1
                if self._get_step_residuals and h > 1e6 * float_step:
                    located = self._equations.find_switch_time(self.t, h, self._get_step_residuals)
                    if located is not None and located < self.t + 0.999 * h:
                        switch_time = located
                        continue
            h *= min(max(0.85 * max(error, 1e-9) ** (-1 / DEGREE), 0.2), max_growth) if error < np.inf else 0.3
            max_growth = min(2 * max_growth, 5.0) if error <= 1 else 1.0
        return failure

    def _cross_discontinuity(self, t: float, h: float, max_margin: float) -> _Failure | None:
        """Move to `t`, just ahead, or return the failure. The state is continuous, and the residual may jump.

        `h` is the minimum step size, and `max_margin` the largest margin so far.
        """
        if self._is_unbounded(h):
            return self._explain_underflow(h, max_margin)
        has_jumped = self._has_jumped(t)
        self.stats["jumps"] += has_jumped
        if error_message := self._restart_stepper(t, has_jumped):
            return self._locate_failure(t, error_message)
        return describe_singularity(t) if self.margin <= 4 * EPSILON * self.operator_norm else None

    def _locate_failure(self, t: float, error_message: str) -> _Failure:
        """Return the earliest failure between the present time and `t`, where a restart gives `error_message`."""
        lower = self.t
        while t - lower > 1e4 * EPSILON * max(abs(t), self._options.t_end - self._options.t0):
            middle = (lower + t) / 2
            if cause := self._equations.sample_at(np.array([middle])).diagnose_sample():
                t, error_message = middle, f"at t = {middle:.9g}, {cause}"
            else:
                lower = middle
        return error_message, float(t)

    def _has_jumped(self, t: float) -> bool:
        """Return whether, for the present state, E changes up to `t` by more than its slope and rounding explain."""
        times = np.array([max(2 * self.t - t, self._restart_time), self.t, t])
        earlier, current, later = self._equations.sample_at(times).compute_residuals(np.array([self.x] * 3))
        rounding_error = 64 * EPSILON * (self.operator_norm * np.abs(self.x).max() + np.abs(self.e).max())
        time_rounding_error = 1e3 * rounding_error if self.t == self._restart_time else 4 * np.abs(current - earlier)
        return not (np.abs(later - current) <= rounding_error + time_rounding_error).all()

    def _explain_underflow(self, h: float, max_margin: float) -> _Failure:
        """Return why steps of size `h` make no progress, given the largest margin so far, `max_margin`."""
        if self.margin < 1e-4 * max_margin:
            return describe_singularity(self.t)
        equations = self._equations.sample_at(np.array([min(self.t + 1e5 * h, self._options.t_end)]))
        is_finite = all(np.isfinite(stack).all() for stack in equations.coefficient_values.values())
        cause = equations.diagnose_sample() if is_finite else None
        cause = cause or "the step size fell to the spacing of floats: the equation is unbounded or not smooth"
        return f"at t = {self.t:.9g}, {cause}", float(self.t)

    def _is_unbounded(self, h: float) -> bool:
        """Distinguish a pole or a zero from a jump, before which the equation is nearly constant over 1000 `h`."""
        if self.t - 1e3 * h < self._restart_time:
            return False
        equations = self._equations.sample_at(np.array([self.t - 1e3 * h, self.t]))
        earlier, current = equations.compute_residuals(np.array([self.x, self.x]))
        scale = self.operator_norm * (self._max_state + np.max(self._atol)) + np.abs(self.e).max()
        return bool(np.abs(current - earlier).max() > 0.01 * scale or np.ptp(equations.compute_log_determinants()) > 1)

    def _attempt_step(self, times: np.ndarray, is_forced: bool) -> tuple[float, _TrialStep | None]:
        """Return the error, relative to the tolerance, of the step with nodes `times`, and its values if usable.

        If `is_forced`, a finite interpolation error counts as acceptable.
        """
        equations, h, self._get_step_residuals = self._equations.sample_at(times[1:]), times[-1] - self.t, None
        if not all(np.isfinite(stack).all() for stack in equations.coefficient_values.values()):
            return np.inf, None
        residuals, states = self._stepper.attempt_step(h, self)
        residuals, states = np.concatenate([self.e[None], residuals]), np.concatenate([self.x[None], states])
        controlled = states
        if self._has_exact_output:  # with E frozen, the steps need not resolve the kinks at which its entries settle
            controlled = np.concatenate([self.x[None], equations.refine_states(self.e, states[1:])])
        time_rounding_error = 2 * EPSILON * abs(self.t) / h * np.abs(controlled[-1] - controlled[0])
        state_tolerance = self.compute_state_tolerance(controlled) + time_rounding_error
        residual_tolerance = self.compute_residual_tolerance(np.abs(residuals).max(axis=0))
        errors = [
            np.max(estimate_interpolation_error(controlled) / state_tolerance),
            np.max(self._stepper.estimate_residual_error(h, residuals) / residual_tolerance),
        ]
        entries = np.concatenate([self._operator_entries, equations.get_operator_entries()])
        if equations.is_linear:
            errors.append(estimate_interpolation_error(entries).max() / (1e-4 * np.abs(entries).max()))
        error = float(np.max(errors)) if np.isfinite(errors).all() and np.isfinite(states).all() else np.inf

        def get_residuals(within: np.ndarray) -> np.ndarray:
            if self._has_exact_output:
                return self.e
            return self._stepper.interpolate_residuals(within, (within - times[0]) / h, residuals)

        if error < np.inf:
            self._get_step_residuals, error = get_residuals, min(error, 1.0) if is_forced else error
        if not equations.is_linear and error > 1:
            return error, None
        margins = np.append(self.margin, equations.compute_margins(states[1:], 1e-4))
        log_determinants = np.append(self._log_determinant, equations.compute_log_determinants())
        norm = equations.compute_operator_norms().max()
        if not is_forced:
            error = max(error, equations.estimate_switching_error(self.t, h, get_residuals, state_tolerance.max()))
        # Rounding perturbs the determinant where the margin stays low. Using the maximum still detects a local minimum.
        determinant_error = estimate_determinant_error(log_determinants, 8 * EPSILON * norm / margins.max())
        error = max(error, determinant_error) if determinant_error < np.inf else np.inf
        return error, _TrialStep(times, residuals, states, margins, entries[-1:], norm, log_determinants[-1])

    def _find_singularity(self, step: _TrialStep) -> float | None:
        def compute_margins(times: np.ndarray) -> np.ndarray:
            states = step.states  # J of a linear problem does not depend on them
            if not self._equations.is_linear:
                states = interpolate_step(states, (times - step.times[0]) / (step.times[-1] - step.times[0]))
            return self._equations.sample_at(times).compute_margins(states, 1e-6)

        return find_singular_time(
            np.append(self._previous_node[0], step.times),
            np.append(self._previous_node[1], step.margins),
            compute_margins,
            min_margin=4 * EPSILON * self.operator_norm,
            singular_ratio=self._equations.singular_ratio,
            is_last_step=step.times[-1] == self._options.t_end or self._is_nonsmooth_at(step.times[-1]),
        )

    def _is_nonsmooth_at(self, t: float) -> bool:
        return any(time == t < resume_time for time, resume_time in self._breakpoints[-1:])

    def _accept_step(self, step: _TrialStep) -> None:
        self.recorder.record_step(step.times, step.residuals, step.states, step.margins)
        self._stepper.accept_step(step.times[-1] - self.t, step.residuals)
        self.t, self.x, self.e, self.margin = step.times[-1], step.states[-1], step.residuals[-1], step.margins[-1]
        self._operator_entries, self.operator_norm = step.operator_entries, step.operator_norm
        self._log_determinant, self._previous_node = step.log_determinant, (step.times[-2:-1], step.margins[-2:-1])
        self._max_state = max(self._max_state, np.abs(step.states).max())
        self.stats["steps"] += 1
