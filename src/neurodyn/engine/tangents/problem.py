"""The problem and the members of a run with tangent vectors."""

import math
import weakref
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from neurodyn.engine.batch import Members, bound_varying_delays
from neurodyn.engine.options import Options
from neurodyn.errors import ModelError
from neurodyn.lowering import LoweredProblem, get_lowered_problem
from neurodyn.lowering.differentiate import TangentModel
from neurodyn.lowering.events import Condition
from neurodyn.lowering.graph import concatenate_slots
from neurodyn.lowering.kernels.filters import MIN_KERNEL_TOLERANCE, get_kernel_tolerance
from neurodyn.lowering.operations import DelayedOperation
from neurodyn.model.base import Model
from neurodyn.model.control_wrappers import EventTriggered, Sampled
from neurodyn.model.drive_response import DriveResponse
from neurodyn.model.orders import VariableOrder
from neurodyn.model.randomness import reject_noise
from neurodyn.validation import require_choice, require_integer, require_positive

type TangentMemory = Literal["keep", "restart"]

MAX_EXPONENTS = 500
MAX_TANGENT_STATES = 250_000  # exponents times states

_TANGENT_PROBLEMS: weakref.WeakKeyDictionary[Model, dict[object, LoweredProblem]] = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class TangentOptions:
    """The arguments of `nd.lyapunov` with these names. `interval` is None unless `memory` is "restart"."""

    count: int
    memory: TangentMemory | None
    interval: float | None

    @classmethod
    def from_arguments(cls, model: Model, count: int, memory: TangentMemory | None, interval: float | None) -> Self:
        reject_noise(model, "Lyapunov exponents are computed from the variational equation of a smooth path")
        grid = model.order if isinstance(model.order, VariableOrder) else None
        if memory is not None:
            require_choice(memory, "memory", ("keep", "restart"))
        elif (grid.evaluate_orders(model.params) if grid else model.get_orders()).min() < 1:
            raise ModelError(
                "memory: under Caputo memory, Lyapunov exponents have two definitions. Choose memory='keep' (the "
                "full variational equation) or memory='restart' (the memory starts anew at each interval)"
            )
        if interval is not None and memory != "restart":
            raise ModelError("interval is the time between restarts of the memory, so it needs memory='restart'")
        if memory == "restart":
            default_interval = grid.h * max(round(1 / grid.h), 1) if grid else 1.0
            interval = default_interval if interval is None else require_positive(interval, "interval")
        return cls(require_integer(count, "count", 1, MAX_EXPONENTS), memory, interval)


def check_tangents_supported(model: Model, base: LoweredProblem) -> None:
    """Reject a `model`, with the lowered problem `base`, whose perturbations obey no variational equation."""
    if base.grid and base.surfaces:
        raise ModelError(
            "Lyapunov exponents are not available for an implicit map with discontinuous functions, which is "
            "set-valued; use scheme='explicit'"
        )
    wrappers = model.law.wrappers if isinstance(model, DriveResponse) else []
    if any(isinstance(wrapper, Sampled | EventTriggered) for wrapper in wrappers):
        raise ModelError(
            "Lyapunov exponents are not available under Sampled or EventTriggered, whose held values are not states; "
            "write each as a state with the right-hand side 0 that an nd.Event or nd.Impulses sets"
        )
    if base.reads_derivatives and (base.surfaces or base.conditions):
        raise ModelError(
            "Lyapunov exponents are not available for a neutral model with switching or events: a shift of a jump in "
            "the derivative is not a small perturbation of its history"
        )
    if base.conditions:
        programs = [base.programs.rhs, base.conditions.guard_program, *base.programs.events]
        delayed = [each.states for program in programs for each in program if isinstance(each, DelayedOperation)]
        targets = [event.action.targets for event in base.events if isinstance(event.trigger, Condition)]
        if np.isin(concatenate_slots(targets), concatenate_slots(delayed)).any():
            raise ModelError(
                "Lyapunov exponents are not available if an event sets a state that is also read with a delay: a "
                "shift of the jump is not a small perturbation of the history"
            )


def find_history_length(base: LoweredProblem, options: Options, members: Members, count: int) -> float:
    """Return the longest delay of `members`, after checking it and `count` against the limits."""
    max_delay = max(base.max_constant_delay, bound_varying_delays(base, members, options.t0, options.t_end))
    if max_delay > (options.t_end - options.t0) / 5:
        cause = "has no known bound" if max_delay == math.inf else f"reaches {max_delay:g}"
        raise ModelError(f"Lyapunov exponents need delays that are bounded by a fifth of t_end - t0, but one {cause}")
    if count > base.state_count and not base.has_delays:
        raise ModelError(f"count = {count}, but without delays there are only {base.state_count} exponents")
    if count * base.state_count > MAX_TANGENT_STATES:
        raise ModelError(
            f"count times the number of states is {count * base.state_count:,}; the limit is {MAX_TANGENT_STATES:,}"
        )
    return max_delay or (options.t_end - options.t0) / 100  # a delay that differs between members is not counted


def lower_tangent_model(model: Model, base: LoweredProblem, tangents: TangentOptions, rtol: float) -> LoweredProblem:
    """Lower `model` with its tangent vectors, at the kernel tolerance that reproduces the fits of `base`."""
    cache = _TANGENT_PROBLEMS.setdefault(model, {})
    key = (tangents.count, tangents.interval, rtol, tuple(base.parameter_slots), base.horizon, base.state_count)
    if cached := cache.get(key):  # each chunk of a sweep asks for it
        return cached
    tangent_model = TangentModel(model, tangents.count, tangents.interval)
    tolerances = (get_kernel_tolerance(rtol), MIN_KERNEL_TOLERANCE)
    problems = (
        get_lowered_problem(tangent_model, tuple(base.parameter_slots), tolerance, base.horizon)
        for tolerance in tolerances
    )
    problem = next(each for each in problems if each.state_count == base.state_count * (1 + tangents.count))
    cache.clear()
    cache[key] = problem
    return problem


def append_tangent_vectors(members: Members, count: int, t0: float, history_length: float) -> list[Members]:
    """Return `members` in consecutive batches, with `count` tangent vectors in general position.

    More vectors than states are random cosine series over `history_length`. A batch has one history function, so those
    split the members wherever their own histories differ.
    """
    member_count, state_count = members.initial.shape
    harmonics = np.arange(count // state_count + 2 if count > state_count else 1)
    amplitudes = np.random.default_rng(0).normal(size=(len(harmonics), count * state_count))
    vectors, histories = np.tile(amplitudes.sum(axis=0), (member_count, 1)), members.histories
    initial = np.hstack([members.initial, vectors])
    if len(harmonics) == 1 and not callable(histories):
        return [Members(initial, np.hstack([histories, vectors]), members.varied)]

    def make_batch(rows: np.ndarray) -> Members:
        def evaluate_history(times: np.ndarray) -> np.ndarray:
            states = histories(times) if callable(histories) else histories[[rows[0]] * len(times)]
            phases = np.outer(times - t0, harmonics * np.pi / history_length)
            return np.hstack([states, np.cos(phases) @ amplitudes])

        return Members(initial[rows], evaluate_history, members.varied[rows] if members.varied.size else members.varied)

    splits = np.zeros(0, int) if callable(histories) else 1 + np.flatnonzero(np.diff(histories, axis=0).any(axis=1))
    return list(map(make_batch, np.split(np.arange(member_count), splits)))
