"""A backtest in a few sentences and one table."""

import pandas as pd

from kilovar.forecasting.backtest import Backtest
from kilovar.forecasting.choices import BASELINE
from kilovar.learners.presets import PRESETS
from kilovar.load.wording import counted
from kilovar.reports import wording
from kilovar.reports.attention import attention_facts
from kilovar.reports.page import Summary, Table, failure_warnings, merged_notes


def summarise(result: Backtest) -> Summary:
    overall = overall_scores(result)
    several = len(result.briefs) > 1
    return Summary(
        headline=_fleet_headline(result, overall) if several else _series_headline(result, overall),
        facts=[*attention_facts(result.overview), _coverage(result), _band_coverage(result, overall)],
        warnings=failure_warnings(result.failures),
        table=score_table(result, overall, named=several),
        notes=merged_notes(result.notes, {name: one.notes for name, one in result.briefs.items()}),
    )


def overall_scores(result: Backtest) -> pd.DataFrame:
    """A row for each series and model. `gain` is the share of the baseline's error that the model removes."""
    overall = result.scores[result.scores["by"] == "all"]
    baseline = overall[overall["model"] == BASELINE].set_index("series")["mae"]
    return overall.assign(gain=1 - overall["mae"] / overall["series"].map(baseline.where(baseline > 0)))


def lead_model(result: Backtest) -> str:
    """The model that the sentences are about: the first one asked for, the baseline apart."""
    return next((model for model in result.models if model != BASELINE), BASELINE)


def model_title(model: str) -> str:
    if model in PRESETS:
        return PRESETS[model].title
    return {
        BASELINE: "Seasonal naive",
        "chronos": "Chronos-2",
        "lstm": "LSTM",
        "tuned-lstm": "Tuned LSTM",
    }.get(model, model.capitalize())


def gain_text(gain: float) -> str:
    if pd.isna(gain):
        return wording.MISSING
    return f"{wording.percent(100 * abs(gain), 0)} {'less' if gain >= 0 else 'more'}"


def error_phrase(result: Backtest, score: pd.Series) -> str:
    phrase = wording.mean_error(score["mae"], score["wape"], result.briefs[score["series"]].unit)
    if score["model"] != BASELINE and pd.notna(score["gain"]):
        phrase += f", {gain_text(score['gain'])} error than the seasonal-naive baseline"
    return phrase


def score_table(result: Backtest, overall: pd.DataFrame, *, named: bool) -> Table:
    """With several series, the baseline shows only in each model's comparison with it."""
    shown = overall[overall["model"].isin(result.models)] if named else overall
    rows = [
        [
            *([score["series"]] if named else []),
            model_title(score["model"]),
            wording.amount(score["mae"], result.briefs[score["series"]].unit),
            wording.percent(score["wape"]),
            wording.MISSING if score["model"] == BASELINE else gain_text(score["gain"]),
            wording.number(score["pinball"], score["mae"]),
            wording.percent(100 * score["coverage80"], 0),
        ]
        for _, score in shown.iterrows()
    ]
    labels = ["Series", "Model"] if named else ["Model"]
    header = [*labels, "Mean error", "Of load", "Against naive", "Pinball", "In 80% range"]
    return Table(header, rows, len(labels), frozenset(i for i, gain in enumerate(shown["gain"]) if gain < 0))


def _subject(result: Backtest) -> str:
    model = lead_model(result)
    if model == BASELINE:
        return "Seasonal-naive forecasts"
    return "Forecasts" if result.models == ("default",) else f"Forecasts by the {model} model"


def _series_headline(result: Backtest, overall: pd.DataFrame) -> str:
    score = overall[overall["model"] == lead_model(result)].iloc[0]
    whose = f" of {score['series']}" if result.failures else ""
    return f"{_subject(result)}{whose} were {error_phrase(result, score)}."


def _fleet_headline(result: Backtest, overall: pd.DataFrame) -> str:
    scores = overall[overall["model"] == lead_model(result)]
    sentence = f"{_subject(result)} were off by {_between(scores['wape'], 1)} of the load on average"
    if lead_model(result) == BASELINE:
        return f"{sentence}, over {len(scores):,} series."
    wins = (scores["gain"] > 0).sum()
    return f"{sentence}, and beat the seasonal-naive baseline in {wins:,} of {len(scores):,} series."


def _between(percents: pd.Series, places: int) -> str:
    ends = (wording.percent(end, places) for end in (percents.min(), percents.max()))
    return " to ".join(dict.fromkeys(ends))


def _coverage(result: Backtest) -> str:
    origins = [one.origins for one in result.briefs.values()]
    first, last = min(each.min() for each in origins), max(each.max() for each in origins)
    forecasts = counted(sum(map(len, origins)), "forecast")
    return f"Replayed {forecasts}, with origins from {wording.moment(first)} to {wording.moment(last)}."


def _band_coverage(result: Backtest, overall: pd.DataFrame) -> str:
    coverage = overall.loc[overall["model"] == lead_model(result), "coverage80"]
    return f"The 80% range held {_between(100 * coverage, 0)} of the readings."
