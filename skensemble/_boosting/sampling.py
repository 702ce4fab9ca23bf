"""The rows that a round's trees are grown on."""

import numpy as np

from skensemble._estimator.rules import count_of
from skensemble._runtime.jit import Array, U, inline, kernel
from skensemble._runtime.seeds import choose, mix
from skensemble._runtime.threads import ThreadPool

#: Where rows are drawn one by one, a round that expected fewer could draw none.
FEWEST_DRAWN = 50
_HESSIAN_WEIGHT = 0.1  # λ, over the squared ratio of a mean gradient to a mean Hessian.
_PILOT_DRAWS = 512  # μ is found on a part of the rows, of which about so many are drawn.
_CELLS_PER_TASK = 2**17


def draw_rows(n_rows: int, share: float, key: int) -> Array | None:
    """Flag that share of the rows, or return None for all."""
    if share == 1:
        return None
    choose(key, count_of(float(share), n_rows, "subsample"), drawn := np.empty(n_rows, bool))
    return drawn


def draw_by_gradient(
    derivatives: Array, share: float, key: int, drawn: Array, pool: ThreadPool
) -> None:
    """Flag about that share of the rows for each output, by minimal-variance sampling.

    A row of size r = √(g² + λh²) is drawn with probability p = min(1, r / μ), and its derivatives
    are divided by p, so that sums keep their expected values (Ibragimov and Gusev, 2019).
    """
    n_outputs, n_rows = drawn.shape
    share = max(float(share), FEWEST_DRAWN / n_rows)
    rules, flat = np.empty((n_outputs, 2)), derivatives.reshape(n_outputs, -1)
    n_pilot_rows = min(n_rows, int(_PILOT_DRAWS / max(share, 0.05)) + 1)
    _choose_rules(derivatives, share, np.empty(n_pilot_rows), rules)
    pool.blocks(
        lambda rows: _draw(flat, rules, key, rows.start, rows.stop, drawn),
        n_rows,
        _CELLS_PER_TASK // n_outputs,
    )


def draw_for_all(
    sizes: Array, derivatives: Array, share: float, key: int, drawn: Array, pool: ThreadPool
) -> None:
    """The same for a tree that all outputs share. A row's gradient is the length of theirs."""
    scaled = derivatives[..., 0] / sizes[:, None]
    joint = np.column_stack(
        [np.sqrt((scaled * scaled).sum(axis=0)), derivatives[..., 1].sum(axis=0)]
    )
    before = joint.sum(axis=1)
    draw_by_gradient(joint[None], share, key, drawn, pool)
    derivatives *= (joint.sum(axis=1) / np.where(before, before, 1))[:, None]


@inline
def _size(g: float, h: float, g_scale: float, h_scale: float) -> float:
    g, h = g * g_scale, h * h_scale
    return np.sqrt(g * g + h * h)


@kernel
def _choose_rules(derivatives: Array, share: float, sizes: Array, rules: Array) -> None:
    """Write each output's 1 / μ and √λ / μ, as found on evenly spaced rows. Zeros draw all."""
    for output in range(len(rules)):
        pilot = derivatives[output, :: derivatives.shape[1] // sizes.size]
        g_total = h_total = 0.0
        for k in range(sizes.size):
            g_total, h_total = g_total + abs(pilot[k, 0]), h_total + pilot[k, 1]
        rules[output, 0] = rules[output, 1] = 0
        if share < 1 and g_total > 1e-300 and h_total > 1e-300:
            g_scale, h_scale = 1 / g_total, np.sqrt(_HESSIAN_WEIGHT) / h_total  # Free of y's unit.
            for k in range(sizes.size):
                sizes[k] = _size(pilot[k, 0], pilot[k, 1], g_scale, h_scale)
            threshold = _threshold(sizes, share * sizes.size)
            if threshold > 0:
                rules[output, 0], rules[output, 1] = g_scale / threshold, h_scale / threshold


@inline
def _threshold(sizes: Array, n_wanted: float) -> float:
    """Solve Σ min(1, size / μ) = `n_wanted`. Each step makes more rows certain, and lowers μ."""
    threshold, is_falling = np.inf, True
    while is_falling:
        n_certain, rest = 0, 0.0
        for size in sizes:
            n_certain, rest = n_certain + (size > threshold), rest + size * (size <= threshold)
        lower = rest / max(n_wanted - n_certain, 1.0)
        threshold, is_falling = min(lower, threshold), lower < 0.97 * threshold
    return threshold


@kernel
def _draw(derivatives: Array, rules: Array, key: int, start: int, stop: int, drawn: Array) -> None:
    """An output's gradients and Hessians alternate in one row, so that the loop vectorises."""
    for output in range(len(rules)):
        own, flags = derivatives[output, 2 * start :], drawn[output, start:stop]
        g_scale, h_scale, own_key = rules[output, 0], rules[output, 1], mix(key, output)
        for row in range(flags.size):
            g, h = own[U(2 * row)], own[U(2 * row + 1)]
            p = min(_size(g, h, g_scale, h_scale), 1.0) if g_scale else 1.0
            is_drawn = not np.int32(mix(own_key, start + row) >> U(33)) >= p * 2.0**31  # NaN is.
            factor = is_drawn / max(p, 2.0**-31)
            own[U(2 * row)], own[U(2 * row + 1)], flags[row] = g * factor, h * factor, is_drawn
