"""The parts of a date that come round again, as derived columns. They are taken in UTC."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from skensemble._data.bins import Bins
from skensemble._data.bottom_k import BottomKSketch
from skensemble._data.encoder import DataEncoder, Source, read_signs
from skensemble._runtime.jit import Array

_DAY = 86_400.0
_PERIODS = {"hour": 1, "weekday": 7, "day": 30, "month": 365, "day of year": 365}  # In days.
_LATEST = 32  # One in so many of a date's bins are merged at its end.
_LEAST_TURNS = 1.5  # A part that has not come round again says no more than the date does.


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
    """Keep the parts that vary and repeat in the dates `seen`. A constrained date gets none."""
    signs, calendars = read_signs(monotonic_cst, encoder.names, encoder.n_columns), []
    for position, dates in sorted(seen.items()):
        n_days, found = (dates.highest - dates.lowest) / _DAY, parts_of(dates.values)
        repeating = (part for part, period in _PERIODS.items() if n_days >= _LEAST_TURNS * period)
        parts = tuple(part for part in repeating if np.ptp(found[part]))
        if parts and not signs[position]:
            calendars.append(Calendar(position, encoder.columns[position].origin, parts))
    return calendars


def with_latest_merged(bins: Bins, encoder: DataEncoder) -> Bins:
    """Give the latest dates one bin, as all later ones will be predicted like that bin.

    A few last days would stand for their own season or holiday. The calendar parts still tell the
    merged dates apart, as those span no more than the longest period.
    """
    calendars = encoder.derived_of(Calendar)
    edges = [column[1:] for column in np.split(bins.edges, bins.starts[1:-1])] if calendars else []
    for own in calendars:
        if (cuts := edges[own.position][:-1]).size:
            longest = _DAY * max(map(_PERIODS.__getitem__, own.parts))
            n_kept = max(
                cuts.size - cuts.size // _LATEST, cuts.searchsorted(cuts[-1] - longest) + 1
            )
            edges[own.position] = np.append(cuts[:n_kept], np.inf)
    return Bins.of(edges, bins.categorical) if calendars else bins
