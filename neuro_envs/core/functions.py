"""The functions that a network applies number by number, as rules."""

import math
from typing import Any

import numpy as np

from neuro_envs.backends.compiler import rule

TANH_SATURATES = 9  # beyond this, tanh is 1 in float32
LAST_TERM = 27  # of the continued fraction, whose terms are the odd numbers
GELU_SATURATES = 6
# A least-squares fit of atanh(erf(x / sqrt(2))) / x as a polynomial in x squared, the highest power first.
GELU_POLYNOMIAL = np.array(
    [1.85556535e-09, -1.35703186e-07, 4.00648072e-06, -5.55248423e-05, -3.21051562e-05, 0.0363326901, 0.797885008],
    np.float32,
)


@rule
def relu(x: Any) -> Any:
    return max(x, np.float32(0))


def _lambert_fraction() -> tuple[np.ndarray, np.ndarray]:
    """Lambert's continued fraction for tanh(x) / x, as two polynomials in x squared, the highest power first."""
    numerator = np.ones(1)
    denominator = np.array([LAST_TERM], float)
    for term in range(LAST_TERM - 2, 0, -2):  # from the innermost term outwards
        times_square = np.append(numerator, 0)
        numerator = denominator
        denominator = np.polyadd(term * denominator, times_square)
    constant = denominator[-1]
    return (numerator / constant).astype(np.float32), (denominator / constant).astype(np.float32)


TANH_NUMERATOR, TANH_DENOMINATOR = _lambert_fraction()


@rule
def horner(coefficients: Any, x: Any) -> Any:
    """A polynomial's value, by Horner's method."""
    value = x * coefficients[0] + coefficients[1]
    for k in range(2, len(coefficients)):
        value = value * x + coefficients[k]
    return value


@rule
def tanh(x: Any) -> Any:
    """Within 1e-6, and it works on SIMD vectors."""
    x = max(min(x, np.float32(TANH_SATURATES)), np.float32(-TANH_SATURATES))
    return x * horner(TANH_NUMERATOR, x * x) / horner(TANH_DENOMINATOR, x * x)


@rule
def sigmoid(x: Any) -> Any:
    return tanh(x * np.float32(0.5)) * np.float32(0.5) + np.float32(0.5)


@rule
def gelu(x: Any) -> Any:
    """The exact GELU, within 1e-6 of its argument's size. Its error function is the tanh of a polynomial."""
    near = max(min(x, np.float32(GELU_SATURATES)), np.float32(-GELU_SATURATES))
    return x * (tanh(near * horner(GELU_POLYNOMIAL, near * near)) * np.float32(0.5) + np.float32(0.5))


@rule
def elu(x: Any) -> Any:
    """Below zero, exp(x) - 1 = 2 t / (1 - t) with t = tanh(x / 2)."""
    t = tanh(min(x, np.float32(0)) * np.float32(0.5))
    return relu(x) + (t + t) / (np.float32(1) - t)


def _ignoring_second(function: Any) -> Any:
    return rule(lambda a, b: function(a))


# Each takes two arguments, so that one loop serves all. A function of one number ignores the second.
VECTOR_FUNCTIONS = {
    **{function.__name__: _ignoring_second(function) for function in (relu, tanh, sigmoid, gelu, elu)},
    "add": rule(lambda a, b: a + b),
    "subtract": rule(lambda a, b: a - b),
    "multiply": rule(lambda a, b: a * b),
    "maximum": rule(lambda a, b: max(a, b)),
    "minimum": rule(lambda a, b: min(a, b)),
}
"""They work on whole SIMD vectors, and keep the padding at the end of a vector finite."""

TIMES_SLOPE = {
    "relu": rule(lambda delta, y: delta * min(y * np.float32(1e30), np.float32(1))),  # y > 0, without a comparison
    "tanh": rule(lambda delta, y: delta * (np.float32(1) - y * y)),
    "sigmoid": rule(lambda delta, y: delta * (y - y * y)),
}
"""For backpropagation: `delta` times an activation's derivative, where its output is `y`."""

SCALAR_FUNCTIONS = {
    "divide": rule(lambda a, b: a / b),
    "exp": rule(lambda a, b: math.exp(a)),
    "log": rule(lambda a, b: math.log(a)),
    "sqrt": rule(lambda a, b: math.sqrt(a)),
}
"""They could turn padding into NaN, so they run on the real numbers only."""
