"""What an origin expects of the weather and of other known columns, and how wrong that may be."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from kilovar.arrays import Flags, Floats, Integers
from kilovar.forecasting.model.conditions import WINDOW_DAYS
from kilovar.forecasting.model.history import slots_in_group
from kilovar.forecasting.model.timeline import Timeline, Track, hold_over_short_gaps, repeat_last_day
from kilovar.forecasting.request import Request, WeatherCheck
from kilovar.io.sources import listed
from kilovar.load.grid import DAY
from kilovar.load.predictors import WEATHER_RANGES, degree_curves

_ENOUGH_HISTORY_DAYS = 60
#: The error of archived forecasts is measured over this many earlier days, if a quarter of them have one.
_CHECKED_DAYS = 42
#: A kind of weather is needed if it explains this share of what the other kinds leave unexplained.
_NEEDED_SHARE = 0.2
#: The range widens from the first of these, in °C past the history's record. From the second, that is said.
_NEAR_DEGREES, _FAR_DEGREES = 1.0, 3.0
#: Of the way further out, the share that counts as a standard error of the weather.
_DOUBTED_SHARE = 0.5
#: A history without heat shows nothing of cooling. So each such degree also adds this share of the load.
_UNLEARNED_PER_DEGREE = 0.025


@dataclass(frozen=True)
class TypicalError:
    """The standard deviation of the part of a weather forecast's error that lasts for hours."""

    at_first: float
    per_day: float
    at_most: float
    #: As a share of the forecast value, and not in its unit.
    relative: bool = False

    def of(self, values: Floats, days_ahead: Floats) -> Floats:
        size = np.minimum(self.at_first + self.per_day * days_ahead, self.at_most)
        return size * values if self.relative else size


TYPICAL_ERRORS = {
    "temperature": TypicalError(0.8, 0.3, 4.0),
    "irradiance": TypicalError(0.18, 0.03, 0.4, relative=True),
    "cloud_cover": TypicalError(15, 2, 30),
    "wind_speed": TypicalError(0.9, 0.2, 2.5),
}


@dataclass(frozen=True)
class Outlook:
    #: Each input that can be learned from, without gaps, from `WINDOW_DAYS` before the cutoff on.
    values: dict[str, Floats] = field(default_factory=dict)
    #: For each, at which of the request's stamps it is known.
    covered: dict[str, Flags] = field(default_factory=dict)
    #: The standard deviation of each value's error, for the inputs whose error the bands allow for.
    errors: dict[str, Floats] = field(default_factory=dict)
    #: From the cutoff on, the doubt over heat or cold that the history lacks, as a share of the load.
    unlearned: Floats | None = None
    notes: list[str] = field(default_factory=list)
    check: WeatherCheck = field(default_factory=WeatherCheck)


@dataclass(frozen=True)
class WeatherDesk:
    timeline: Timeline
    #: Allow for the typical error of weather that comes without a time of issue.
    weather_error: bool
    _issues: dict[tuple[pd.Timestamp, ...], dict[str, Track]] = field(default_factory=dict)

    def outlook(self, request: Request, start: int, cutoff: int, leads: Integers) -> Outlook:
        """Nothing past the horizon is read, so a file that ends with the horizon gives the same forecast."""
        timeline, slots, outlook = self.timeline, self.timeline.slots, Outlook()
        first, end = cutoff - WINDOW_DAYS * slots, cutoff + int(leads.max()) + 1
        origin, stamps = self._origin(request), cutoff - first + leads
        issued, beyond, unlearned = self._issued(request, days_earlier=0), {}, None
        for name in self._learnable(start, cutoff, outlook.notes):
            known = timeline.ahead[name].between(first, end)
            known[origin - first :] = self._expected(request, name, end - origin)
            held = hold_over_short_gaps(np.append(known, np.full(slots_in_group(slots, 1), np.nan)), slots)
            covered = ~np.isnan(held[stamps])
            # Holding the last observation for a few hours is no weather forecast for a longer horizon.
            covered &= covered.all() or not np.isnan(known[stamps]).all()
            outlook.covered[name] = covered
            values = outlook.values[name] = repeat_last_day(held, slots)
            if name in TYPICAL_ERRORS and (self.weather_error or name in issued):
                ahead = self._error(request, name, values[origin - first :])
                outlook.errors[name] = np.concatenate([np.zeros(origin - first), ahead])
            if name in timeline.series.weather and covered.any():
                record = self._record(name, start, cutoff)
                excess = _excess(name, values, record)
                if excess[stamps[covered]].any():
                    # The model's slope out there is as uncertain as if the weather were.
                    outlook.errors[name] = np.hypot(outlook.errors.get(name, 0), _DOUBTED_SHARE * excess)
                    if name == "temperature":
                        felt = np.maximum(excess, np.convolve(excess, np.ones(slots) / slots)[: len(excess)])
                        unlearned = _UNLEARNED_PER_DEGREE * felt[cutoff - first :]
                    furthest = float(values[stamps[covered][excess[stamps[covered]].argmax()]])
                    nearest = float(np.clip(furthest, *record))
                    if abs(furthest - nearest) > _FAR_DEGREES:
                        beyond[name] = furthest, nearest
        outlook.notes.extend(_coverage_notes(outlook.covered, issued))
        lacking = tuple(name for name, known in outlook.covered.items() if not known.all())
        needed = tuple(name for name in lacking if self._is_needed(name, outlook.covered, cutoff))
        without = 1 - float(np.all([outlook.covered[name] for name in needed], axis=0).mean())
        issues = [self._last_issue(request, name) for name, known in outlook.covered.items() if known.any()]
        issued_at = min(filter(None, issues), default=None)
        check = WeatherCheck(lacking, needed, without, issued_at, beyond)
        return replace(outlook, unlearned=unlearned, check=check)

    def _origin(self, request: Request) -> int:
        first = int(self.timeline.positions(request.stamps[:1])[0])
        return first - (request.stamps[0] - request.origin) // self.timeline.series.step

    def _expected(self, request: Request, name: str, steps: int) -> Floats:
        """From the origin on, with NaN where the request has no value."""
        origin = self._origin(request)
        observed = self.timeline.ahead[name].between(origin, origin + steps)
        issued = self._issued(request, days_earlier=0).get(name)
        values = observed if issued is None else issued.between(origin, origin + steps)
        if request.repeats:
            # Today's forecast may be the only one that was kept.
            values = np.where(np.isnan(values), observed, values)
            values[np.isnan(self._expected(request.repeats, name, steps))] = np.nan
        return values

    def _error(self, request: Request, name: str, ahead: Floats) -> Floats:
        typical, days = TYPICAL_ERRORS[name], np.arange(len(ahead)) / self.timeline.slots
        error = typical.of(ahead, days)
        live = request.repeats or request
        if (issued_at := self._last_issue(live, name)) is None:
            return error
        # The usual errors are those of a forecast from the last day.
        overdue = max((live.origin - issued_at) / DAY - 1, 0)
        added = typical.of(ahead, days + overdue) - error
        if not typical.relative:
            measured = self._measured_error(request, name, self._origin(request), len(ahead))
            error = np.where(measured > 0, measured, error)
        return error + added

    def _last_issue(self, request: Request, name: str) -> pd.Timestamp | None:
        forecasts = self.timeline.series.forecasts
        if forecasts is None or name not in forecasts.kinds:
            return None
        return forecasts.last_issue(name, request.weather_until or request.origin)

    def _record(self, name: str, start: int, cutoff: int) -> tuple[float, float]:
        """The lowest and highest values beside the load, less the few hours that may be a sensor's fault."""
        seen = self.timeline.ahead[name].between(start, cutoff)
        beside = seen[~np.isnan(seen + self.timeline.load(cutoff).between(start, cutoff))]
        seen = beside if len(beside) else seen[~np.isnan(seen)]
        skipped = min(self.timeline.slots // 12, len(seen) // 200)
        ends = np.partition(seen, [skipped, -1 - skipped])
        return float(ends[skipped]), float(ends[-1 - skipped])

    def _is_needed(self, name: str, covered: dict[str, Flags], cutoff: int) -> bool:
        """Temperature is. Other weather is if it explains the load's change from week to week."""
        timeline, week = self.timeline, 7 * self.timeline.slots
        if name == "temperature" or name not in timeline.series.weather:
            return name == "temperature"
        others = [other for other, known in covered.items() if known.any() and other != name]
        if not others:
            return "temperature" not in covered
        tracks = [timeline.load(cutoff), *(timeline.ahead[one] for one in (name, *others))]
        table = [track.between(cutoff - 9 * week, cutoff) for track in tracks]
        if "temperature" in others:
            table += degree_curves(table[2 + others.index("temperature")], 4)
        changes = np.array([one[week:] - one[:-week] for one in table]).T
        changes = changes[~np.isnan(changes).any(axis=1)]
        if len(changes) < week:
            return False
        pair, rest = changes[:, :2], changes[:, 2:]
        load, weather = (pair - rest @ np.linalg.lstsq(rest, pair)[0]).T
        return bool((load @ weather) ** 2 > _NEEDED_SHARE * (load @ load) * (weather @ weather))

    def _learnable(self, start: int, cutoff: int, notes: list[str]) -> list[str]:
        timeline = self.timeline
        if timeline.series.weather.columns.empty:
            notes.append("There is no weather, so the forecast rests on the calendar and recent load.")
        needed = min((cutoff - start) / 2, _ENOUGH_HISTORY_DAYS * timeline.slots)
        names = [
            name
            for name, track in timeline.ahead.items()
            if np.count_nonzero(~np.isnan(track.between(start, cutoff))) >= needed
        ]
        if short := [name for name in timeline.ahead if name not in names]:
            notes.append(f"Left out, with too little history beside the load: {listed(short)}.")
        return names

    def _issued(self, request: Request, days_earlier: int) -> dict[str, Track]:
        """The archive's forecasts for this request, or for the same one on an earlier day."""
        series, earlier = self.timeline.series, days_earlier * DAY
        if series.forecasts is None:
            return {}
        key = (
            (request.weather_until or request.origin) - earlier,
            request.origin - earlier,
            request.stamps[-1] - earlier,
        )
        if key not in self._issues:
            stamps = series.stamps(key[1] - series.step, key[2] + series.step)
            positions = self.timeline.positions(stamps)
            forecasts = series.forecasts.as_issued(key[0], stamps)
            self._issues[key] = {name: Track.of(positions, values) for name, values in forecasts.items()}
        return self._issues[key]

    def _measured_error(self, request: Request, name: str, origin: int, steps: int) -> Floats:
        """For each step ahead, the root mean square of the archive's errors on that day ahead. Or zero."""
        slots, observed = self.timeline.slots, self.timeline.ahead[name]
        days = np.arange(steps) // slots
        squares, counts = np.zeros(steps), np.zeros(steps)
        for earlier in range(1, _CHECKED_DAYS + 1):
            first = origin - earlier * slots
            end = min(first + steps, origin)
            errors = self._issued(request, earlier)[name].between(first, end) - observed.between(first, end)
            squares[: len(errors)] += np.nan_to_num(errors) ** 2
            # Where nothing was observed, the forecast itself stands in, and shows no error.
            counts[: len(errors)] += np.abs(errors) > 0
        enough = np.bincount(days, counts) > np.bincount(days, counts > 0) * _CHECKED_DAYS / 4
        return np.sqrt(enough * np.bincount(days, squares) / np.maximum(np.bincount(days, counts), 1))[days]


def _excess(name: str, values: Floats, record: tuple[float, float]) -> Floats:
    """How far each value lies past what is still near the record."""
    low, high = record
    near = _NEAR_DEGREES if name == "temperature" else max(WEATHER_RANGES[name], high - low) / 2
    return np.maximum(np.maximum(low - values, values - high) - near, 0)


def _coverage_notes(covered: dict[str, Flags], issued: dict[str, Track]) -> list[str]:
    notes = []
    if absent := [name for name, known in covered.items() if not known.any()]:
        lack = "a forecast issued by the origin" if issued.keys() >= {*absent} else "values over its horizon"
        notes.append(f"The forecast does without {listed(absent)}, for want of {lack}.")
    if partial := [name for name, known in covered.items() if known.any() and not known.all()]:
        notes.append(
            f"Only part of the horizon has {listed(partial)}. The rest is forecast without, with wider bands."
        )
    return notes
