"""The page of a forecast."""

import pandas as pd

from kilovar.forecasting.forecast import Forecast, SeriesForecast
from kilovar.load.grid import DAY
from kilovar.load.units import Unit
from kilovar.load.wording import counted
from kilovar.reports import figures, wording
from kilovar.reports.attention import attention_block, pressing_first
from kilovar.reports.forecast_summary import (
    age_text,
    is_notable,
    peak_phrase,
    peak_table,
    rating_chance,
    rating_text,
    worst_peaks,
)
from kilovar.reports.page import Block, Card, Figure, Page, Section, Summary, series_page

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
