"""The parts of a date that come round again, as derived columns. They are taken in UTC."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from skensemble._data.bins import Bins
from skensemble._data.bottom_k import BottomKSketch
from skensemble._data.dataset import Dataset
from skensemble._data.encoder import DataEncoder, Source, read_signs
from skensemble._data.seasons import DailySums
from skensemble._runtime.jit import Array

_DAY = 86_400.0
#: The days that the dates must span. A part that has not come round would stand in for a trend.
_LEAST_SPANS = {"hour": 1.5, "weekday": 10, "day": 120, "month": 540, "day of year": 540}
_WEEKLY, _YEARLY = ("hour", "weekday"), ("month", "day of year")
_LATEST = 32  # One in so many of a date's bins are merged at its end.


def parts_of(seconds: Any, floor: Callable[[Any], Any] = np.floor) -> dict[str, Any]:
    """Monday is 0. Days are numbered as in a leap year, so that a holiday keeps its number.

    It is plain arithmetic, which an export can follow. Its years start in March, so that they end
    with the leap day, and repeat after 400 years, or 146,097 days.
    """
    days = floor(seconds / _DAY)
    since = days + 719_468  # From 1 March of the year 0.
    since = since - floor(since / 146_097) * 146_097
    leap_days = floor(since / 1460) - floor(since / 36_524) + floor(since / 146_096)
    years = floor((since - leap_days) / 365)
    since_march = since - (years * 365 + floor(years / 4) - floor(years / 100))
    months = floor((since_march * 5 + 2) / 153)
    is_next_year = floor(months / 10)
    return {
        "hour": (seconds - days * _DAY) / 3600,
        "weekday": days + 3 - floor((days + 3) / 7) * 7,
        "day": since_march - floor((months * 153 + 2) / 5) + 1,
        "month": months + 3 - is_next_year * 12,
        "day of year": since_march + 61 - is_next_year * 366,
    }


@dataclass(frozen=True)
class Calendar:
    position: int
    origin: float  # What the column's values are counted from.
    parts: tuple[str, ...]
    reads: ClassVar[str] = "dates"

    @property
    def is_yearly(self) -> bool:
        return any(part in _YEARLY for part in self.parts)

    @property
    def is_slow(self) -> bool:
        return self.is_yearly or "day" in self.parts

    @property
    def origins(self) -> list[tuple[int, ...]]:
        return [(self.position,)] * len(self.parts)

    def names(self, labels: list[str]) -> list[str]:
        return [f"{labels[self.position]}: {part}" for part in self.parts]

    def encode(self, source: Source) -> Array:
        found = parts_of(source.values[:, self.position] + self.origin)
        return np.column_stack([found[part] for part in self.parts])


def calendars_of(
    encoder: DataEncoder, seen: Mapping[int, BottomKSketch], monotonic_cst: Any
) -> list[Calendar]:
    """Keep the parts that vary and come round in the dates `seen`. A constrained date gets none."""
    signs, calendars = read_signs(monotonic_cst, encoder.names, encoder.n_columns), []
    for position, dates in sorted(seen.items()):
        if signs[position] or not dates.values.size:
            continue
        # The ends may be sentinels, such as 1970 for a date that is not known.
        n_days = np.ptp(np.quantile(dates.values, [0.1, 0.9], method="nearest")) / 0.8 / _DAY
        found = parts_of(dates.values)
        parts = tuple(
            p for p, least in _LEAST_SPANS.items() if n_days >= least and np.ptp(found[p])
        )
        calendars += [Calendar(position, encoder.columns[position].origin, parts)] * bool(parts)
    return calendars


def within_a_week(calendars: list[Calendar]) -> list[Calendar]:
    """Keep only the hour and the weekday."""
    kept = [replace(own, parts=tuple(p for p in own.parts if p in _WEEKLY)) for own in calendars]
    return [own for own in kept if own.parts]


def daily_sums(calendars: list[Calendar], rows: Dataset, targets: Array, weight: Array) -> Array:
    """Return the `DailySums` of each date, in an array that adds up."""
    dates = (rows.matrix.unwrap()[rows.rows, own.position] + own.origin for own in calendars)
    return np.array([DailySums.of(own, targets, weight) for own in dates], object)


def without_idle_parts(calendars: list[Calendar], sums: Array) -> list[Calendar]:
    """Drop the slow parts that the targets do not follow. A holiday needs both month and day."""
    kept = []
    for own, days in zip(calendars, sums):
        if own.is_slow and not days.follow_the_year():
            idle = _YEARLY if days.follow_the_month() else (*_YEARLY, "day")
            own = replace(own, parts=tuple(part for part in own.parts if part not in idle))
        kept += [own] * bool(own.parts)
    return kept


def with_latest_merged(bins: Bins, encoder: DataEncoder) -> Bins:
    """Give the latest dates of a seasonal target one bin, as all later ones will fall into it.

    A few last days would stand for their own holiday. Their parts still tell the dates apart.
    """
    seasonal = [own.position for own in encoder.derived_of(Calendar) if own.is_yearly]
    edges = [column[1:] for column in np.split(bins.edges, bins.starts[1:-1])] if seasonal else []
    for position in seasonal:
        own = edges[position]
        edges[position] = np.append(own[: -1 - own.size // _LATEST], own[-1:])
    return Bins.of(edges, bins.categorical) if seasonal else bins
