import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skensemble._data import sketch
from skensemble._runtime.jit import kernel

prune, merge = kernel(sketch.prune), kernel(sketch.merge)
points = st.lists(st.tuples(st.integers(-50, 50), st.integers(1, 1000)), min_size=1, max_size=80)


def exact(part):
    values, inverse = np.unique([float(value) for value, _ in part], return_inverse=True)
    return values, np.cumsum(np.bincount(inverse, [weight for _, weight in part])).astype(np.int64)


def pruned(values, ranks, eps):
    kept = np.empty(values.size, np.int64)
    kept = kept[: prune(ranks, 0, eps * ranks[-1], kept)]
    return values[kept], ranks[kept]


def merged(summaries):
    room = sum(values.size for values, _ in summaries)
    values, ranks, size = np.empty(room), np.empty(room, np.int64), 0
    for summary in summaries:
        size = merge(values, ranks, size, *summary)
    return values, ranks


def widest_gap(candidates, everything):
    """Return the largest share of the weight that lies strictly between two neighbours."""
    edges = [-np.inf, *candidates, np.inf]
    gaps = [
        sum(w for v, w in everything if low < v < high) for low, high in itertools.pairwise(edges)
    ]
    return max(gaps) / sum(weight for _, weight in everything)


@given(points, st.floats(0.01, 0.5))
def test_a_pruned_summary_keeps_its_bound_with_few_values(part, eps):
    values, _ = pruned(*exact(part), eps)
    assert widest_gap(values, part) < eps
    assert values.size <= 1 / eps + 1


@given(st.lists(points, min_size=2, max_size=5), st.floats(0.01, 0.3), st.floats(0.01, 0.3))
def test_the_errors_of_merged_summaries_add_up(parts, first_eps, second_eps):
    values, _ = pruned(*merged([pruned(*exact(part), first_eps) for part in parts]), second_eps)
    assert widest_gap(values, [p for part in parts for p in part]) < first_eps + second_eps


@given(st.lists(points, min_size=2, max_size=5))
def test_merging_exact_summaries_is_exact(parts):
    whole = exact([point for part in parts for point in part])
    assert dict(zip(*merged([exact(part) for part in parts]))) == dict(zip(*whole))
