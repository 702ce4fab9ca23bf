"""Whether a target follows the year, or the month.

Over a few years, trees would use the month to follow a mere trend, and so forecast it to fall back
each January. Changes from one month or week to the next tell the two apart: only those of a season
are like the changes of a year before.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from skensemble._data.target_encoding import sums_by
from skensemble._runtime.jit import Array

_CHANCE = 2.6  # In standard errors.


@dataclass(frozen=True)
class DailySums:
    """The weight, and the weighted targets, of each day. Those of a table's parts add up."""

    days: Array
    sums: Array

    @classmethod
    def of(cls, seconds: Array, targets: Array, weight: Array) -> Self:
        known, terms = ~np.isnan(seconds), np.column_stack([weight, targets * weight[:, None]])
        return cls(*_summed((seconds[known] // 86_400).astype(np.int64), terms[known]))

    def __add__(self, other: Self) -> Self:
        return type(self)(
            *_summed(np.append(self.days, other.days), np.vstack([self.sums, other.sums]))
        )

    def follow_the_year(self) -> bool:
        """Without a target to tell by, any column may."""
        dates = self.days.astype("M8[D]")
        years = dates.astype("M8[Y]")
        weeks = 52 * years.astype(np.int64) + np.minimum((dates - years).astype(np.int64) // 7, 51)
        months = dates.astype("M8[M]").astype(np.int64)
        says_nothing = not self.sums[:, 1:].any()
        return says_nothing or self._repeat(months, 12) or self._repeat(weeks, 52)

    def follow_the_month(self) -> bool:
        dates = self.days.astype("M8[D]")
        months = dates.astype("M8[M]")
        days, months = (dates - months).astype(np.int64), months.astype(np.int64)
        return self._repeat(4 * months + days // 8, 4) or self._repeat(31 * months + days, 31)

    @cached_property
    def _without_weekdays(self) -> Array:
        """Return the sums less the weekdays' own effects, which would drown those of the day."""
        weekdays, by_weekday = _summed(self.days % 7, self.sums)
        usual = (by_weekday[:, 1:] / by_weekday[:, :1])[weekdays.searchsorted(self.days % 7)]
        is_daily = np.median(np.diff(self.days)) < 4
        rest = self.sums[:, 1:] - is_daily * usual * self.sums[:, :1]
        return np.column_stack([self.sums[:, 0], rest])

    def _repeat(self, cells: Array, period: int) -> bool:
        cells, sums = _summed(cells, self._without_weekdays)
        cells, changes = cells[1:], np.diff(sums[:, 1:] / sums[:, :1], axis=0)
        _, later, earlier = np.intersect1d(cells, cells + period, return_indices=True)
        if not later.size:
            return False
        changes = (changes - np.median(changes, axis=0)) / (abs(changes).max() or 1.0)
        now, before = changes[later], changes[earlier]
        spread = np.sqrt(np.square(now).sum() * np.square(before).sum() / len(now))
        return bool((now * before).sum() > _CHANCE * spread)


def _summed(keys: Array, terms: Array) -> tuple[Array, Array]:
    distinct, index = np.unique(keys, return_inverse=True)
    return distinct, sums_by(index, terms, distinct.size)
