"""A forecast in a few sentences and one table."""

import pandas as pd

from kilovar.fleet.attention import NOTABLE_CHANCE
from kilovar.forecasting.forecast import Forecast, SeriesForecast
from kilovar.io.table import listed
from kilovar.load.grid import DAY
from kilovar.load.series import WEATHER_UNITS
from kilovar.load.wording import duration_text
from kilovar.reports import wording
from kilovar.reports.attention import attention_facts
from kilovar.reports.page import Summary, Table, failure_warnings, merged_notes

#: Readings older than this are worth a warning.
OLD_DATA = pd.Timedelta(days=2)


def summarise(result: Forecast) -> Summary:
    worst = worst_peaks(result)
    several = len(result.briefs) > 1
    return Summary(
        headline=" ".join([_headline(result, worst.iloc[0]), *_weather_caveats(result)]),
        facts=[
            *attention_facts(result.overview),
            _coverage(result),
            *_partial_day(worst.iloc[0]),
            _data_age(result),
        ],
        warnings=[
            *failure_warnings(result.failures),
            *_age_warnings(result),
            *merged_notes(
                (), {name: (*_weather_warnings(one), *one.warnings) for name, one in result.briefs.items()}
            ),
        ],
        table=peak_table(result, worst if several else result.peaks, named=several),
        notes=merged_notes(result.notes, {name: one.notes for name, one in result.briefs.items()}),
    )


def worst_peaks(result: Forecast) -> pd.DataFrame:
    """Each series' day of most concern, the worst first: by chance over the rating, then by size."""
    chances = result.peaks.get("p_over_rating", pd.Series(0.0, index=result.peaks.index))
    ranked = result.peaks.assign(risk=chances.where(chances >= wording.LEAST_CHANCE, 0))
    return ranked.sort_values(["risk", "q50"], ascending=False, kind="stable").drop_duplicates("series")


def rating_chance(peak: pd.Series) -> float | None:
    chance = peak.get("p_over_rating")
    return None if chance is None or pd.isna(chance) else float(chance)


def is_notable(peak: pd.Series) -> bool:
    return (rating_chance(peak) or 0) >= NOTABLE_CHANCE


def rating_text(one: SeriesForecast, peak: pd.Series) -> str:
    """The rating in force on the peak's day."""
    if one.rating is None:
        return wording.MISSING
    that_day = pd.DatetimeIndex(one.rating.index).tz_localize(None).normalize() == pd.Timestamp(peak["date"])
    return wording.amount(one.rating[that_day].min(), one.unit)


def peak_phrase(one: SeriesForecast, peak: pd.Series) -> str:
    when = f"on {wording.day(peak['date'])}"
    if one.step < DAY:
        when += f", around {wording.clock(peak['likely_time'])}"
    band = wording.band(peak["q10"], peak["q90"], one.unit, peak["q50"])
    return f"{wording.amount(peak['q50'], one.unit)} {when} (80% range {band})"


def peak_table(result: Forecast, peaks: pd.DataFrame, *, named: bool) -> Table:
    rated = "p_over_rating" in peaks
    rows, flagged = [], set()
    for position, (_, peak) in enumerate(peaks.iterrows()):
        one = result.briefs[peak["series"]]
        chance = rating_chance(peak)
        rows.append(
            [
                *([peak["series"]] if named else []),
                wording.day(peak["date"]) + (" (part)" if peak["partial"] else ""),
                wording.amount(peak["q50"], one.unit),
                wording.band(peak["q10"], peak["q90"], None, peak["q50"]),
                wording.clock(peak["likely_time"]) if one.step < DAY else wording.MISSING,
                *([wording.MISSING if chance is None else wording.chance(chance)] if rated else []),
            ]
        )
        if is_notable(peak):
            flagged.add(position)
    labels = ["Series", "Day"] if named else ["Day"]
    header = [*labels, "Peak", "80% range", "Likely time", *(["Over rating"] if rated else [])]
    return Table(header, rows, len(labels), frozenset(flagged))


def _headline(result: Forecast, peak: pd.Series) -> str:
    one = result.briefs[peak["series"]]
    chance = rating_chance(peak)
    subject = "Load"
    if len(result.briefs) > 1:
        rank = "most at risk" if peak["risk"] else "highest"
        subject = f"{peak['series']}, the {rank} of {len(result.briefs):,} series,"
    elif result.failures:
        subject = peak["series"]
    sentence = f"{subject} is expected to peak at {peak_phrase(one, peak)}"
    if chance is None:
        return sentence + "."
    days = result.peaks.loc[result.peaks["series"] == peak["series"], "q50"]
    that_day = " that day" if len(days) > 1 else ""
    sentence += (
        f"; the chance of passing the {rating_text(one, peak)} rating{that_day} is {wording.chance(chance)}."
    )
    if peak["q50"] < days.max():
        sentence += (
            f" That is the day most at risk; the highest peak is {wording.amount(days.max(), one.unit)}."
        )
    return sentence


def _weather_caveats(result: Forecast) -> list[str]:
    """For the headline."""

    def whose(names: list[str]) -> str:
        if len(names) == len(result.briefs):
            return ""
        return f" for {names[0]}" if len(names) == 1 else f" for {len(names):,} of the series"

    checks, caveats = {name: one.weather for name, one in result.briefs.items()}, []
    if stopped := [name for name, one in checks.items() if one.needed]:
        part = (
            "the forecast"
            if all(checks[name].share_without == 1 for name in stopped)
            else "part of the forecast"
        )
        kinds = listed(sorted({kind for name in stopped for kind in checks[name].needed}))
        caveats.append(f"The weather stops early{whose(stopped)}, so {part} does without {kinds}.")
    if old := [name for name, one in result.briefs.items() if _has_old_weather(one)]:
        caveats.append(f"The weather forecast{whose(old)} is more than {OLD_DATA.days} days old.")
    if extreme := [name for name, one in checks.items() if one.beyond]:
        caveats.append(f"The weather{whose(extreme)} lies far beyond the history, so the range is wider.")
    return caveats


def _has_old_weather(one: SeriesForecast) -> bool:
    return one.weather_age is not None and one.weather_age > OLD_DATA


def _weather_warnings(one: SeriesForecast) -> list[str]:
    check, warnings = one.weather, []
    if check.needed:
        part = "The horizon" if check.share_without == 1 else f"{check.share_without:.0%} of the horizon"
        warnings.append(
            f"{part} has no {listed(check.needed)}, so it is forecast without that weather, and less well. "
            "Give a weather forecast that covers it (--weather or --location)."
        )
    if minor := [name for name in check.lacking if name not in check.needed]:
        warnings.append(f"Some or all of the horizon has no {listed(minor)}, and is forecast without.")
    if check.issued_at is not None and _has_old_weather(one):
        warnings.append(f"The latest weather forecast was issued on {wording.moment(check.issued_at)}.")
    for kind, (value, record) in check.beyond.items():
        unit = WEATHER_UNITS[kind]
        warnings.append(
            f"The weather lies far beyond the history: {kind} reaches {value:.0f} {unit}, and the load has "
            f"been seen only {'up' if value > record else 'down'} to {record:.0f} {unit}. The range is wider "
            "for that. Check the weather and its unit."
        )
    return warnings


def _forecast_end(result: Forecast) -> pd.Timestamp:
    return max(one.end for one in result.briefs.values())


def _coverage(result: Forecast) -> str:
    first = min(one.start for one in result.briefs.values())
    if all(one.step >= DAY for one in result.briefs.values()):
        return f"The forecast covers {wording.day(first)} to {wording.day(_forecast_end(result) - DAY / 2)}."
    zone = f" ({first.tz})" if first.tz else ""
    return f"The forecast runs from {wording.moment(first)} to {wording.moment(_forecast_end(result))}{zone}."


def _partial_day(peak: pd.Series) -> list[str]:
    return [f"It covers only part of {wording.day(peak['date'])}."] if peak["partial"] else []


def age_text(one: SeriesForecast) -> str:
    return f"{duration_text(one.data_age)} old" if one.data_age > pd.Timedelta(0) else "up to date"


def _data_age(result: Forecast) -> str:
    name, oldest = max(result.briefs.items(), key=lambda item: item[1].data_age)
    alike = len({one.data_end for one in result.briefs.values()}) == 1
    subject = "Readings" if alike else f"The oldest readings, of {name},"
    when = " at the origin" if oldest.data_end + oldest.data_age == oldest.origin else ""
    return f"{subject} end {wording.moment(oldest.data_end)}: the data is {age_text(oldest)}{when}."


def _age_warnings(result: Forecast) -> list[str]:
    old = [name for name, one in result.briefs.items() if one.data_age > OLD_DATA]
    if not old:
        return []
    whose = "" if len(old) == len(result.briefs) else f" of {listed(old, 6)}"
    warning = f"The readings{whose} are more than {OLD_DATA.days} days old."
    one = result.briefs[old[0]]
    if one.data_end + one.data_age >= _forecast_end(result):
        warning += " The time that is forecast has passed: for a live forecast, use newer readings."
    return [warning]
