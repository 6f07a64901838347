"""The summary and page of a forecast."""

import pandas as pd

from kilovar.fleet.results import NOTABLE_CHANCE
from kilovar.forecasting.forecast import Forecast, SeriesForecast
from kilovar.load.grid import DAY
from kilovar.load.series import WEATHER_UNITS
from kilovar.notes import Note, Severity
from kilovar.reports import figures, wording
from kilovar.reports.attention import attention_block, attention_facts, pressing_first
from kilovar.reports.messages import counted, duration_text, listed
from kilovar.reports.page import (
    Block,
    Card,
    Figure,
    Page,
    Section,
    Summary,
    TextTable,
    series_notes,
    series_page,
)
from kilovar.units import Unit

#: Readings older than this are worth a warning.
OLD_DATA = pd.Timedelta(days=2)
#: With these bounds a report stays small enough to mail.
MAX_SECTIONS = 24
MAX_POINTS = 30_000

_DRIVERS = {
    "weather": ("Weather", figures.ORANGE),
    "calendar": ("Calendar", figures.GREEN),
    "recent_load": ("Recent load", figures.PINK),
}
_GLOSSARY = {
    "Forecast": "The median: the load is as likely to be above it as below.",
    "80% range": "The load should fall below it one time in ten, and above it one time in ten.",
    "Peak": "The highest interval of a local day, from whole simulated days. As its time is uncertain, "
    "it is usually a little above the top of the forecast line. “Part” marks a day that is not all forecast.",
    "Origin": "The moment at which the forecast is made. Nothing that was measured later is used.",
}


def summarise(result: Forecast) -> Summary:
    worst = worst_peaks(result)
    several = len(result.briefs) > 1
    own = {name: [*_weather_warnings(one), *one.warnings, *one.notes] for name, one in result.briefs.items()}
    return Summary(
        headline=" ".join([_headline(result, worst.iloc[0]), *_weather_caveats(result)]),
        facts=[
            *attention_facts(result.overview),
            _coverage(result),
            *_partial_day(worst.iloc[0]),
            _data_age(result),
        ],
        table=peak_table(result, worst if several else result.peaks, named=several),
        notes=[
            *_age_warnings(result),
            *result.notes,
            *series_notes(own),
        ],
        failures=result.failures,
        series_count=len(result.briefs),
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


def peak_table(result: Forecast, peaks: pd.DataFrame, *, named: bool) -> TextTable:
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
    return TextTable(header, rows, len(labels), frozenset(flagged))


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


def _weather_warnings(one: SeriesForecast) -> list[Note]:
    check, warnings = one.weather, []
    if check.needed:
        share = check.share_without
        warnings.append(
            Note(
                "forecast.needed_weather",
                Severity.WARNING,
                option="weather",
                effect=share,
                share=share,
                kinds=check.needed,
            )
        )
    if minor := tuple(name for name in check.lacking if name not in check.needed):
        warnings.append(Note("forecast.minor_weather", Severity.WARNING, kinds=minor))
    if check.issued_at is not None and _has_old_weather(one):
        warnings.append(Note("forecast.old_weather", Severity.WARNING, issued=check.issued_at))
    for kind, (value, record) in check.beyond.items():
        warnings.append(
            Note(
                "forecast.extreme_weather",
                Severity.WARNING,
                effect=abs(value - record),
                kind=kind,
                value=round(value),
                record=round(record),
                unit=WEATHER_UNITS[kind],
            )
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


def _age_warnings(result: Forecast) -> list[Note]:
    old = tuple(name for name, one in result.briefs.items() if one.data_age > OLD_DATA)
    if not old:
        return []
    one, names = result.briefs[old[0]], () if len(old) == len(result.briefs) else old
    passed = one.data_end + one.data_age >= _forecast_end(result)
    return [Note("forecast.old_readings", Severity.WARNING, names=names, days=OLD_DATA.days, passed=passed)]


def forecast_page(result: Forecast, summary: Summary) -> Page:
    worst = worst_peaks(result).set_index("series", drop=False)
    names = pressing_first(result.overview, worst["series"].tolist())
    first = [result.series[name] for name in names[:MAX_SECTIONS]]
    points = max(len(one.band) + len(one.recent_forecasts) + len(_lead_in(one)) for one in first)
    return series_page(
        "Load forecast",
        summary,
        "The peak of each series",
        names,
        lambda name: _section(result, worst.loc[[name]].iloc[0]),
        limit=min(MAX_SECTIONS, max(3, MAX_POINTS // points)),
        glossary=_GLOSSARY,
        attention=attention_block(result.overview, "Bad data, last week", "Recent error"),
    )


def forecast_figure(result: Forecast, name: str) -> Figure:
    """The fan of the forecast after the recent load, with the rating."""
    one = result.series[name]
    asked = result.rows[name].set_index("timestamp")
    table = asked[list(figures.quantile_columns(asked))].combine_first(one.band).sort_index(axis=1)
    x = figures.local_times(table.index)
    recent = _lead_in(one, len(table))
    traces = [
        figures.line("Measured", figures.local_times(recent.index), recent, figures.INK, 1.4),
        *figures.fan(table, x),
    ]
    if one.rating is not None:
        traces += _rating_lines(one.rating, x, min(table.min().min(), recent.min()), table.max().max())
    start = {"type": "line", "x0": x[0], "x1": x[0], "yref": "paper", "y0": 0, "y1": 1}
    start_line = start | {"line": {"color": figures.GREY, "width": 1, "dash": "dot"}}
    axis = figures.time_axis(table.index)
    return figures.figure(traces, axis, "Load", one.unit, height=420, shapes=[start_line])


def _rating_lines(rating: pd.Series, x: list[str], lowest: float, highest: float) -> list[figures.Trace]:
    limits = [("Rating", rating, highest), *([("Reverse rating", -rating, -lowest)] if lowest < 0 else [])]
    return [figures.limit_line(name, x, limit, reach) for name, limit, reach in limits]


def _lead_in(one: SeriesForecast, forecast_rows: int = 0) -> pd.Series:
    """Enough recent load to judge the forecast by, without crowding it."""
    return one.recent_load.tail(max(3 * (DAY // one.step), 2 * forecast_rows, 28))


def _section(result: Forecast, peak: pd.Series) -> Section:
    name = peak["series"]
    one = result.series[name]
    peaks = peak_table(result, result.peaks[result.peaks["series"] == name], named=False)
    blocks = [
        Block("Forecast", figure=forecast_figure(result, name)),
        Block("Daily peaks", table=peaks),
        _track_record(one),
    ]
    if one.drivers is not None:
        blocks.append(_drivers(one.drivers, one.unit))
    return Section(name, peak_phrase(one, peak), _cards(one, peak), blocks)


def _cards(one: SeriesForecast, peak: pd.Series) -> list[Card]:
    band = wording.band(peak["q10"], peak["q90"], None, peak["q50"])
    cards = [Card("Expected peak", wording.amount(peak["q50"], one.unit), f"80%: {band}")]
    if one.step < DAY:
        cards.append(Card("Likely time", wording.clock(peak["likely_time"]), wording.day(peak["date"])))
    if (chance := rating_chance(peak)) is not None:
        rating = f"rating {rating_text(one, peak)}"
        cards.append(Card("Chance over rating", wording.chance(chance), rating, is_notable(peak)))
    if one.recent_scores:
        error = wording.amount(one.recent_scores["mae"], one.unit, peak["q50"])
        cards.append(
            Card("Recent mean error", error, f"{wording.percent(one.recent_scores['wape'])} of the load")
        )
    return [*cards, Card("Last reading", age_text(one).capitalize(), wording.moment(one.data_end))]


def _track_record(one: SeriesForecast) -> Block:
    title = "How well the last weeks were forecast"
    past, scores = one.recent_forecasts, one.recent_scores
    if past.empty or not scores:
        return Block(title, "No earlier forecast was replayed, so there is no record to show.")
    days = counted(past["timestamp"].dt.date.nunique(), "day")
    inside = wording.percent(100 * scores["coverage80"], 0)
    error = wording.mean_error(scores["mae"], scores["wape"], one.unit)
    text = (
        f"Replayed over the last {days}, forecasts were {error}, "
        f"and {inside} of the readings fell inside the 80% range. "
        "Any weather in a replay is that of the input: if it was observed, live errors will be larger."
    )
    return Block(title, text, figures.against_actual(past, one.step, one.unit))


def _drivers(drivers: pd.DataFrame, unit: Unit | None) -> Block:
    x = figures.local_times(drivers.index)
    total = drivers.sum(axis=1)
    highest = int(total.to_numpy().argmax())
    top = drivers.iloc[highest]
    size = total.abs().max()
    effects = [
        f"{title.lower()} {'adds' if top[column] >= 0 else 'takes off'} "
        f"{wording.amount(abs(top[column]), unit, size)}"
        for column, (title, _) in _DRIVERS.items()
    ]
    text = (
        f"At the top of the forecast line ({wording.moment(drivers.index[highest])}), the mean load of the "
        f"last four weeks at that time of day is {wording.amount(top['usual'], unit, size)}. "
        f"To that, {effects[0]}, the {effects[1]} and {effects[2]}."
    )
    traces = [figures.bars(title, x, drivers[column], colour) for column, (title, colour) in _DRIVERS.items()]
    traces.append(figures.line("Together", x, total - drivers["usual"], figures.INK, 1.4))
    axis = figures.time_axis(drivers.index)
    figure = figures.figure(traces, axis, "Change from usual", unit, barmode="relative", bargap=0.05)
    return Block("What drives this forecast", text, figure)
