"""The division of ensemble members into batches, and their integration."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypedDict, Unpack

import numpy as np

from neurodyn import limits
from neurodyn.engine import status
from neurodyn.engine.batch import MAX_STATES_FOR_LANES, Members
from neurodyn.engine.dispatch import run_batch
from neurodyn.engine.grid import get_output_times
from neurodyn.engine.options import Options, SolverOptions
from neurodyn.engine.prepare import find_structural_parameters, prepare_members
from neurodyn.engine.tangents.problem import TangentMemory, TangentOptions
from neurodyn.engine.tolerances import AMPLITUDE_FRACTION
from neurodyn.errors import ModelError
from neurodyn.lowering import LoweredProblem, get_lowered_problem
from neurodyn.model.base import Model
from neurodyn.model.formula_array import FormulaArray
from neurodyn.model.history import History
from neurodyn.model.orders import VariableOrder
from neurodyn.model.randomness import has_noise
from neurodyn.progress import ProgressCallback, rescale_progress
from neurodyn.simulation.ensemble.exponents import ExponentReduction, collect_exponents
from neurodyn.simulation.ensemble.moments import Moments
from neurodyn.simulation.ensemble.orders import OrderVariants, replace_orders
from neurodyn.simulation.ensemble.periods import compute_rest_tolerance, detect_periods, find_map_times
from neurodyn.simulation.ensemble.population import Population
from neurodyn.simulation.ensemble.reductions import ReductionObserver, Reductions
from neurodyn.simulation.ensemble.threads import run_tasks
from neurodyn.simulation.simulate import require_model

DEFAULT_KEEP = 32
DEFAULT_THRESHOLD = 1e-3
LANE_COUNT = 8
_MIN_MEMBERS_FOR_LANES = 4  # fewer members are faster in a single lane
_MAX_BATCH_VALUES = 250_000  # output values
_FUNCTION_HISTORY_BATCH_SIZE = 64  # members of a batch whose history depends on time


class ReductionOptions(TypedDict, total=False):
    """The keyword options of `nd.ensemble` that select the reductions."""

    reduce: str | Sequence[str]
    states: str | Sequence[str] | None
    transient: float
    keep: int
    threshold: float
    count: int
    memory: TangentMemory | None
    interval: float | None


class EnsembleOptions(SolverOptions, ReductionOptions, total=False):
    """The keyword options that all members of an ensemble or a sweep share."""


OPTIONS = tuple(EnsembleOptions.__annotations__)


@dataclass
class MemberResults:
    """Output `arrays` by name, each with one row for each member, and the solver's counters `stats`."""

    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    stats: Counter[str] = field(default_factory=Counter)
    moments: Moments | None = None  # where the members' paths are not stored

    def store_rows(self, rows: np.ndarray | slice, results: MemberResults, member_count: int) -> None:
        """Copy `results` to `rows`. Missing arrays are allocated with `member_count` rows."""
        for key, array in results.arrays.items():
            if key not in self.arrays:
                self.arrays[key] = np.empty((member_count, *array.shape[1:]), array.dtype)
            self.arrays[key][rows] = array
        self.stats.update(results.stats)


@dataclass(frozen=True)
class Job:
    """The data that all members share. With `use_lanes`, `LANE_COUNT` members run at a time where possible."""

    model: Model
    options: Options
    reductions: Reductions
    tangents: TangentOptions | None = None  # for the reduction "exponents"
    use_lanes: bool = False

    @classmethod
    def from_arguments(
        cls,
        model: Model,
        t_end: float,
        *,
        reduce: str | Sequence[str] = (),
        states: str | Sequence[str] | None = None,
        transient: float = 0.0,
        keep: int = DEFAULT_KEEP,
        threshold: float = DEFAULT_THRESHOLD,
        count: int = 1,
        memory: TangentMemory | None = None,
        interval: float | None = None,
        **solver_options: Unpack[SolverOptions],
    ) -> Self:
        """Validate the arguments of `nd.ensemble` that have these names."""
        require_model(model)
        solver_options["dense"] = False
        options = Options.from_arguments(model.shape, t_end, **solver_options).select_seed(model)
        reductions = Reductions.from_arguments(model, options, reduce, states, transient, keep, threshold)
        if "exponents" in reductions.reduce:
            return cls(model, options, reductions, TangentOptions.from_arguments(model, count, memory, interval))
        if count != 1 or memory is not None or interval is not None:
            raise ModelError("count, memory and interval are options of reduce='exponents'")
        return cls(model, options, reductions)

    def configure_for(self, population: Population) -> Self:
        """Validate `population`, and return the job with `use_lanes` fixed, so that batching has no effect."""
        value_count = len(population) * self.values_per_member
        if value_count > limits.MAX_OUTPUT_VALUES:
            raise ModelError(
                f"the result would hold {value_count:,} numbers, and the limit is {limits.MAX_OUTPUT_VALUES:,}; "
                "ask for fewer members, times, states or peaks"
            )
        columns = population.params.values()
        for member in sorted({int(index) for column in columns for index in (column.argmin(), column.argmax())}):
            params = population.get_member_params(member)
            try:
                get_lowered_problem(self.model.with_params(**params))
            except ModelError as error:
                assignments = ", ".join(f"{name} = {value:g}" for name, value in params.items())
                raise ModelError(f"with {assignments}: {error}") from None
        fills_lanes = len(population) >= _MIN_MEMBERS_FOR_LANES * len(self.group_members(population))
        use_lanes = fills_lanes and not self.grid and self.model.size <= MAX_STATES_FOR_LANES
        needs_step = self.options.step is None and has_noise(self.model)
        options = self._select_noise_step(population) if needs_step else self.options
        return replace(self, use_lanes=use_lanes, options=replace(options, total_member_count=len(population)))

    @property
    def grid(self) -> VariableOrder | None:
        """The time grid of a discrete-time model."""
        return self.model.order if isinstance(self.model.order, VariableOrder) else None

    @cached_property
    def times(self) -> np.ndarray:
        """The requested output times, followed by `t_end` unless that is the last of them."""
        times, t_end = self.options.times, self.options.t_end
        times = np.array([t_end]) if times is None else times if times[-1] >= t_end else np.append(times, t_end)
        return get_output_times(self.grid, replace(self.options, times=times)) if self.grid else times

    @property
    def values_per_member(self) -> int:
        """The number of output values of one member."""
        exponent_count = self.tangents.count if self.tangents else 0
        return len(self.times) * self.model.size + self.reductions.count_values(self.model) + exponent_count

    def choose_batch_size(self, target_size: float) -> int:
        """Return `target_size`, limited by the output of one batch and rounded up to a multiple of the lane count."""
        lane_count = LANE_COUNT if self.use_lanes else 1
        return lane_count * math.ceil(min(target_size, _MAX_BATCH_VALUES / self.values_per_member) / lane_count)

    def group_members(self, population: Population) -> list[np.ndarray]:
        """Partition the indices of `population` by structural parameters and by time-dependent history."""
        keys = [column for name, column in population.params.items() if name in self._structural_params]
        if population.functions:
            formulas = (function for function in population.functions.values() if isinstance(function, FormulaArray))
            history_names = set().union(*(formula.get_free_names() for formula in formulas))
            has_function = population.sources >= 0
            keys.append(population.sources)
            keys += [column * has_function for name, column in population.params.items() if name in history_names]
        if not keys:
            return [np.arange(len(population))]
        order = np.lexsort([*population.params.values(), *keys[::-1]])
        return np.split(order, 1 + np.flatnonzero(np.diff(np.array(keys)[:, order]).any(axis=0)))

    def iterate_models(self, population: Population) -> Iterator[tuple[np.ndarray, Model]]:
        """Yield each group of `group_members`, and the model with its structural parameters."""
        for rows in self.group_members(population):
            yield rows, self._select_model(population.get_member_params(rows[0]))

    def run_members(
        self, population: Population, threads: int = 1, progress: ProgressCallback | None = None
    ) -> MemberResults:
        """Integrate all of `population` on `threads` threads."""
        member_count, batches, results = len(population), [], MemberResults()
        target_size = member_count if threads == 1 else member_count / (8 * threads)
        for rows in self.group_members(population):
            # A history function is fitted over the longest delay of its batch, so there the size must not depend on
            # `threads`.
            has_function = population.sources[rows[0]] >= 0
            size = self.choose_batch_size(_FUNCTION_HISTORY_BATCH_SIZE if has_function else target_size)
            batches += [rows[offset : offset + size] for offset in range(0, len(rows), size)]
        run_tasks(
            lambda rows, report_progress: self._run_group(population[rows], self.use_lanes, report_progress),
            batches,
            map(len, batches),
            threads,
            progress,
            lambda rows, batch_results: results.store_rows(rows, batch_results, member_count),
        )
        return results

    @cached_property
    def _structural_params(self) -> set[str]:
        return find_structural_parameters(self.model)

    @cached_property
    def _order_variants(self) -> OrderVariants:
        return OrderVariants(self.model, self._structural_params)

    def _select_model(self, params: dict[str, float]) -> Model:
        structural_params = {name: value for name, value in params.items() if name in self._structural_params}
        return self.model.with_params(**structural_params) if structural_params else self.model

    def _prepare_group(
        self, model: Model, population: Population, options: Options
    ) -> tuple[LoweredProblem, list[Members]]:
        """`prepare_members` for `population`, which is one group, and for `model` with its structural parameters."""
        member_count, params = len(population), population.get_member_params(0)
        histories: np.ndarray | History = population.histories
        starts = population.histories
        if population.functions:
            ((index, function),) = population.functions.items()
            label = f"histories[{index}]" if index else "history"
            histories = History(model, function, label, {**model.params, **params})
            starts = np.repeat(histories(np.array([self.options.t0])), member_count, axis=0)
        if population.starts is not None:
            starts = np.where(np.isnan(population.starts), starts, population.starts)
        varied_params = {
            name: column for name, column in population.params.items() if name not in self._structural_params
        }
        return prepare_members(model, options, histories, starts, varied_params)

    def _select_noise_step(self, population: Population) -> Options:
        """The options with a step that suits the members with extreme parameters, histories and starts."""
        from neurodyn.engine.noise.step_selection import select_step

        columns, cases = [*population.params.values(), population.sources], []
        for rows in (population.histories, population.starts):
            if rows is not None and rows.strides[0]:
                columns.append(np.nan_to_num(np.abs(rows)).max(axis=1))
        for row in sorted({int(index) for column in columns for index in (column.argmin(), column.argmax())}):
            model = self._select_model(population.get_member_params(row))
            problem, (member,) = self._prepare_group(model, population[[row]], self.options)
            cases.append((problem, member))
        return select_step(cases, self.options)

    def _run_group(self, population: Population, use_lanes: bool, progress: ProgressCallback | None) -> MemberResults:
        """Integrate `population`, whose members all belong to one group of `group_members`."""
        member_count, params = len(population), population.get_member_params(0)
        names = params.keys() & self._structural_params
        if names and names <= self._order_variants.names and not self.tangents:
            model, orders = self._order_variants.select_variant({name: params[name] for name in names})
        else:
            model, orders = self._select_model(params), None
        map_times = self._find_map_times(model) if "period" in self.reductions.reduce else None
        options = replace(self.options, times=self.times)
        if map_times is not None:
            options = replace(options, times=np.sort(np.append(self.times, map_times)))
        problem, batches = self._prepare_group(model, population, options)
        problem = problem if orders is None else replace_orders(problem, orders)
        use_lanes = use_lanes and not (
            (problem.is_fractional and not problem.noise) or problem.surfaces or options.method == "implicit"
        )
        exponents = None
        if self.tangents:
            exponents = ExponentReduction(model, problem, options, self.tangents, self.reductions.transient)
            use_lanes = use_lanes and not problem.conditions  # their saltation has one lane
            problem, batches = exponents.problem, [part for each in batches for part in exponents.extend_members(each)]

        results, offset = MemberResults(), 0
        for members in batches:
            size = len(members.initial)
            members = replace(members, indices=population.get_indices()[offset : offset + size])
            batch_params = {name: column[offset : offset + size] for name, column in population.params.items()}
            batch_progress = rescale_progress(progress, offset / member_count, size / member_count)
            batch_results = self._integrate_batch(
                problem, options, members, batch_params, use_lanes, exponents, batch_progress
            )
            if map_times is not None:
                self._reduce_map_values(batch_results.arrays, options, map_times, members.initial)
            results.store_rows(slice(offset, offset + size), batch_results, member_count)
            offset += size

        # Stiff members need the implicit stepper. A member that exceeds the size limit stops its entire batch, so each
        # member with that status is repeated alone.
        statuses = results.arrays["status"]
        retries = [np.flatnonzero(statuses == status.STIFF)]
        retries += list(np.flatnonzero(statuses == status.TOO_LARGE)[:, None]) if member_count > 1 else []
        for rows in filter(len, retries):
            retry_results = self._run_group(population[rows], False, rescale_progress(progress, 1.0, 0.0))
            results.store_rows(rows, retry_results, member_count)
        return results

    def _find_map_times(self, model: Model) -> np.ndarray | None:
        reductions = self.reductions
        return find_map_times(
            model, reductions.states or model.names, self.options, reductions.transient, reductions.keep
        )

    def _reduce_map_values(
        self, arrays: dict[str, np.ndarray], options: Options, map_times: np.ndarray, starts: np.ndarray
    ) -> None:
        """Set the periods in `arrays` from the states at `map_times`, which are then dropped from its output."""
        assert options.times is not None
        columns, x = self.reductions.get_state_indices(self.model), arrays["x"]
        levels = x[:, np.searchsorted(options.times, map_times)][..., columns].swapaxes(1, 2)
        minima, maxima = levels.min(axis=2, initial=np.inf), levels.max(axis=2, initial=-np.inf)
        atol = np.broadcast_to(options.atol, self.model.size)[columns]
        if options.has_adaptive_atol:
            atol = AMPLITUDE_FRACTION * options.rtol * np.abs(starts[:, columns])
        periods = detect_periods(
            levels, np.abs(maxima - minima), compute_rest_tolerance(minima, maxima, options.rtol, atol)
        )
        periods = np.where((arrays["status"] == status.DONE)[:, None] & (len(map_times) > 1), periods, -1)
        arrays["period"], arrays["x"] = (
            periods.reshape(arrays["period"].shape),
            x[:, np.searchsorted(options.times, self.times)],
        )

    def _integrate_batch(
        self,
        problem: LoweredProblem,
        options: Options,
        members: Members,
        params: dict[str, np.ndarray],
        use_lanes: bool,
        exponents: ExponentReduction | None,
        progress: ProgressCallback | None,
    ) -> MemberResults:
        if progress:
            progress(0.0)
        if not callable(members.histories):  # appending a kernel's states to one column can give column-major order
            initial, histories, varied = map(np.ascontiguousarray, (members.initial, members.histories, members.varied))
            members = replace(members, initial=initial, histories=histories, varied=varied)
        observer = None
        if set(self.reductions.reduce) - {"exponents", "moments"}:
            observer = ReductionObserver(self.reductions, self.model, options, len(members.initial), params)
        step_observers = [observer.create_step_observer()] if observer else []
        tangent_observer = None
        if exponents:
            tangent_observer = exponents.create_observer(len(members.initial), next(iter(step_observers), None))
            step_observers = [tangent_observer.step_observer]
        outcome = run_batch(problem, options, members, LANE_COUNT if use_lanes else 1, progress, *step_observers)
        is_done = outcome.statuses == status.DONE
        arrays = {  # these keys are stored in archives and checkpoints
            "x": outcome.x,
            "status": outcome.statuses.astype(np.int8),
            "end_times": outcome.end_times,
            "causes": np.where(is_done, 0.0, outcome.causes),
            **(observer.collect_arrays(is_done) if observer else {}),
        }
        if tangent_observer:
            arrays["exponents"] = collect_exponents(tangent_observer, outcome.statuses == status.DONE)
        return MemberResults(arrays, Counter(outcome.stats))
