"""Splits origins into eras, within which the past looks the same from each.

Rescaling the load, or choosing other weather stations, rewrites all of the past. An origin must not see that
done before it could have been.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import pandas as pd

from kilovar.io.sources import listed
from kilovar.load.audit.repair import Audit, audit
from kilovar.load.calendar import Calendar
from kilovar.load.grid import DAY
from kilovar.load.weather.stations import choose_stations, with_stations

#: Stations are chosen after this many days of readings, and again after each year.
_FIRST_CHOICE_DAYS, _YEAR_DAYS = 91, 364


@dataclass(frozen=True)
class Era:
    audit: Audit
    #: Which of the moments lie in it.
    numbers: list[int]
    notes: tuple[str, ...]


def eras(whole: Audit, calendar: Calendar, moments: Sequence[pd.Timestamp]) -> Iterator[Era]:
    """Each moment is the time up to which an origin sees the readings. The audit must reach them all."""
    series, slots = whole.series, DAY // whole.series.step

    @cache
    def stations_after(days: int) -> tuple[str, ...]:
        if not days or series.stations.columns.empty:
            return ()
        load = audit(series, calendar, whole.edges[days * slots]).repaired
        return tuple(sorted(choose_stations(load, series.stations)))

    members: dict[tuple[int, tuple[str, ...]], list[int]] = defaultdict(list)
    for number, moment in enumerate(moments):
        seen = series.readings_by(moment)
        days = seen // slots
        chosen_after = days // _YEAR_DAYS * _YEAR_DAYS or _FIRST_CHOICE_DAYS * (days >= _FIRST_CHOICE_DAYS)
        members[sum(one.known <= seen for one in whole.rescales), stations_after(chosen_after)].append(number)

    for (rescales, stations), numbers in members.items():
        known = whole
        if rescales < len(whole.rescales):
            known = audit(series, calendar, max(moments[number] for number in numbers))
        if stations:
            yield Era(
                replace(known, series=with_stations(series, stations)), numbers, (station_note(stations),)
            )
        else:
            yield Era(known, numbers, ())


def station_note(stations: Sequence[str]) -> str:
    return f"Temperature is the mean of the stations that fit the load best: {listed(stations, 25)}."
