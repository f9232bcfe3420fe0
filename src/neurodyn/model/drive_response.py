"""A drive and its controlled response, as one model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from neurodyn.errors import ModelError
from neurodyn.expressions import Expr, make_name
from neurodyn.expressions.tree import ONE, ZERO
from neurodyn.model.base import Model
from neurodyn.model.control_law import ControlLaw, ControllerGain
from neurodyn.model.control_names import substitute_signals
from neurodyn.model.controllers import Controller
from neurodyn.model.coupling import Coupling
from neurodyn.model.formula_array import FormulaArray
from neurodyn.model.history import History
from neurodyn.model.impulses import Impulses, to_impulse_trains
from neurodyn.model.inputs import HistoryInput, StateInput
from neurodyn.model.network import Network
from neurodyn.model.noise import NoiseInput
from neurodyn.model.orders import VariableOrder, to_order
from neurodyn.model.signals.modes import MarkovChain, Switched
from neurodyn.model.signals.recorded import Signal
from neurodyn.model.system import System


class DriveResponse(Model):
    """A drive x and a controlled response y, as one model. The error is e = y - scale x(t - lag).

    The flat state is x, y and then the controller's gains, named x1, y_x1 and gain_x1 after the drive's names.

    Parameters
    ----------
    network : Network or System
        The equations of both x and y, each switched by its own state. Its impulses, events and noise act on both.
    controller : Controller, optional
        The control u that is added to the response's equations.
    disturbance : array_like of numbers or formulas, or mapping, default 0
        A further input to the response.
    impulses : Impulses or sequence of Impulses, optional
        Jumps of the error, which move y. In their formulas `e` is the state's own error, and a state's name stands
        for its error.
    hold : bool, default False
        Whether the drive stays at its initial state.
    response_model : Network or System, optional
        The equations of y, where they differ from those of x. It has the same states, and keeps its own parameters.
    scale : array_like of numbers or formulas, or mapping, optional
        The factor of x in the error, for all states or for each; by default 1. Formulas may use the parameters.
    lag : float or str, optional
        The delay of x in the error, by default 0.
    controlled : str or sequence of str, optional
        The states, or the neurons in an algebra, on which the control acts; by default all.
    noise : array_like of numbers or formulas, mapping, Wiener or sequence of Wiener, optional
        Further noise on the response, and so on the error. In its gains, `e`, `x` and `y` are the state's own
        error, drive and response, and `e_x1` is the error of x1.
    """

    network: Network | System
    controller: Controller | None
    disturbance: FormulaArray
    hold: bool
    response_model: Network | System | None
    scale: FormulaArray | None
    lag: FormulaArray | None
    controlled: tuple[str, ...] | None
    references: dict[str, Expr]  # scale x(t - lag) of each state
    law: ControlLaw
    _errors: dict[str, Expr]  # by the name of each error

    def __init__(
        self,
        network: Model,
        controller: Controller | None = None,
        disturbance: StateInput = 0.0,
        impulses: Impulses | Sequence[Impulses] | None = None,
        hold: bool = False,
        response_model: Model | None = None,
        scale: StateInput | None = None,
        lag: float | str | None = None,
        controlled: str | Sequence[str] | None = None,
        noise: NoiseInput = None,
    ) -> None:
        network = _flatten_model(network, "synchronization")
        self._set_attributes(network=network, controller=controller, hold=bool(hold), params=network.params)
        self._set_response_model(response_model)
        self._set_references(scale, lag)
        self._set_attributes(controlled=None if controlled is None else _select_states(network, controlled))
        self._set_attributes(law=ControlLaw(network, controller, self.controlled or network.names, self.references))
        derived_names = [f"{kind}_{state}" for kind in "ye" for state in network.names]
        gains = [f"{key}_{owner}" for key, gain in self.gains.items() for owner in gain.owners]
        names = [*network.names, *derived_names, *gains, *network.params]
        if len(set(names)) < len(names):
            duplicate = next(name for name in names if names.count(name) > 1)
            raise ModelError(f"the name {duplicate!r} is needed for the response, the error or a gain; rename yours")
        self._set_attributes(names=(*network.names, *derived_names[: network.size], *gains))
        self._set_attributes(shape=(len(self.names),), order=self._build_orders())
        array = network.broadcast_to_states(0.0 if disturbance is None else disturbance, "disturbance", missing=0)
        self._set_attributes(disturbance=self.law.resolve_array(array))
        self._set_attributes(noise=(self.response_model or network).resolve_noise(noise, "xye"))
        self._set_impulses(to_impulse_trains(impulses))
        self._check_event_memory(self.law.events, "controller.events")

    @property
    def control(self) -> list[Expr]:
        """The part of the innermost controller's u that is a formula, for each state."""
        return self.law.control

    @property
    def gains(self) -> Mapping[str, ControllerGain]:
        """The states of the controller by name."""
        return self.law.gains

    @property
    def on_difference(self) -> Coupling | None:
        """A coupling that contributes to u its value on y minus its value on scale x(t - lag)."""
        return self.law.on_difference

    @property
    def on_error(self) -> Coupling | None:
        """A coupling that contributes to u its value on e."""
        return self.law.on_error

    def get_arguments(self) -> dict[str, Any]:
        keys = ("network", "controller", "disturbance", "impulses", "hold")
        return {key: getattr(self, key) for key in (*keys, "response_model", "scale", "lag", "controlled", "noise")}

    def with_params(self, **values: float | Signal | MarkovChain | Switched) -> DriveResponse:
        """Return a copy with new values for some of the network's parameters.

        Parameters
        ----------
        **values : float, Signal, MarkovChain or Switched
            New values, by the names in `params`.
        """
        return self.replace(network=self.network.with_params(**values))

    def with_order_parameter(self, names: object) -> DriveResponse:
        network = self.network.with_order_parameter(names)
        return self if network is self.network else self.replace(network=network)

    def build_impulse_map(self, train: Impulses, self_name: str = "e") -> list[Expr]:
        """Return the formula of each error after an impulse of `train`. Errors have the names of their states."""
        return self.network.build_impulse_map(train, self_name)

    def expand_errors(self, expr: Expr) -> Expr:
        """Return `expr` with each error, present or delayed, written as the response minus its reference."""
        return substitute_signals(expr, self._errors, self.state_indices)

    def get_scales(self) -> np.ndarray:
        """Return the factor of each state of the drive in the error."""
        return np.ones(self.network.size) if self.scale is None else self.scale.evaluate_constant(self.params).ravel()

    def compute_member_scales(self, params: Mapping[str, np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
        """Return `get_scales` for members of shape `shape`, whose varied parameters are `params`."""
        if self.scale is None:
            return np.ones((*shape, self.network.size))
        return self.scale.evaluate_entries({**self.params, **params}, shape).reshape(*shape, -1)

    def get_lag(self) -> float:
        """Return the delay of the drive in the error."""
        return 0.0 if self.lag is None else float(self.lag.evaluate_constant(self.params))

    def split_state(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the drive and the response in `x`, whose last axis is this model's state."""
        size, shape = self.network.size, x.shape[:-1] + self.network.shape
        return x[..., :size].reshape(shape), x[..., size : 2 * size].reshape(shape)

    def get_initial_gains(self) -> list[Expr]:
        return [expr for gain in self.gains.values() for expr in gain.start.get_entries()]

    def history(self, drive: HistoryInput, response: HistoryInput) -> FormulaArray | Callable[[float], np.ndarray]:
        """Join the histories of the two networks into one for this model.

        Parameters
        ----------
        drive, response : array_like of numbers or formulas, mapping or callable
            The history of each, as `simulate` takes it for the network.

        Returns
        -------
        FormulaArray or callable
            A history that includes the initial gains.
        """
        histories = History(self.network, drive, "drive"), History(self.network, response, "response")
        if histories[0].formula_array is not None and histories[1].formula_array is not None:
            return FormulaArray.from_value(
                [
                    *histories[0].formula_array.get_entries(),
                    *histories[1].formula_array.get_entries(),
                    *self.get_initial_gains(),
                ],
                "history",
            )
        gains = FormulaArray.from_value(self.get_initial_gains(), "controller").evaluate_constant(self.params)
        return lambda t: np.concatenate([*(history(np.array([t]))[0] for history in histories), gains])

    def _set_response_model(self, model: Model | None) -> None:
        network = self.network
        if model is not None:
            model = _flatten_model(model, "response_model")
            if (model.names, model.shape) != (network.names, network.shape):
                raise ModelError(f"response_model must have the drive's states, in order: {network.names!r:.200}")
            if _evaluate_grid(model) != _evaluate_grid(network):
                raise ModelError("response_model: in discrete time it must have the drive's steps and orders")
        self._set_attributes(response_model=model)

    def _set_references(self, scale: StateInput | None, lag: float | str | None) -> None:
        network = self.network
        scales = None if scale is None else network.broadcast_to_states(scale, "scale", 1).resolve_names(self.params)
        delay = None if lag is None else FormulaArray.from_value(lag, "lag").resolve_names(self.params)
        delay = delay and delay.broadcast_to((), "not an array")
        factors = scales.get_entries() if scales else [ONE] * network.size
        time = make_name("t") - delay.get_entry(()) if delay and delay.get_entry(()) != ZERO else None
        self._set_attributes(scale=scales if set(factors) != {ONE} else None, lag=time and delay)
        self.get_scales()
        if self.get_lag() < 0:
            raise ModelError(f"lag is negative ({self.get_lag():g}), which would require a future state of the drive")
        references = {
            state: factor * (Expr("delayed", (time,), state) if time else make_name(state))
            for state, factor in zip(network.names, factors, strict=True)
        }
        errors = {f"e_{state}": make_name(f"y_{state}") - reference for state, reference in references.items()}
        self._set_attributes(references=references, _errors=errors)

    def _build_orders(self) -> FormulaArray | VariableOrder:
        network, response, n = self.network, self.response_model, self.law.network.n
        if isinstance(network.order, VariableOrder):
            if any(gain.order is not None for gain in self.gains.values()):
                raise ModelError("controller.order: in discrete time the gains share the network's orders")
            return network.order
        blade_count, drive_orders = network.size // n, network.order.get_entries()
        response_orders = drive_orders if response is None else list(response.get_orders()[::blade_count])
        orders = [order for order in (*drive_orders, *response_orders) for _ in range(blade_count)]
        neuron_indices = {state: i // blade_count for i, state in enumerate(network.names)}
        neuron_indices.update({neuron: i for i, neuron in enumerate(self.law.network.neurons)})
        for gain in self.gains.values():
            gain_order = None if gain.order is None else to_order(gain.order, n, "one for each neuron", self.params)
            if isinstance(gain_order, VariableOrder):
                raise ModelError("controller.order: a continuous-time network cannot have discrete gains")
            entries = gain_order.get_entries() if gain_order else response_orders
            orders += [entries[neuron_indices.get(owner, 0)] for owner in gain.owners]
        return FormulaArray.from_value(orders, "order")

    def __repr__(self) -> str:
        return f"<DriveResponse of {self.network!r} under {self.controller!r}>"


def _flatten_model(model: Model, label: str) -> Network | System:
    flat_model = model.flatten_nodes() if isinstance(model, Model) else model
    if not isinstance(flat_model, Network | System):
        raise ModelError(f"{label} needs an nd.Network or an nd.System, not a {type(model).__name__}")
    return flat_model


def _evaluate_grid(model: Model) -> VariableOrder | None:
    """Return the discrete time of `model` with numeric orders, or None in continuous time."""
    grid = model.order
    return replace(grid, orders=tuple(grid.evaluate_orders(model.params))) if isinstance(grid, VariableOrder) else None


def _select_states(model: Model, names: str | Sequence[str]) -> tuple[str, ...]:
    """Return the states of `model` that `names` select, in the model's order."""
    neurons, indices = model.neurons if isinstance(model, Network) else (), set[int]()
    for name in names if np.iterable(names) and not isinstance(names, str) else [names]:
        if name in neurons:
            blade_count = model.size // len(neurons)
            indices.update(range(neurons.index(name) * blade_count, (neurons.index(name) + 1) * blade_count))
        else:
            indices.add(model.get_state_index(name, "controlled"))
    if not indices:
        raise ModelError("controlled is empty; for no control, give the controller None")
    return tuple(model.names[i] for i in sorted(indices))
