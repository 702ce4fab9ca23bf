"""Sums without rounding, which are the same however the values are ordered or divided."""

from fractions import Fraction

import numpy as np

from skensemble._runtime.jit import Array

_BLOCK = 2**16
_HALF_BITS = 27


def exact_sum(values: Array) -> Fraction:
    """Add finite floats. Halves of the mantissas that share an exponent sum exactly as floats."""
    total = Fraction(0)
    for first in range(0, values.size, _BLOCK):
        mantissas, exponents = np.frexp(values[first : first + _BLOCK])
        low, high = np.modf(mantissas * 2.0**_HALF_BITS)
        least = int(exponents.min())
        for half in (low, high):
            sums = np.bincount(exponents - least, half)
            for shift in np.flatnonzero(sums).tolist():
                total += Fraction(sums[shift]) * Fraction(2) ** (least + shift - _HALF_BITS)
    return total


def exact_totals(labels: Array, weight: Array | None, n_labels: int) -> Array:
    """Return each label's weight, in an array of Python's exact numbers."""
    counts = np.bincount(labels, minlength=n_labels)
    if weight is None:
        return counts.astype(object)
    parts = np.split(weight[np.argsort(labels, kind="stable")], np.cumsum(counts)[:-1])
    return np.array([*map(exact_sum, parts)], object)


def target_sums(y: Array, weight: Array | None, n_classes: int) -> Array:
    """Return each class's weight; or Σ w and Σ w y. They are exact, so those of parts add up."""
    if n_classes:
        return exact_totals(y, weight, n_classes)
    if weight is None:
        return np.array([len(y), exact_sum(y)], object)
    # With what the product rounds away, a constant target is its own mean.
    product = y * weight
    (a, b), (c, d) = _halves(y), _halves(weight)
    error = ((a * c - product) + a * d + b * c) + b * d
    return np.array([exact_sum(weight), exact_sum(product) + exact_sum(error)], object)


def _halves(values: Array) -> tuple[Array, Array]:
    """Split floats into two of 26 bits, whose products are exact (Dekker, 1971)."""
    mantissas, exponents = np.frexp(values)
    high = np.ldexp(np.rint(mantissas * 2**26), exponents - 26)
    return high, values - high
