"""Gradients and weights as integers, whose sums are exact and so the same in any order.

A row is a pair of 64-bit integers: its gradient, and its *mass*. The mass is its Hessian or its
weight, and at least 1. Where rows must be counted too, the mass's low bits do the counting.
"""

import math
from typing import NamedTuple

import numpy as np

from skensemble._runtime.jit import Array, S, U, inline, kernel
from skensemble._runtime.threads import Team

MAX_COUNTED_ROWS = 2**27

_SUM_BITS = 62
_ROWS_PER_TASK = 2**16


class Counting(NamedTuple):
    """How a sum of masses tells whether it holds enough rows."""

    bits: int
    mask: int
    least: int

    @classmethod
    def of(cls, min_rows: int, n_rows: int) -> "Counting":
        if min_rows == 1:  # Any mass at all means a row, so the whole mass stands for the count.
            return cls(0, -1, 1)
        if n_rows > MAX_COUNTED_ROWS:
            raise ValueError(f"Past {MAX_COUNTED_ROWS:,} rows, min_samples_leaf must be 1.")
        return cls(n_rows.bit_length(), 2 ** n_rows.bit_length() - 1, min(min_rows, n_rows + 1))


class Units(NamedTuple):
    """What one step of each integer is worth, and the sums over all rows."""

    gradient: float
    hessian: float
    total_g: int
    total_mass: int


def unit_for(largest: float, n_rows: int, spare_bits: int = 0) -> float:
    """Return the finest power of two at which `n_rows` values sum without overflow."""
    exponent = math.frexp(largest)[1] + n_rows.bit_length() + spare_bits - _SUM_BITS
    return math.ldexp(1, max(exponent, -1000))


def quantize(
    gradient: Array, hessian: Array, active: Array, counting: Counting, pairs: Array, team: Team
) -> Units:
    """Fill `pairs`. Rows that are not `active` get zeros."""
    n_rows = gradient.size
    peaks = team.blocks(lambda s: _peaks(gradient[s], hessian[s]), n_rows, _ROWS_PER_TASK)
    if not all(math.isfinite(g + h) for g, h in peaks):
        raise ValueError(
            "The loss gave a gradient or Hessian that is not finite. Lower learning_rate, or "
            "check the loss and the size of y."
        )
    g_unit = unit_for(max(g for g, _ in peaks), n_rows)
    h_unit = unit_for(max(h for _, h in peaks), n_rows, counting.bits)

    def work(s: slice) -> tuple[int, int]:
        out = pairs[2 * s.start : 2 * s.stop]
        return _round(
            gradient[s], hessian[s], active[s], 1 / g_unit, 1 / h_unit, counting.bits, out
        )

    totals = team.blocks(work, n_rows, _ROWS_PER_TASK)
    return Units(g_unit, h_unit, sum(g for g, _ in totals), sum(mass for _, mass in totals))


@kernel
def _peaks(gradient: Array, hessian: Array) -> tuple[float, float]:
    g = h = 0  # As bits, NaN is the largest of all.
    for i in range(gradient.size):
        g = max(g, bits_of(abs(gradient[i])))
        h = max(h, bits_of(abs(hessian[i])))
    return S(g).view(np.float64), S(h).view(np.float64)


@kernel
def _round(
    gradient: Array,
    hessian: Array,
    active: Array,
    g_scale: float,
    h_scale: float,
    count_bits: int,
    pairs: Array,
) -> tuple[int, int]:
    total_g = total_mass = 0
    for i in range(gradient.size):
        g = S(gradient[i] * g_scale) * active[i]
        mass = to_mass(hessian[i] * h_scale, count_bits) * active[i]
        pairs[U(2 * i)], pairs[U(2 * i + 1)] = g, mass
        total_g, total_mass = total_g + g, total_mass + mass
    return total_g, total_mass


@inline
def bits_of(value: float) -> int:
    """Floats that are not negative order as their bits do, and integer maxima vectorise."""
    return S(np.float64(value).view(np.int64))


@inline
def to_mass(scaled: float, count_bits: int) -> int:
    return (max(S(scaled + 0.5), 1) << count_bits) + (count_bits > 0)


@inline
def to_float(value: int) -> float:
    """Return ``float(value)`` by steps that, unlike the instruction for it, vectorise on AVX2."""
    high = U((U(value) >> U(32)) ^ U(0x4530000080000000)).view(np.float64)
    low = U((U(value) & U(0xFFFFFFFF)) | U(0x4330000000000000)).view(np.float64)
    return (high - (2.0**84 + 2.0**63 + 2.0**52)) + low
