"""The exponential and the logarithm as plain arithmetic, which vectorises as libm's calls do not.

Both are right to within a few units in the last place.
"""

import math

import numpy as np

from skensemble._runtime.jit import S, inline

# ln 2 in two parts, the first with so few bits that whole multiples of it are exact.
_LN2_HIGH = round(math.log(2) * 2**32) / 2**32
_LN2_LOW = -4.2009150726810846e-11
# Adding this rounds a float to a whole number, which can then be read from its low bits.
_ROUNDER = 1.5 * 2**52
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))

_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, -1, -1))
_ATANH_SERIES = tuple(1 / n for n in range(23, 0, -2))


@inline
def _polynomial(coefficients: tuple[float, ...], x: float) -> float:
    """Horner's rule on the odd and even terms apart, which halves the chain of dependent steps."""
    odd, even, square = coefficients[0], coefficients[1], x * x
    for k in range(2, len(coefficients), 2):
        odd, even = odd * square + coefficients[k], even * square + coefficients[k + 1]
    return odd * x + even


@inline
def exp(x: float) -> float:
    """Return e to the power x, with x clipped to ±700. It is 2^k e^r, where r is small."""
    x = min(max(x, -700.0), 700.0)
    rounded = x * (1 / math.log(2)) + _ROUNDER
    k = rounded - _ROUNDER
    power = S((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return _polynomial(_EXP_SERIES, x - k * _LN2_HIGH - k * _LN2_LOW) * power


@inline
def log(x: float) -> float:
    """Return ln x for a positive, normal x. It is k ln 2 + ln m, where m is near 1."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _SQRT_HALF_BITS) >> 52
    m = S(bits - (k << 52)).view(np.float64)
    z = (m - 1) / (m + 1)
    whole = S(k + _ROUNDER_BITS).view(np.float64) - _ROUNDER
    return whole * math.log(2) + 2 * z * _polynomial(_ATANH_SERIES, z * z)
