"""Classification of trajectories by attractor, from three time windows, each twice as long as the previous one."""

import math
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from neurodyn.analysis.basins.result import FAILED, UNDECIDED
from neurodyn.analysis.equations import build_symbolic_equations
from neurodyn.analysis.equilibria.interface import equilibria
from neurodyn.analysis.equilibria.subdivision import append_switch_ranges
from neurodyn.analysis.equilibria.zeros import is_isolated, solve_newton
from neurodyn.analysis.equilibrium_equations import EquilibriumEquations
from neurodyn.analysis.stability.classification import classify_equilibria
from neurodyn.analysis.stability.linear_equation import LinearEquation
from neurodyn.analysis.stability.linearization import Linearizer
from neurodyn.errors import ModelError
from neurodyn.lowering import get_lowered_problem
from neurodyn.model.base import Model
from neurodyn.model.orders import VariableOrder
from neurodyn.progress import ProgressCallback

_CONFIRMATION_COUNT = 4  # members that are integrated longer, per equilibrium
_ESCAPE_SAMPLE_COUNT = 24  # members of an oscillating group that are integrated longer
_MAX_GROUPS = 24  # of oscillating members, examined per horizon


class TrajectorySampler(Protocol):
    def __call__(
        self, histories: np.ndarray, horizon: float, sample_count: int, progress: ProgressCallback | None = None
    ) -> np.ndarray:
        """Integrate `histories` to `horizon`. Returns (member, window, sample, state), with NaN after a failure."""


@dataclass(frozen=True)
class Attractor:
    kind: Literal["equilibrium", "oscillation"]
    points: np.ndarray  # (point, state): the equilibrium, or samples of the oscillation
    history: np.ndarray | None = None  # of the trajectory that was sampled, in the second half of `horizon`
    horizon: float = 0.0


class TrajectoryClassifier:
    """Labels trajectories of `model` by indices into `attractors`, which it extends as it finds them.

    It measures each state in the units that `set_units` gives, in which the region of interest has size 1. `rtol` is
    the tolerance of `sample_trajectories`, which uses the same units.
    """

    def __init__(self, model: Model, sample_trajectories: TrajectorySampler, rtol: float) -> None:
        self.sample_trajectories = sample_trajectories
        self.units = np.ones(model.size)
        self.first_horizon = 10.0
        self.max_decay_time = 0.0  # over the stable equilibria
        self.equilibria = np.zeros((0, model.size))
        self.attractors: list[Attractor] = []
        self.notes: list[str] = []
        self._rtol, self._atol = rtol, 0.0
        self._decay_exponent: float | None = None
        self._is_stable: list[bool | None] = []  # by equilibrium; None if undecided
        self._equilibrium_labels: dict[int, int] = {}
        self._newton_problem: tuple[EquilibriumEquations, Linearizer] | None = None  # if equilibria may be missing
        self._rng = np.random.default_rng(0)
        try:
            result = equilibria(model, max_boxes=max(30, 2_000_000 // (model.size**2 + 30) // model.size))
        except ModelError as error:
            self.notes.append(f"Only oscillations can be recognized: {error}.")
            return
        self.equilibria = result.x.reshape(-1, model.size)
        self._is_stable = [None if verdict == "undecided" else verdict == "stable" for verdict in result.verdicts]
        self.max_decay_time = float(np.nanmax(-1 / result.roots[result.stable, 0].real, initial=0.0))
        equations = build_symbolic_equations(model)
        linearizer = Linearizer(equations)
        self._newton_problem = None if result.complete else (EquilibriumEquations(equations), linearizer)
        linearizations = [linearizer(point) for point in self._rng.permutation(self.equilibria)[:20]]
        self._decay_exponent = _find_decay_exponent(model, linearizations)
        # Algebraic decay is detectable as soon as the transient is over, well before the distance is small.
        self.first_horizon = (5 if self._decay_exponent else 10) * _estimate_time_scale(linearizations)

    def set_units(self, units: np.ndarray, atol: np.ndarray) -> None:
        """Express `equilibria` in the `units` of the states. `atol` is the solver's, in the model's own units."""
        self.equilibria, self.units, self._atol = self.equilibria / units, units, float((atol / units).max())

    def is_near_unstable_equilibrium(self, histories: np.ndarray) -> np.ndarray:
        """Return which `histories` are so near an unstable equilibrium that solver error would decide the basin."""
        from scipy.spatial import KDTree

        unstable = self.equilibria[np.array([is_stable is False for is_stable in self._is_stable], bool)]
        if not len(unstable):
            return np.zeros(len(histories), bool)
        distances, nearest = KDTree(unstable).query(histories, p=math.inf)
        return distances <= 0.1 * self._estimate_solver_error(unstable)[nearest]

    def label_converging(self, histories: np.ndarray, windows: np.ndarray, horizon: float) -> np.ndarray:
        """Label the members that converge to an attracting equilibrium. `windows` samples them up to `horizon`.

        From a large distance, convergence to a small cycle resembles convergence to its center. So some members of
        each equilibrium, including the most distant, are integrated much longer. Unless those still converge, all
        members that are not within the solver's error of the equilibrium stay undecided.
        """
        labels = np.where(np.isfinite(windows[:, -1, -1]).all(axis=1), UNDECIDED, FAILED)
        self._add_missing_equilibria(windows[labels == UNDECIDED, -1])
        pending = np.flatnonzero(labels == UNDECIDED)
        if not len(pending) or not len(self.equilibria):
            return labels
        nearest, is_converging, distances = self._test_convergence(windows[pending])
        for k in np.unique(nearest[is_converging]):
            if (label := self._label_equilibrium(k, horizon)) == UNDECIDED:
                continue
            members = np.flatnonzero(is_converging & (nearest == k))
            unconfirmed = members[distances[members] > self._estimate_solver_error(self.equilibria[k])]
            if len(unconfirmed):
                ranks = np.unique(np.linspace(0, len(unconfirmed) - 1, _CONFIRMATION_COUNT).astype(int))
                selected = pending[unconfirmed[np.argsort(-distances[unconfirmed])[ranks]]]
                long_windows = self.sample_trajectories(histories[selected], 16 * horizon, 12)
                if not (np.isfinite(long_windows).all() and self._confirm_convergence(long_windows, k)):
                    members = np.setdiff1d(members, unconfirmed)
            labels[pending[members]] = label
        return labels

    @np.errstate(over="ignore", invalid="ignore")
    def label_oscillating(self, histories: np.ndarray, window_boxes: np.ndarray, horizon: float) -> np.ndarray:
        """Label the members that oscillate. `window_boxes` (member, window, 2, state) bounds them up to `horizon`.

        Members with similar boxes form a group. One of them is integrated much longer, with four perturbed histories.
        The group has an attractor only if that oscillation persists and attracts the perturbed trajectories, which
        excludes slow decay and centers, and if no other sampled member leaves, which excludes transient chaos.
        """
        labels, boxes = np.full(len(window_boxes), UNDECIDED), window_boxes[:, -1]
        window_widths = np.ptp(window_boxes, axis=2).max(axis=2)
        widths, solver_errors = window_widths[:, -1], self._estimate_solver_error(np.abs(boxes).max(axis=1))
        is_pending = (widths > 10 * solver_errors) & (widths > 0.8 * window_widths[:, -2])
        for _ in range(_MAX_GROUPS):
            for k, attractor in enumerate(self.attractors):  # a member with an attractor's box needs no further test
                box = compute_bounding_boxes(attractor.points)
                is_match = _compute_box_distance(boxes, box) < 0.03 * np.ptp(box, axis=0).max()
                labels[(labels == UNDECIDED) & is_match] = k
            is_pending &= labels == UNDECIDED
            if not is_pending.any():
                break
            member = self._rng.choice(np.flatnonzero(is_pending))
            is_in_group = is_pending & (_compute_box_distance(boxes, boxes[member]) <= 0.1 * widths[member])
            is_pending &= ~is_in_group
            directions = np.array(
                [histories[member] - boxes[member].mean(axis=0), self._rng.normal(size=boxes.shape[2])]
            )
            norms = np.abs(directions).max(axis=1, keepdims=True) + 1e-300
            perturbations = min(0.02, 0.1 * widths[member]) * directions / norms
            test_histories = histories[member] + np.vstack([0 * perturbations[0], perturbations, -perturbations])
            long_windows = self.sample_trajectories(test_histories, 16 * horizon, 1500)
            long_boxes = compute_bounding_boxes(long_windows)
            box, width = long_boxes[0, -1], np.ptp(long_boxes[0, -1], axis=0).max()
            drift = _compute_box_distance(long_boxes[0, 1], box)
            tolerance = 3 * drift + 0.002 * width
            is_persistent = drift < 0.06 * width and 0.6 * width < widths[member] < 1.1 * width
            # Under slow decay, the amplitude of all five trajectories decreases from window to window.
            early_growth, late_growth = np.diff(np.log(long_windows.std(axis=2).max(axis=2) + 1e-300)).T
            is_decaying = ((late_growth < -5e-4) & (early_growth < 0.25 * late_growth)).all()
            is_attracting = (
                (_compute_box_distance(long_boxes[1:, -1], box) <= tolerance).reshape(2, 2).any(axis=0).all()
            )
            if is_persistent and is_attracting and not is_decaying:
                is_inside = ((boxes[:, 0] >= box[0] - 0.05 * width) & (boxes[:, 1] <= box[1] + 0.05 * width)).all(
                    axis=1
                )
                if not self._has_escaping_member(histories[is_in_group & is_inside], 16 * horizon, box):
                    candidate = Attractor("oscillation", long_windows[0, -1], histories[member], 16 * horizon)
                    labels[is_in_group & is_inside] = self._label_oscillation(candidate, tolerance + 0.03 * width)
        return labels

    def _has_escaping_member(self, histories: np.ndarray, horizon: float, box: np.ndarray) -> bool:
        """Return whether one of a sample of `histories` no longer fills `box` at `horizon`.

        Too few `histories` are repeated with slight perturbations, which under chaos give independent trajectories.
        """
        if not len(histories):
            return False
        sample = np.resize(self._rng.permutation(histories), (_ESCAPE_SAMPLE_COUNT, histories.shape[1]))
        sample[len(histories) :] += 1e-5 * self._rng.normal(size=sample[len(histories) :].shape)
        windows = self.sample_trajectories(sample, horizon, 1500)
        distances = _compute_box_distance(compute_bounding_boxes(windows[:, -1]), box)
        return not (distances <= 0.1 * np.ptp(box, axis=0).max()).all()

    def _label_oscillation(self, candidate: Attractor, tolerance: float) -> int:
        """Return the label of an oscillation whose box is within `tolerance` of that of `candidate`, or add it."""
        box = compute_bounding_boxes(candidate.points)
        for k, attractor in enumerate(self.attractors):
            distance = _compute_box_distance(compute_bounding_boxes(attractor.points), box)
            if attractor.kind == "oscillation" and distance <= tolerance:
                return k
        self.attractors.append(candidate)
        return len(self.attractors) - 1

    def _test_convergence(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each member's nearest equilibrium, whether it converges to it, and its distance in the last window."""
        from scipy.spatial import KDTree

        tree = KDTree(self.equilibria)
        nearest = tree.query(windows[:, -1, -1], p=math.inf)[1]
        separation = np.minimum(tree.query(self.equilibria, k=2, p=math.inf)[0][:, 1], 1.0)[nearest]
        distances = np.abs(windows - self.equilibria[nearest, None, None]).max(axis=3)
        _, previous, last = distances.max(axis=2).T
        solver_errors = self._estimate_solver_error(self.equilibria)[nearest]
        is_converging = (last <= 0.01 * separation) & ((last <= 0.8 * previous) | (last <= solver_errors))
        if exponent := self._decay_exponent:
            # Algebraic decay is monotone, and nearly as fast as t^-exponent up to the last sample.
            tail = distances[:, -1]
            is_monotone = (np.diff(tail, axis=1) <= 0).all(axis=1)
            decays_across_windows = last <= previous * 2 ** (-0.6 * exponent)
            decays_at_end = tail[:, -1] <= tail[:, tail.shape[1] // 2] * 1.3 ** (-0.6 * exponent)
            is_converging |= is_monotone & decays_across_windows & decays_at_end & (tail[:, -1] <= 0.25 * separation)
        return nearest, is_converging, last

    def _confirm_convergence(self, windows: np.ndarray, index: int) -> bool:
        """Return whether every member of `windows` is at the equilibrium `index`, or still approaches it."""
        nearest, is_converging, _ = self._test_convergence(windows)
        _, previous, last = np.abs(windows - self.equilibria[index]).max(axis=(2, 3)).T
        return bool(((nearest == index) & (is_converging | (last < 0.5 * previous))).all())

    def _estimate_solver_error(self, x: np.ndarray) -> np.ndarray:
        """Return the distance from each state vector in `x` that the solver's global error may explain."""
        return 30 * (self._rtol * np.abs(x).max(axis=-1) + self._atol)

    def _label_equilibrium(self, index: int, horizon: float) -> int:
        """Return the label of the equilibrium `index`, or UNDECIDED if it is not shown to attract.

        If its linearization is undecided, it attracts if perturbations in all directions decay within 4 * `horizon`.
        """
        if index not in self._equilibrium_labels:
            point, is_attracting = self.equilibria[index], self._is_stable[index]
            if is_attracting is None:
                separations = np.abs(np.delete(self.equilibria, index, axis=0) - point).max(axis=1)
                directions = np.vstack([np.eye(len(point)), self._rng.uniform(-1, 1, (16, len(point)))])
                radius = 0.01 * separations.min(initial=1.0)
                windows = self.sample_trajectories(
                    point + radius * np.vstack([directions, -directions]), 4 * horizon, 8
                )
                _, previous, last = np.abs(windows - point).max(axis=(2, 3)).T
                # In many dimensions the component along a saddle's unstable direction is small, but does not decay.
                is_decaying = ((last < 0.99 * previous) | (last <= self._estimate_solver_error(point))).all()
                distance = last.max()
                if distance < 10 * radius and not (distance < 0.1 * radius and is_decaying):
                    return UNDECIDED  # not cached: a longer horizon may decide
                is_attracting = bool(distance < 0.1 * radius)
            self._equilibrium_labels[index] = len(self.attractors) if is_attracting else UNDECIDED
            if is_attracting:
                self.attractors.append(Attractor("equilibrium", point[None]))
        return self._equilibrium_labels[index]

    def _add_missing_equilibria(self, last_window: np.ndarray) -> None:
        """Add the equilibria that Newton's method finds from the members that are nearly constant in `last_window`."""
        guesses = last_window[np.ptp(last_window, axis=1).max(axis=1) < 0.05, -1]
        if self._newton_problem is None or not len(guesses):
            return
        equations, linearizer = self._newton_problem
        guesses = guesses[np.unique(np.round(guesses / 0.02), axis=0, return_index=True)[1]]
        guesses = self._rng.permutation(guesses)[: int(np.clip(1e9 / equations.size**3, 20, 2000))] * self.units
        zeros = solve_newton(equations, np.mean(append_switch_ranges(equations, guesses, guesses), axis=0))
        for zero in zeros[is_isolated(equations, zeros)] if len(zeros) else ():
            x = zero[: equations.state_count] / self.units
            if (np.abs(self.equilibria - x).max(axis=1) > 1e-7 * (1 + np.abs(x).max())).all():
                self.equilibria = np.vstack([self.equilibria, x])
                self._is_stable.append(classify_equilibria(linearizer, zero[None], np.array([True]))[0].stable)


def _estimate_time_scale(linearizations: list[LinearEquation]) -> float:
    """Return the median over `linearizations` of the longest of the typical modal time, the delays and four steps."""
    time_scales = []
    for equation in linearizations:
        rate = np.median(np.abs(np.linalg.eigvals(equation.jacobian)))
        modal_time = np.clip(rate ** (-1 / max(equation.orders.mean(), 0.5)), 1e-9, 1e9) if rate > 1e-9 else 1.0
        step = equation.discrete_order.h if equation.discrete_order else 0.0
        time_scales.append(max(modal_time, np.nanmax(np.append(equation.delays, 0.0)), 4 * step))
    return float(np.median(time_scales)) if time_scales else 1.0


def _find_decay_exponent(model: Model, linearizations: list[LinearEquation]) -> float | None:
    """Return the exponent a for which convergence may be as slow as t^-a, or None if it is exponential."""
    orders = model.order.evaluate_orders(model.params) if isinstance(model.order, VariableOrder) else model.get_orders()
    if orders.min() < 1:
        return float(orders.min())
    has_heavy_tail = any(
        kernel.abscissa > -0.01 for equation in linearizations for kernels in equation.kernels for kernel in kernels
    )
    return 0.3 if has_heavy_tail or get_lowered_problem(model).bound_varying_delays(0, 1e6, {}) > 1e4 else None


def compute_bounding_boxes(samples: np.ndarray) -> np.ndarray:
    """Reduce `samples` (..., sample, state) to their minima and maxima (..., 2, state)."""
    return np.stack([samples.min(axis=-2), samples.max(axis=-2)], axis=-2)


def _compute_box_distance(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return the Hausdorff distance in the maximum norm between each of `boxes` and `box`."""
    return np.abs(boxes - box).max(axis=(-2, -1))
