"""Conversion of models and controllers to and from plain data.

A spec has the layout of a model file: nested dictionaries and lists of numbers, strings, arrays and sparse matrices.
"""

import contextlib
import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from neurodyn.errors import ModelError, format_suggestion
from neurodyn.expressions import Expr
from neurodyn.formats import schema
from neurodyn.formats.archive import pack_content
from neurodyn.formats.schema import derive_schema, validate_section
from neurodyn.model.activations import Activation, multilevel
from neurodyn.model.algebra import Clifford
from neurodyn.model.base import Model
from neurodyn.model.control_wrappers import EventTriggered, Intermittent, Quantized, Sampled
from neurodyn.model.controllers import (
    AdaptiveControl,
    Controller,
    DelayedFeedback,
    FixedTimeControl,
    FormulaControl,
    LinearControl,
    Observer,
)
from neurodyn.model.coupling import Coupling, Memristive, Uncertain
from neurodyn.model.drive_response import DriveResponse
from neurodyn.model.events import Event
from neurodyn.model.formula_array import FormulaArray, formula_to_value
from neurodyn.model.graphs.coupled import CoupledNodes, couple
from neurodyn.model.graphs.grid import Grid
from neurodyn.model.impulses import Impulses
from neurodyn.model.network import Network
from neurodyn.model.noise import Wiener
from neurodyn.model.orders import VariableOrder
from neurodyn.model.signals.modes import FixedMode, MarkovChain, Switched
from neurodyn.model.signals.recorded import Signal
from neurodyn.model.system import System
from neurodyn.validation import require_choice, require_finite, require_integer

CONTROLLERS: dict[str, type] = {
    "linear": LinearControl,
    "adaptive": AdaptiveControl,
    "delayed-feedback": DelayedFeedback,
    "formula": FormulaControl,
    "fixed-time": FixedTimeControl,
    "observer": Observer,
    "sampled": Sampled,
    "intermittent": Intermittent,
    "quantized": Quantized,
    "event-triggered": EventTriggered,
}

# The stored keys of each component, which are its constructor's keywords. Fingerprints depend on their order.
COMPONENT_KEYS: dict[type, tuple[str, ...]] = {
    Activation: ("formula", "slopes", "bounds", "kinks", "odd"),
    AdaptiveControl: ("gain_rate", "sign_rate", "gain", "sign", "order"),
    Clifford: ("d", "signature"),
    Coupling: ("weights", "activation", "delay", "kernel", "window", "derivative"),
    DelayedFeedback: ("sigma", "coupling"),
    Event: ("when", "set", "terminal", "memory"),
    EventTriggered: ("controller", "when", "period", "min_interval", "gains", "start", "order"),
    FixedTimeControl: ("p", "sign", "gains", "powers"),
    FormulaControl: ("u", "gains", "start", "order", "events"),
    Intermittent: ("controller", "period", "width"),
    Observer: ("gain", "output"),
    Quantized: ("controller", "density", "level", "step"),
    Sampled: ("controller", "period"),
    Grid: ("points", "length", "boundary"),
    Impulses: ("times", "every", "first", "gain", "add", "to", "memory"),
    LinearControl: ("p", "q", "sign", "activation"),
    MarkovChain: ("generator", "values", "initial"),
    Signal: ("times", "values", "interpolation", "periodic"),
    Switched: ("values", "by"),
    Memristive: ("inside", "outside", "threshold", "on", "rule", "sample"),
    Uncertain: ("low", "high"),
    VariableOrder: ("orders", "h", "steps", "scheme"),
    Wiener: ("gains", "shared", "calculus", "correlation", "common"),
}


def model_to_spec(model: Model) -> dict[str, Any]:
    """Return the spec of `model`, which `model_from_spec` inverts and which an archive can store."""
    if not isinstance(model, System | Network | DriveResponse):
        raise ModelError(f"only a System, a Network or a DriveResponse can be written, not a {type(model).__name__}")
    arguments = model.get_arguments()
    if isinstance(model, CoupledNodes):
        return {**model_to_spec(arguments.pop("node")), "couple": _arguments_to_spec(arguments)}
    if isinstance(model, DriveResponse):
        network, controller = arguments.pop("network"), arguments.pop("controller")
        controller_section = {} if controller is None else {"controller": controller_to_spec(controller)}
        return {**model_to_spec(network), **controller_section, "drive_response": _arguments_to_spec(arguments)}
    params = {str(name): to_plain_data(value) for name, value in arguments.pop("params").items()}
    # Without couplings, the length of `decay` is what determines the number of neurons.
    for key in ("order", "input", "decay") if arguments.get("couplings") else ("order", "input"):
        if isinstance(arguments.get(key), FormulaArray):
            arguments[key] = _collapse_uniform(arguments[key])
    return {"params": params, "system" if isinstance(model, System) else "network": _arguments_to_spec(arguments)}


def _collapse_uniform(array: FormulaArray) -> FormulaArray | Expr | float:
    """Return the common value of all entries of `array`, or `array` itself if they differ."""
    if not array.formulas:
        return array.numbers.flat[0] if np.ptp(array.numbers) == 0 else array
    formulas = set(array.formulas.values())
    return formulas.pop() if len(formulas) == 1 and len(array.formulas) == array.numbers.size else array


def controller_to_spec(controller: Controller) -> dict[str, Any]:
    """Return the spec of `controller`: its kind and its arguments."""
    for kind, constructor in CONTROLLERS.items():
        if isinstance(controller, constructor):
            return {"kind": kind, **to_plain_data(controller)}
    raise ModelError(f"controller must be one of nd's controllers, not a {type(controller).__name__}")


def to_plain_data(value: Any) -> Any:
    """Convert `value`, an argument of a model, a controller or a run, to the types of a spec."""
    if isinstance(value, FormulaArray):
        return to_plain_data(value.to_value()) if value.formulas else value.to_value()
    if isinstance(value, Expr):
        return to_plain_data(formula_to_value(value))
    if isinstance(value, FixedMode):
        return {"value": float(value), "mode": value.mode}
    if isinstance(value, Model):
        return model_to_spec(value)
    if isinstance(value, Activation):
        if value.name:
            levels = value.name.removeprefix("multilevel(").removesuffix(")")
            return {"multilevel": int(levels)} if levels.isdigit() else value.name
        if (value.slopes, value.bounds, value.kinks, value.odd) == (None,) * 4:
            return value.formula
    for component_type in type(value).__mro__:
        if keys := COMPONENT_KEYS.get(component_type):
            return _arguments_to_spec({key: getattr(value, key) for key in keys})
    if isinstance(value, Mapping):
        return {key: to_plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [to_plain_data(item) for item in value]
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.dtype.kind not in "biufc"):
        return to_plain_data(value.tolist())
    return value


def _arguments_to_spec(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: controller_to_spec(value) if isinstance(value, Controller) else to_plain_data(value)
        for key, value in arguments.items()
        if value is not None and not _is_empty_component(key, value)
    }


def _is_empty_component(key: str, value: Any) -> bool:
    keys = ("impulses", "events", "set", "couplings", "gains", "start", "derivative", "noise")
    return key in keys and not value


def compute_fingerprint(model: Model, *extra_values: Any, densifies_algebra: bool = False) -> str:
    """Return a platform-independent SHA-256 digest of `model` and of `extra_values`, which are data or controllers.

    With `densifies_algebra`, sparse weights in an algebra count as dense arrays, as they did in version 0.1.
    """
    arrays: dict[str, np.ndarray] = {}
    sparse_weights: dict[int, Any] = {}  # by the id of the array without memory that stands for each

    def replace_sparse(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: replace_sparse(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(replace_sparse, value))
        if not hasattr(value, "tocsr") or (n := value.shape[0]) == value.shape[1]:
            return value
        placeholder = np.broadcast_to(0.0, (n, n, value.shape[1] // n))
        sparse_weights[id(placeholder)] = value
        return placeholder

    spec = replace_sparse(model_to_spec(model)) if densifies_algebra else model_to_spec(model)
    spec["params"] = sorted(spec["params"].items())
    extra_specs = [
        controller_to_spec(item) if isinstance(item, Controller) else to_plain_data(item) for item in extra_values
    ]
    digest = hashlib.sha256(json.dumps(pack_content([spec, *extra_specs], arrays)).encode())
    for array in arrays.values():
        digest.update(repr(array.shape).encode())
        matrix = sparse_weights.get(id(array))
        for part in [array] if matrix is None else (matrix[k : k + 64].toarray() for k in range(0, len(array), 64)):
            digest.update((part + 0.0).astype("<c16" if np.iscomplexobj(part) else "<f8").tobytes())  # -0 becomes 0
    return digest.hexdigest()


def model_from_spec(spec: Mapping[str, Any]) -> Model:
    """Build the model of `spec`, which may be the tables of a model file. Unrelated sections are ignored."""
    if ("system" in spec) == ("network" in spec):
        raise ModelError("a model needs either a [system] or a [network] section, and only one of them")
    keys = ("params", "system", "network", "couple", "drive_response")
    spec = {**spec, **{key: build_signals(spec[key], key) for key in keys if key in spec}}
    params, model = spec.get("params"), Model()
    if "system" in spec:
        arguments = validate_section(schema.SystemTable, spec["system"], "system").get_explicit_values()
        model = System(params=params, **_build_arguments(arguments, "system", arguments["equations"]))
    else:
        arguments = validate_section(schema.NetworkTable, spec["network"], "network").get_explicit_values()
        model = Network(params=params, **_build_arguments(arguments, "network"))
    if "couple" in spec:
        arguments = validate_section(schema.CoupleTable, spec["couple"], "couple").get_explicit_values()
        with prefix_errors("couple"):
            model = couple(model, **_build_arguments(arguments, "couple"))
    if "drive_response" not in spec:
        return model
    arguments = validate_section(
        schema.DriveResponseTable, spec["drive_response"], "drive_response"
    ).get_explicit_values()
    arguments = build_pair_arguments(arguments, model, "drive_response")
    return DriveResponse(model, controller_from_spec(spec.get("controller")), **arguments)


def controller_from_spec(spec: Any) -> Controller | None:
    """Invert `controller_to_spec`. A `spec` of None means no controller."""
    if spec is None:
        return None
    if not isinstance(spec, Mapping) or "kind" not in spec:
        raise ModelError(f"controller.kind is missing; it is one of {', '.join(CONTROLLERS)}")
    spec = build_signals(spec, "controller")
    constructor = CONTROLLERS[require_choice(spec["kind"], "controller.kind", CONTROLLERS)]
    return _build_component(constructor, {key: value for key, value in spec.items() if key != "kind"}, "controller")


def build_signals(value: Any, key_path: str) -> Any:
    """Return `value` with each table that describes a signal, a Markov chain or switched values replaced by that."""
    if isinstance(value, list) and not all(type(item) in (float, int, str) for item in value):
        return [build_signals(item, f"{key_path}[{k}]") for k, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    table = {key: build_signals(item, f"{key_path}.{key}") for key, item in value.items()}
    is_parameter = key_path.split(".")[-2:-1] == ["params"]
    has_values = isinstance(table.get("values"), list | np.ndarray)
    if is_parameter and table.keys() == {"value", "mode"}:
        return FixedMode(require_finite(table["value"], key_path), require_integer(table["mode"], key_path, 0))
    if is_parameter and table.keys() & {"generator", "initial"}:
        return _build_component(MarkovChain, table, key_path)
    if "by" in table and (has_values or is_parameter):
        return _build_component(Switched, table, key_path)
    has_times = isinstance(table.get("times"), list | np.ndarray)
    if is_parameter or (has_times and (has_values or "interpolation" in table)):
        return _build_component(Signal, table, key_path)
    return table


def build_pair_arguments(arguments: dict[str, Any], drive: Model, key_path: str) -> dict[str, Any]:
    """Return the `arguments` of a `DriveResponse` of `drive`, with each nested table replaced by its component.

    The table `response_model` is a whole model, or its `params`, `order` and `noise` that differ from `drive`.
    """
    arguments, label = _build_arguments(arguments, key_path), f"{key_path}.response_model"
    if (table := arguments.get("response_model")) is None:
        return arguments
    with prefix_errors(label):
        if isinstance(table, Mapping) and table.keys() & {"system", "network"}:
            return {**arguments, "response_model": model_from_spec(table)}
        changes = validate_section(schema.ModelChangesTable, table, label).get_explicit_values()
        response = drive.with_params(**changes.pop("params", {})).replace(
            **_build_arguments(changes, label, drive.names)
        )
    return {**arguments, "response_model": response}


def _build_arguments(arguments: dict[str, Any], key_path: str, states: Any = ()) -> dict[str, Any]:
    """Return `arguments` with each nested table replaced by its component. `states` are the state names of a system."""
    return {key: _build_argument(key, value, f"{key_path}.{key}", states) for key, value in arguments.items()}


def _build_argument(key: str, value: Any, key_path: str, states: Any) -> Any:
    match key, value:
        case "couplings", _:
            return _build_components(Coupling, value, key_path)
        case "impulses", _:
            return _build_components(Impulses, value, key_path)
        case "events", _:
            return _build_components(Event, value, key_path)
        case "noise", [dict(), *_] | {"gains": _} if isinstance(value, list) or "gains" not in states:
            return _build_components(Wiener, value, key_path)
        case "controller", _:
            return controller_from_spec(value)
        case "coupling", _:
            return _build_component(Coupling, value, key_path)
        case "weights", dict() if value.keys() & {"low", "high"}:
            return _build_component(Uncertain, value, key_path)
        case "weights", dict() if value and not value.keys() & {"inside", "outside"}:
            keys = ["file", "inside", "outside", "low", "high", "shape", "rows", "columns", "values"]
            hint = format_suggestion(next(iter(value)), keys)
            raise ModelError(f"{key_path} is not a file reference, a sparse matrix or a memristive pair{hint}")
        case "weights", dict():
            return _build_component(Memristive, value, key_path)
        case "graph", dict():
            return _build_component(Grid, value, key_path)
        case "algebra", dict():
            return _build_component(Clifford, value, key_path)
        case "order", dict() if not states or any(k in value and k not in states for k in ("orders", "h", "scheme")):
            return _build_component(VariableOrder, value, key_path)
        case "activation", list():
            return [_build_argument(key, item, f"{key_path}[{k}]", states) for k, item in enumerate(value)]
        case "activation", {"multilevel": _}:
            return multilevel(validate_section(schema.MultilevelTable, value, key_path).multilevel)
        case "activation", dict():
            if not isinstance(value.get("odd", False), bool):
                raise ModelError(f"{key_path}.odd must be true or false")
            return _build_component(Activation, value, key_path)
    return value


def _build_components(constructor: type, tables: Any, key_path: str) -> list[Any]:
    table_list = tables if isinstance(tables, list) else [tables]
    return [_build_component(constructor, table, f"{key_path}[{k}]") for k, table in enumerate(table_list)]


def _build_component(constructor: type, table: Any, key_path: str) -> Any:
    arguments = _build_arguments(
        validate_section(derive_schema(constructor), table, key_path).get_explicit_values(), key_path
    )
    with prefix_errors(key_path):
        return constructor(**arguments)


@contextlib.contextmanager
def prefix_errors(key_path: str) -> Iterator[None]:
    """Raise any input error within the block as a `ModelError` whose message starts with `key_path`."""
    try:
        yield
    except ModelError as error:
        raise ModelError(str(error) if str(error).startswith(f"{key_path}.") else f"{key_path}: {error}") from None
    except (TypeError, ValueError) as error:
        raise ModelError(f"{key_path}: a value has the wrong type or shape ({error})") from error
