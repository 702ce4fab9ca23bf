"""Gradients and weights as integers, whose sums are exact and so the same in any order.

A row is a pair of integers: its gradient, and its *mass*. The mass is its Hessian or its
weight, and at least 1. Where rows must be counted too, the mass's low bits do the counting.
"""

import math
from typing import NamedTuple

import numpy as np

from skensemble._runtime.compiler import has_feature
from skensemble._runtime.jit import Array, S, U, inline, kernel
from skensemble._runtime.threads import ThreadPool

MAX_COUNTED_ROWS = 2**27
#: In place of a flag for each row, this says that all are active.
EVERYONE = np.empty(0, bool)

_CONVERTS_VECTORS = has_feature("avx512dq")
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
    """What one step of each integer is worth."""

    gradient: float
    hessian: float
    count_bits: int
    square_shift: int  # The low bits that a gradient drops, so that the sum of squares fits.


class Totals(NamedTuple):
    """Sums over the active rows."""

    g: int
    mass: int
    n_rows: int
    squares: int  # Of the gradients.


def unit_for(largest: float, n_rows: int, spare_bits: int = 0) -> float:
    """Return the finest power of two at which `n_rows` values sum without overflow."""
    exponent = math.frexp(largest)[1] + n_rows.bit_length() + spare_bits - _SUM_BITS
    return math.ldexp(1, max(exponent, -1000))


def units_for(peaks: list[tuple[float, float]], n_rows: int, counting: Counting) -> Units:
    """Choose the units from the `peaks_of` all parts of the rows."""
    if not all(map(math.isfinite, map(sum, peaks))):
        raise ValueError(
            "The loss gave a gradient or Hessian that is not finite. Lower learning_rate, or "
            "check the loss and the size of y."
        )
    g, h = map(max, zip(*peaks))
    shift = (_SUM_BITS - n_rows.bit_length() + 1) // 2
    return Units(unit_for(g, n_rows), unit_for(h, n_rows, counting.bits), counting.bits, shift)


def quantize(
    derivatives: Array, active: Array, counting: Counting, pairs: Array, pool: ThreadPool
) -> tuple[Units, Totals]:
    """Fill `pairs`, which may be the memory of the derivatives, and sum them."""
    n_rows = len(derivatives)
    peaks = pool.blocks(lambda s: peaks_of(derivatives[s].ravel()), n_rows, _ROWS_PER_TASK)
    units = units_for(peaks, n_rows, counting)
    sums = pool.blocks(
        lambda s: round_pairs(derivatives[s].ravel(), active[s], units, pairs[s]),
        n_rows,
        _ROWS_PER_TASK,
    )
    return units, Totals(*map(sum, zip(*sums)))


@kernel
def peaks_of(derivatives: Array) -> tuple[float, float]:
    """Return the largest gradient and Hessian, which alternate in the array."""
    g = h = 0  # As bits, NaN is the largest of all.
    for i in range(derivatives.size // 2):
        g = max(g, bits_of(abs(derivatives[U(2 * i)])))
        h = max(h, bits_of(abs(derivatives[U(2 * i + 1)])))
    return S(g).view(np.float64), S(h).view(np.float64)


@kernel
def round_pairs(derivatives: Array, active: Array, units: Units, pairs: Array) -> tuple[int, ...]:
    """Fill `pairs`, with zeros for the rows that are not `active`, and return their `Totals`."""
    total_g = total_mass = n_active = squares = 0
    g_scale, h_scale = 1 / units.gradient, 1 / units.hessian
    for i in range(pairs.size):
        counts = active.size == 0 or active[i]
        g = S(derivatives[U(2 * i)] * g_scale) * counts
        mass = to_mass(derivatives[U(2 * i + 1)] * h_scale, units.count_bits) * counts
        pairs[i].g, pairs[i].mass = g, mass
        total_g, total_mass, n_active = total_g + g, total_mass + mass, n_active + counts
        coarse = abs(g) >> units.square_shift
        squares += coarse * coarse
    return total_g, total_mass, n_active, squares


@inline
def bits_of(value: float) -> int:
    """Floats that are not negative order as their bits do, and integer maxima vectorise."""
    return S(np.float64(value).view(np.int64))


@inline
def to_mass(scaled: float, count_bits: int) -> int:
    return (max(S(scaled + 0.5), 1) << count_bits) + (count_bits > 0)


@inline
def to_float(value: int) -> float:
    """Return ``float(value)``, on AVX2 by steps that, unlike the instruction for it, vectorise."""
    if _CONVERTS_VECTORS:
        return np.float64(S(value))
    high = U((U(value) >> U(32)) ^ U(0x4530000080000000)).view(np.float64)
    low = U((U(value) & U(0xFFFFFFFF)) | U(0x4330000000000000)).view(np.float64)
    return (high - (2.0**84 + 2.0**63 + 2.0**52)) + low
