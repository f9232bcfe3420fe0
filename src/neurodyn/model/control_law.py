"""A controller applied to a model, as formulas in the names of the drive, the response and the error."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurodyn.errors import ModelError
from neurodyn.expressions import Expr, make_name, make_operation, parse_formula, sum_terms
from neurodyn.model.base import Model
from neurodyn.model.control_names import HELD_SIGNALS, REDUCTIONS, SINGLE_TRIGGER, ControlNames, substitute_signals
from neurodyn.model.control_wrappers import EventTriggered, unwrap_controller
from neurodyn.model.controllers import (
    AdaptiveControl,
    Controller,
    DelayedFeedback,
    FixedTimeControl,
    FormulaControl,
    LinearControl,
    Observer,
    split_gain,
)
from neurodyn.model.coupling import Coupling, Memristive
from neurodyn.model.events import ResolvedEvent, parse_assignments, parse_condition
from neurodyn.model.formula_array import FormulaArray
from neurodyn.model.inputs import ArrayInput
from neurodyn.model.network import Network
from neurodyn.validation import require_finite, require_identifier


@dataclass(frozen=True)
class ControllerGain:
    """A gain of the controller, with one state for each of `owners`: neurons, their coefficients, or one trigger.

    The states obey D^`order` gain = `right_hand_sides` from `start`. An `order` of None is that of the owner.
    """

    owners: tuple[str, ...]
    right_hand_sides: list[Expr]
    start: FormulaArray
    order: ArrayInput | None


class ControlLaw:
    """`controller` for the `controlled` states of `model`. `references` are the formulas that the response tracks.

    Attributes
    ----------
    network : Network
        `model`, or for a system a network without terms that has its states, on which couplings are defined.
    control : list of Expr
        For each state, the part of the innermost controller's u that is a formula; empty without a controller.
    on_difference, on_error : Coupling or None
        They contribute to that u their value on y minus that on the reference, and their value on e.
    gains : dict
        The states of the controller by name.
    events : list of ResolvedEvent
        Those of a `FormulaControl`.
    wrappers : list of ControlWrapper
        From the inside out.
    trigger_conditions : dict
        The condition of an `EventTriggered`, by controlled state or under `SINGLE_TRIGGER`.
    """

    def __init__(
        self, model: Model, controller: Controller | None, controlled: Sequence[str], references: Mapping[str, Expr]
    ) -> None:
        self._model, self._controlled = model, controlled
        self.network = model if isinstance(model, Network) else Network(0, params=model.params, names=model.names)
        self.control: list[Expr] = []
        self.on_difference: Coupling | None = None
        self.on_error: Coupling | None = None
        self.gains: dict[str, ControllerGain] = {}
        self.events: list[ResolvedEvent] = []
        self.trigger_conditions: dict[str, Expr] = {}
        self._errors = [make_name(f"e_{state}") for state in model.names]
        inner, self.wrappers = unwrap_controller(controller)
        match inner:
            case LinearControl():
                self._set_linear_terms(inner.p, self._broadcast_to_states(inner.sign))
                self._set_activation_term(inner)
            case FixedTimeControl():
                self._set_fixed_time_control(inner)
            case AdaptiveControl():
                self._set_adaptive_control(inner)
            case DelayedFeedback():
                self._set_delayed_feedback(inner)
            case Observer():
                self._set_observer(inner, references)
            case FormulaControl():
                self._set_formula_control(inner)
            case _ if inner is not None:
                raise ModelError(
                    "controller must be None or a controller, such as nd.LinearControl(-5) or nd.AdaptiveControl(), "
                    f"not {controller!r:.60}"
                )
        for wrapper in self.wrappers:
            wrapper.evaluate_scalars(model.params)
            if isinstance(wrapper, EventTriggered):
                self._set_trigger(wrapper)

    def resolve_array(self, array: FormulaArray) -> FormulaArray:
        """Resolve `array`, whose formulas may use t, the parameters, and any state's drive, response and error."""
        names = self._model.names
        states = {*names, *(f"{kind}_{state}" for kind in "ye" for state in names)} if array.formulas else ()
        return array.resolve_names({"t", *self._model.params}, states)

    def _broadcast_to_neurons(self, array: FormulaArray) -> FormulaArray:
        return self.resolve_array(array).broadcast_to((self.network.n,), "one for each neuron")

    def _broadcast_to_states(self, array: FormulaArray) -> list[Expr]:
        """Return, for each state, its neuron's entry of `array`."""
        blade_count = self.network.size // self.network.n
        return [entry for entry in self._broadcast_to_neurons(array).get_entries() for _ in range(blade_count)]

    def _set_linear_terms(self, p: FormulaArray, sign_gains: list[Expr]) -> None:
        network, (diagonal, off_diagonal) = self.network, split_gain(p)
        if off_diagonal is not None:
            gains = off_diagonal.resolve_names({"t", *network.params}).broadcast_to((network.n,) * 2, "a square matrix")
            if network.algebra:  # a real gain is the scalar coefficient of a weight
                numbers = gains.numbers[:, :, None] * np.eye(network.shape[-1])[0]
                gains = FormulaArray(numbers, {(*index, 0): e for index, e in gains.formulas.items()}, gains.label)
            self.on_error = network.validate_coupling(Coupling(gains), "controller.p")
        terms = zip(self._broadcast_to_states(diagonal), sign_gains, self._errors, strict=True)
        self.control = [gain * e - sign * make_operation("sign", e) for gain, sign, e in terms]

    def _set_activation_term(self, controller: LinearControl) -> None:
        network = self.network
        if not controller.q.formulas and not abs(controller.q.numbers).sum():
            return
        if controller.activation is None and not network.couplings:
            raise ModelError("controller.q needs an activation, and the network has no coupling to take it from")
        q: Any = controller.q
        if len(q.shape) < 2:
            q = np.zeros((network.n, *network.shape), object)
            for i, entry in enumerate(self._broadcast_to_neurons(controller.q).get_entries()):
                q[(i, i, 0)[: q.ndim]] = entry
        f = network.couplings[0].activation if controller.activation is None else controller.activation
        self.on_difference = network.validate_coupling(Coupling(q, f), "controller.q")

    def _set_fixed_time_control(self, controller: FixedTimeControl) -> None:
        params = self._model.params
        powers = controller.powers.resolve_names(params)
        low, high = powers.evaluate_constant(params)
        if not 0 < low < 1 < high:
            raise ModelError(f"controller.powers must be (a, b) with 0 < a < 1 < b, not ({low:g}, {high:g})")
        self._set_linear_terms(controller.p, self._broadcast_to_states(controller.sign))
        for gain, power in zip(controller.gains, powers.get_entries(), strict=True):
            terms = zip(self.control, self._broadcast_to_states(gain), self._errors, strict=True)
            self.control = [u - k * make_operation("sign", e) * make_operation("abs", e) ** power for u, k, e in terms]

    def _set_adaptive_control(self, controller: AdaptiveControl) -> None:
        network = self.network
        errors = np.array(self._errors).reshape(network.n, -1)
        for key, error_term in (("gain", lambda e: -(e * e)), ("sign", lambda e: make_operation("abs", e))):
            rates = self._broadcast_to_neurons(getattr(controller, f"{key}_rate"))
            if (rates.bind_parameters(network.params).numbers < 0).any():
                raise ModelError(f"{rates.label} must not be negative")
            right_hand_sides = [
                rate * sum_terms(map(error_term, neuron_errors))
                for rate, neuron_errors in zip(rates.get_entries(), errors, strict=True)
            ]
            start = getattr(controller, key).resolve_names(network.params)
            start = start.broadcast_to((network.n,), "one for each neuron")
            self.gains[key] = ControllerGain(network.neurons, right_hand_sides, start, controller.order)
        self.control = [
            make_name(f"gain_{neuron}") * e - make_name(f"sign_{neuron}") * make_operation("sign", e)
            for neuron, neuron_errors in zip(network.neurons, errors, strict=True)
            for e in neuron_errors
        ]

    def _set_delayed_feedback(self, controller: DelayedFeedback) -> None:
        coupling = controller.coupling and self.network.validate_coupling(controller.coupling, "controller.coupling")
        if coupling and isinstance(coupling.weights, Memristive):
            raise ModelError("controller.coupling: the weights of a delayed feedback cannot be memristive")
        terms = zip(self._broadcast_to_states(controller.sigma), self._errors, strict=True)
        self.control, self.on_error = [-(sigma * e) for sigma, e in terms], coupling

    def _set_observer(self, controller: Observer, references: Mapping[str, Expr]) -> None:
        names, output = self._model.names, self.network.resolve_formulas(controller.output)
        if len(output.shape) < 2 and output.get_free_names() & {*names}:
            outputs = output.get_entries()
        elif len(output.shape) <= 2 and (output.shape or (1,))[-1] == len(names):
            rows = np.array(output.get_entries(), object).reshape(-1, len(names))
            outputs = [sum_terms(c * make_name(state) for c, state in zip(row, names, strict=True)) for row in rows]
        else:
            raise ModelError(
                f"controller.output has shape {output.shape}; give a matrix with {len(names)} columns, one for each "
                f"state, or formulas such as {names[0]!r}"
            )
        responses = {state: make_name(f"y_{state}") for state in names}
        states = {*names, *(response.value for response in responses.values())}
        innovations = [
            substitute_signals(h, references, states) - substitute_signals(h, responses, states) for h in outputs
        ]
        shape = (len(names), len(outputs)) if len(outputs) > 1 else (len(names),)
        gain = self.resolve_array(controller.gain).broadcast_to(
            shape, "a row for each state and a column for each output"
        )
        self.control = [
            sum_terms(entry * innovation for entry, innovation in zip(row, innovations, strict=True))
            for row in np.array(gain.get_entries(), object).reshape(len(names), -1)
        ]

    def _set_formula_control(self, controller: FormulaControl) -> None:
        model, controlled = self._model, self._controlled
        names = ControlNames(model, controlled, self._validate_gain_names(controller))
        u = model.broadcast_to_states(controller.u, "controller.u")
        entries, states_by_entry = u.get_entries(), dict[Expr, list[str]]()
        for entry, state in zip(entries, model.names, strict=True):
            states_by_entry.setdefault(entry, []).append(state)
        control: dict[str, Expr] = {}
        for entry, states in states_by_entry.items():
            label = u.format_entry_label(np.unravel_index(model.state_indices[states[0]], u.shape))  # type: ignore[arg-type]
            control.update(zip(states, names.resolve_formula(entry, label, states), strict=True))
        self.control = [control[state] for state in model.names]
        self._add_gains(controller, names, model.names)
        for k, event in enumerate(controller.events):
            label = f"controller.events[{k}]"
            conditions = names.resolve_formula(
                parse_condition(event.when, f"{label}.when"), f"{label}.when", controlled
            )
            assignments: list[dict[str, Expr]] = [{} for _ in controlled]
            for key, expr in parse_assignments(event, label, controller.gains, controller.gains).items():
                values = names.resolve_formula(expr, f"{label}.set[{key!r}]", controlled)
                for assignment, state, value in zip(assignments, controlled, values, strict=True):
                    assignment[f"{key}_{state}"] = value
            self.events.append(ResolvedEvent(event, conditions, assignments))

    def _set_trigger(self, controller: EventTriggered) -> None:
        model, variables = self._model, self._validate_gain_names(controller)
        inner_gains = [key for key, gain in self.gains.items() if gain.owners == model.names]
        held = ["u", *(f"{signal}_held" for signal in HELD_SIGNALS)]
        condition = parse_condition(controller.when, "controller.when")
        for key in (*self.gains, *variables):
            if key in (*held, "t_held", *REDUCTIONS):
                raise ModelError(f"controller.gains: {key!r} has a meaning of its own in a trigger; rename yours")
        is_single = not ControlNames(model, self._controlled, inner_gains, held).uses_aliases(condition)
        names = ControlNames(model, self._controlled, [*inner_gains, *variables], [*held, "t_held"])
        if is_single:
            names.add_shared_names(variables, ["t_held"])
        owners = (SINGLE_TRIGGER,) if is_single else self._controlled
        self.trigger_conditions = dict(
            zip(owners, names.resolve_formula(condition, "controller.when", owners), strict=True)
        )
        self._add_gains(controller, names, owners)

    def _validate_gain_names(self, controller: FormulaControl | EventTriggered) -> list[str]:
        for key in controller.gains:
            if require_identifier(key, "controller.gains") in (*HELD_SIGNALS[:3], *self.gains):
                raise ModelError(f"controller.gains: the name {key!r} is in use; choose another")
        for key in controller.start:
            if key not in controller.gains:
                raise ModelError(f"controller.start: there is no gain {key!r}")
        return list(controller.gains)

    def _add_gains(
        self, controller: FormulaControl | EventTriggered, names: ControlNames, owners: Sequence[str]
    ) -> None:
        for key, text in controller.gains.items():
            label, start = f"controller.gains[{key!r}]", controller.start.get(key, 0.0)
            right_hand_sides = names.resolve_formula(parse_formula(str(text), label, controller.gains), label, owners)
            starts = np.full(len(owners), require_finite(start, "controller.start"))
            self.gains[key] = ControllerGain(
                tuple(owners), right_hand_sides, FormulaArray.from_value(starts, "controller.start"), controller.order
            )
