"""Gradients and weights as integers, whose sums are exact and so the same in any order.

A row is a pair of integers: its gradient, and its *mass*. The mass is its Hessian or its
weight, and at least 1. Where rows must be counted too, the mass's low bits do the counting.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from skensemble._runtime.compiler import has_feature
from skensemble._runtime.jit import Array, Record, S, U, inline, on_demand, step
from skensemble._runtime.threads import barrier
from skensemble._runtime.vectors import count_lanes, filled, lane, with_lane
from skensemble._tree.histogram.cells import CELL, is_wide, set_sums, sums_of, zeroed_cells

MAX_COUNTED_ROWS = 2**27
#: In place of a flag for each row, this says that all are active.
EVERYONE = np.empty(0, bool)

_CONVERTS_VECTORS = has_feature("avx512dq")
_SUM_BITS, _PAIR_BYTES = 62, CELL.itemsize
_NOT_FINITE = (
    "The loss gave a gradient or Hessian that is not finite. Lower learning_rate, or check the "
    "loss and the size of y."
)


class Counting(NamedTuple):
    """How a sum of masses tells whether it holds enough rows."""

    bits: int
    mask: int
    least: int

    @classmethod
    def of(cls, min_rows: int, n_rows: int, always: bool = False) -> "Counting":
        if min_rows == 1 and not always:  # Any mass means a row, so the mass stands for the count.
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


class Rounding(NamedTuple):
    """The rows' pairs, and what each thread found in its part of them."""

    pairs: Array
    peaks: Array
    totals: Array
    wide_totals: Array  # A cell for each thread.
    signals: Array

    @classmethod
    def of(cls, n_rows: int, n_threads: int, signals: Array, cell: Any) -> "Rounding":
        found = np.empty((n_threads, 2)), np.empty((n_threads, 4), np.int64)
        return cls(zeroed_cells(n_rows, cell=cell), *found, np.zeros(n_threads, cell), signals)


@inline
def unit_for(largest: float, n_rows: int, spare_bits: int) -> float:
    """Return the finest power of two at which `n_rows` values sum without overflow."""
    exponent = math.frexp(largest)[1] + math.frexp(float(n_rows))[1] + spare_bits - _SUM_BITS
    return math.ldexp(1.0, max(exponent, -1000))


@inline
def units_for(g: float, h: float, n_rows: int, counting: Counting) -> Units:
    """Choose the units from the `peaks_of` all rows."""
    if not math.isfinite(g + h):
        raise ValueError(_NOT_FINITE)
    shift = (_SUM_BITS - math.frexp(float(n_rows))[1] + 1) // 2
    return Units(unit_for(g, n_rows, 0), unit_for(h, n_rows, counting.bits), counting.bits, shift)


@on_demand
def quantize(
    me: int, derivatives: Array, active: Array, counting: Counting, rounding: Rounding
) -> bool:
    """Fill this thread's part of the pairs, which may be the memory of the derivatives.

    Wide ones must be. All threads call it together. It returns False if the pool was aborted.
    """
    pairs, peaks, totals, wide_totals, signals = rounding
    start, stop = pairs.size * me // len(peaks), pairs.size * (me + 1) // len(peaks)
    own, width = pairs[start:stop], pairs.itemsize // 8
    peaks[me, 0], peaks[me, 1] = peaks_of(derivatives[width * start : width * stop])
    if derivatives.ctypes.data != pairs.ctypes.data:
        for row in range(own.size):
            own[row].g = bits_of(derivatives[U(2 * (start + row))])
            own[row].mass = bits_of(derivatives[U(2 * (start + row) + 1)])
    if not barrier(signals, len(peaks)):
        return False
    units = units_of(rounding, counting)
    if is_wide(pairs[0]):
        sums = _round_wide(own, active[start:stop], units, wide_totals[me])
    else:
        sums = round_pairs(own, active[start:stop], units)
    totals[me, 0], totals[me, 1], totals[me, 2], totals[me, 3] = sums
    return barrier(signals, len(peaks))


@step
def units_of(rounding: Rounding, counting: Counting) -> Units:
    g = h = 0
    for thread in range(len(rounding.peaks)):
        g, h = (
            max(g, bits_of(rounding.peaks[thread, 0])),
            max(h, bits_of(rounding.peaks[thread, 1])),
        )
    n_pairs = rounding.pairs.nbytes // _PAIR_BYTES
    return units_for(S(g).view(np.float64), S(h).view(np.float64), n_pairs, counting)


@inline
def totals_of(rounding: Rounding) -> Totals:
    g = mass = n_rows = squares = 0
    for thread in range(len(rounding.totals)):
        own = rounding.totals[thread]
        g, mass, n_rows, squares = g + own[0], mass + own[1], n_rows + own[2], squares + own[3]
    return Totals(g, mass, n_rows, squares)


@step
def peaks_of(derivatives: Array) -> tuple[float, float]:
    """Return the largest gradient and Hessian, which alternate in the array."""
    g = h = 0  # As bits, NaN is the largest of all.
    for i in range(derivatives.size // 2):
        g = max(g, bits_of(abs(derivatives[U(2 * i)])))
        h = max(h, bits_of(abs(derivatives[U(2 * i + 1)])))
    return S(g).view(np.float64), S(h).view(np.float64)


@step
def round_pairs(pairs: Array, active: Array, units: Units) -> tuple[int, int, int, int]:
    """Round the floats whose bits `pairs` holds, to 0 if not `active`. Return their `Totals`."""
    total_g = total_mass = n_active = squares = 0
    g_scale, h_scale = 1 / units.gradient, 1 / units.hessian
    for i in range(pairs.size):
        counts = active.size == 0 or active[i]
        g = S(S(pairs[i].g).view(np.float64) * g_scale) * counts
        mass = to_mass(S(pairs[i].mass).view(np.float64) * h_scale, units.count_bits) * counts
        pairs[i].g, pairs[i].mass = g, mass
        total_g, total_mass, n_active = total_g + g, total_mass + mass, n_active + counts
        coarse = abs(g) >> units.square_shift
        squares += coarse * coarse
    return total_g, total_mass, n_active, squares


@on_demand
def _round_wide(
    cells: Array, active: Array, units: Units, total: Record
) -> tuple[int, int, int, int]:
    """As `round_pairs`, and leave the sum of all cells in `total`."""
    summed = nothing = filled(sums_of(total), 0)
    for i in range(active.size):
        if not active[i]:
            set_sums(cells[i], nothing)
    uncounted = Units(units.gradient, units.hessian, 0, units.square_shift)
    n_active, squares = 0, round_pairs(cells.view(CELL), active[:0], uncounted)[3]
    for i in range(cells.size):
        counts, sums = active.size == 0 or active[i], sums_of(cells[i])
        g, mass = lane(sums, 0), lane(sums, 1)
        for k in range(2, count_lanes(sums), 2):
            g, mass = g + lane(sums, k), mass + lane(sums, k + 1)
        mass = (mass << units.count_bits) + (units.count_bits > 0)
        sums = with_lane(with_lane(sums, 0, g), 1, mass) if counts else nothing
        set_sums(cells[i], sums)
        summed, n_active = summed + sums, n_active + counts
    set_sums(total, summed)
    return total.g, total.mass, n_active, squares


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
