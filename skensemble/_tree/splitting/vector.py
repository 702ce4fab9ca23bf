"""The scores of a tree with vector leaves: each pair of a wide cell adds its G² / (H + λ)."""

from skensemble._runtime.intrinsics import trailing_zeros
from skensemble._runtime.jit import Array, Record, U, inline, on_demand
from skensemble._runtime.vectors import sum_lanes
from skensemble._tree.histogram.cells import pairs_in, sums_of


@inline
def unsplit_score(node: Record, count_bits: int, l2: float) -> float:
    g, h = pairs_in(sums_of(node), count_bits)
    return sum_lanes(g * g / (h + l2))


@inline
def summed_score(left: Array, node: Record, count_bits: int, l2: float) -> float:
    """Score both children, given the sums of the left one."""
    (gl, hl), (gr, hr) = pairs_in(left, count_bits), pairs_in(sums_of(node) - left, count_bits)
    hl, hr = hl + l2, hr + l2
    return sum_lanes((gl * gl * hr + gr * gr * hl) / (hl * hr))


@on_demand
def score_each(
    sums: Array, out: Array, node: Record, count_bits: int, l2: float, scores: Array
) -> None:
    """Score the thresholds of a cumulative histogram, less the sums `out`.

    That after an empty bin gets 0, as the one before it splits the same.
    """
    for first in range(0, sums.size, 64):
        occupied, before = U(0), sums[first - 1].mass if first else -1
        for k in range(min(64, sums.size - first)):
            occupied |= U(sums[U(first + k)].mass != before) << U(k)
            scores[U(first + k)], before = 0, sums[U(first + k)].mass
        while occupied:
            b = U(first + trailing_zeros(occupied))
            scores[b] = summed_score(sums_of(sums[b]) - out, node, count_bits, l2)
            occupied &= occupied - U(1)
