"""A mergeable sketch of weighted quantiles.

A summary is a list of ascending values, and for each its *rank*: the weight at or below it. All
distinct values make an exact summary. Pruning with step s keeps so many that less than s of
weight lies strictly between neighbours, so a rank read from what is kept falls short by less
than s. Merging adds the summaries' ranks, and their shortfalls.
"""

from skensemble._runtime.jit import Array, U, step


@step
def prune(ranks: Array, base: int, gap: float, kept: Array) -> int:
    """List the positions to keep, the last among them, and count them. Ranks start at `base`."""
    count = 0
    for position in range(ranks.size):
        rank = ranks[position]
        if rank > base and (rank - base >= gap or rank == ranks[ranks.size - 1]):
            kept[U(count)], base = position, rank
            count += 1
    return count


@step
def merge(values: Array, ranks: Array, size: int, other_values: Array, other_ranks: Array) -> int:
    """Merge another summary into the first `size` entries, in place. Return the new size.

    A value that both hold is listed twice, both times with its full rank.
    """
    i, j = size - 1, other_values.size - 1
    merged = size + other_values.size
    for out in range(merged - 1, -1, -1):
        if j < 0:
            break
        rank = other_ranks[j] + (ranks[i] if i >= 0 else 0)
        if i >= 0 and values[i] > other_values[j]:
            values[out] = values[i]
            i -= 1
        else:
            values[out] = other_values[j]
            j -= 1
        ranks[out] = rank
    for out in range(merged - 2, -1, -1):
        if values[out] == values[out + 1]:
            ranks[out] = ranks[out + 1]
    return merged
