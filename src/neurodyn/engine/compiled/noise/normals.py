"""Normal deviates from Philox4x32-10 and the Box-Muller transform, in a loop that LLVM vectorizes.

The transform has single precision, which doubles its speed. Its tails end at 6.6 standard deviations.
"""

import math

import numpy as np

from neurodyn.engine.compiled.random_numbers import WORD_MASK, compute_philox
from neurodyn.native.compiler import inline_function
from neurodyn.native.struct import Floats, Ints

_Single = np.float32
_SQRT_HALF_BITS = 0x3F3504F3
_LOG_SERIES = tuple(_Single(-4 / k) for k in (1, 3, 5, 7, 9))  # -2 log(m) = sum -4 s^k/k, with s = (m - 1)/(m + 1)
_SINE_SERIES = tuple(_Single((-1) ** k / math.factorial(2 * k + 1)) for k in range(6))
_COSINE_SERIES = tuple(_Single((-1) ** k / math.factorial(2 * k)) for k in range(7))


@inline_function
def _compute_radius(a: float) -> float:
    """The radius for the signed word `a`, with its sign."""
    uniform = _Single(abs(a + 0.5) * 0.5**31)
    bits = _Single(uniform).view(np.int32)
    exponent = np.int32(np.int32(bits - _SQRT_HALF_BITS) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(_Single)
    s = (mantissa - _Single(1.0)) / (mantissa + _Single(1.0))
    q, p = s * s, _LOG_SERIES
    square = s * (p[0] + q * (p[1] + q * (p[2] + q * (p[3] + q * p[4])))) + _Single(exponent) * _Single(-math.log(4))
    radius = np.sqrt(square)
    return -radius if a < 0.0 else radius


@inline_function
def _rotate_radius(radius: float, b: float) -> tuple[float, float]:
    """Two normal deviates from a signed `radius`, and the signed word `b`, which gives an angle in (-pi/2, pi/2)."""
    angle = _Single((b + 0.5) * (math.pi * 0.5**32))
    q, u, v = angle * angle, _SINE_SERIES, _COSINE_SERIES
    sine = angle * (u[0] + q * (u[1] + q * (u[2] + q * (u[3] + q * (u[4] + q * u[5])))))
    cosine = v[0] + q * (v[1] + q * (v[2] + q * (v[3] + q * (v[4] + q * (v[5] + q * v[6])))))
    return float(_Single(radius) * cosine), float(abs(_Single(radius)) * sine)


def draw_normals(seed: int, counter: int, offsets: Ints, keys: Ints, normals: Floats, size: int) -> int:
    """Fill `normals`, of shape (4, size). Column i has the 128-bit counter (counter + offsets[i], keys[i])."""
    for i in range(size):
        low, high = counter + offsets[i], keys[i]
        a, b, c, d = compute_philox(seed, low & WORD_MASK, low >> 32, high & WORD_MASK, high >> 32)
        normals[i], normals[size + i] = np.int32(a - 2**31), np.int32(b - 2**31)
        normals[2 * size + i], normals[3 * size + i] = np.int32(c - 2**31), np.int32(d - 2**31)
    for i in range(2 * size):  # the processor overlaps the iterations of short loops, and not of one long one
        normals[i] = _compute_radius(normals[i])
    for i in range(2 * size):
        normals[i], normals[2 * size + i] = _rotate_radius(normals[i], normals[2 * size + i])
    return 0
