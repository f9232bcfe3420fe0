"""Local features: the places at which an operation is not smooth, or varies so fast that samples may miss it.

Each is described by an argument, a formula whose range over an interval decides whether the interval holds the feature.
`expressions.partition` encloses that range by interval arithmetic, and the engine by the polynomial of a step.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from neurodyn.expressions.functions import EXPONENTIAL_SCALE, FUNCTIONS, Domain, Scale, Smoothness
from neurodyn.expressions.tree import Expr, make_operation

_MAX_RESOLVED_EXPONENT = 16  # a higher power of a resolved function may be a narrow pulse


class FeatureKind(Enum):
    KINK = auto()  # the function is continuous, but not smooth, where the argument changes sign
    JUMP = auto()  # it jumps there
    INTEGER_JUMP = auto()  # it jumps where the argument is an integer
    BRANCH_CUT = auto()  # atan2 jumps where the argument changes sign, if its second operand is negative
    DOMAIN_EDGE = auto()  # it is finite where the argument is zero, and undefined where that is negative
    POLE = auto()  # it is undefined where the argument is zero, and has a peak where that is nearly so
    SCALE = auto()  # it is smooth, and varies on a `Scale` of the argument


class LocalFeature(NamedTuple):
    """A feature of the operation `node`."""

    node: Expr
    kind: FeatureKind
    argument: Expr
    scale: Scale | None = None


type ConstantLookup = Callable[[Expr], np.ndarray | None]


def find_local_features(expr: Expr, get_constant: ConstantLookup) -> list[LocalFeature]:
    """Return the features of the distinct nodes of `expr` whose arguments vary, those of inner nodes first.

    `get_constant(subtree)` returns None if the subtree varies, and otherwise its values, which are NaN if unknown.
    """
    features: list[LocalFeature] = []
    visited: set[Expr] = set()

    def visit_node(node: Expr) -> None:
        if node.args and node not in visited:
            visited.add(node)
            for arg in node.args:
                visit_node(arg)
            if node.op in FUNCTIONS:
                node_features = _get_node_features(node, get_constant)
                features.extend(each for each in node_features if get_constant(each.argument) is None)

    visit_node(expr)
    return features


def _get_node_features(node: Expr, get_constant: ConstantLookup) -> list[LocalFeature]:
    function = FUNCTIONS[node.op]
    if node.op == "pow":
        return _get_power_features(node, get_constant(node.args[1]))
    if function.scale:
        features = [LocalFeature(node, FeatureKind.SCALE, node.args[0], function.scale)]
        if function.has_singularities:  # gamma and polygamma, at 0, -1, -2, ...
            argument = make_operation("sin", np.pi * make_operation("min", node.args[0], 0.5))
            features.append(LocalFeature(node, FeatureKind.POLE, argument))
        return features
    if function.singular_argument is None:
        return []
    if function.smoothness is Smoothness.JUMP:
        kind = FeatureKind.INTEGER_JUMP if node.op == "floor" else FeatureKind.JUMP
    elif function.has_singularities or not function.domain.is_closed or node.op == "atan2":
        kind = FeatureKind.POLE
    else:
        kind = FeatureKind.KINK if function.domain == Domain() else FeatureKind.DOMAIN_EDGE
    features = [LocalFeature(node, kind, function.singular_argument(*node.args))]
    return [*features, LocalFeature(node, FeatureKind.BRANCH_CUT, node.args[0])] if node.op == "atan2" else features


def _get_power_features(node: Expr, exponents: np.ndarray | None) -> list[LocalFeature]:
    """The features of u^v, where `exponents` are the values of v, or None if it varies."""
    base, exponent = node.args
    if exponents is None:
        logarithm = exponent * make_operation("log", make_operation("abs", base))
        return [
            LocalFeature(node, FeatureKind.DOMAIN_EDGE, base),
            LocalFeature(node, FeatureKind.SCALE, logarithm, EXPONENTIAL_SCALE),
        ]
    features = []
    if np.all(exponents < 0):
        features.append(LocalFeature(node, FeatureKind.POLE, base))
    elif not np.all((exponents >= 0) & (exponents % 1 == 0)):
        features.append(LocalFeature(node, FeatureKind.DOMAIN_EDGE, base))
    if not np.all(np.abs(exponents) <= _MAX_RESOLVED_EXPONENT):  # near |u| = 1, u^v is about exp(v (u^2 - 1)/2)
        features.append(LocalFeature(node, FeatureKind.SCALE, exponent * (base * base - 1), Scale(24.0)))
    return features
