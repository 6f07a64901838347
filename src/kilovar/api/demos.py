"""`demo`: a command run on bundled real data."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kilovar.api.forecasting import ForecastResult, forecast
from kilovar.api.options import suggestion
from kilovar.api.result import Result
from kilovar.errors import InputError
from kilovar.execution.parallel import Progress

EXAMPLE = Path(__file__).with_name("example") / "gefcom2012.parquet"
_TITLE = (
    "Demo: three US zones in a heat wave, from GEFCom2012 (Hong, Pinson and Fan, 2014), with a made-up rating"
)
_TOPICS = ("forecast", "plan", "compare", "events")
#: The quickest of most families.
_MODELS = "linear,medium-tree,linear-svm,boosted-trees,lightgbm,narrow-network"


def demo(
    topic: str = "forecast",
    *,
    seed: int = 0,
    explain: bool = True,
    progress: Progress | None = None,
    watch: Callable[[pd.DataFrame], None] | None = None,
) -> Result:
    """Run a command on the load of a US utility. Needs no network and no file.

    `forecast` forecasts three days of a heat wave for three zones. For one zone, `plan` looks ten years
    ahead, and `compare` ranks models. Their data is from Hong, Pinson and Fan (2014),
    doi:10.1016/j.ijforecast.2013.07.001. `events` scans a simulated recording of two faults and two attacks.
    """
    if topic not in _TOPICS:
        raise InputError(
            f"There is no demo {topic!r}.{suggestion(topic, _TOPICS)} Choose from: {', '.join(_TOPICS)}."
        )
    if topic == "forecast":
        return _forecast(seed, explain, progress)
    if topic == "plan":
        return _plan(seed, progress)
    if topic == "events":
        return _events(explain)
    from kilovar.api.comparing import compare  # a forecast need not wait for scikit-learn

    zone = pd.read_parquet(EXAMPLE).query("series == 'Zone 1'").drop(columns="series").dropna()
    result = compare(
        zone,
        unit="kW",
        country="US",
        models=_MODELS,
        seed=seed,
        explain=explain,
        progress=progress,
        watch=watch,
    )
    title = "Demo: one US zone, from GEFCom2012 (Hong, Pinson and Fan, 2014)"
    result.provenance = replace(result.provenance, title=title)
    return result


def _plan(seed: int, progress: Progress | None) -> Result:
    from kilovar.api.planning import plan

    years = EXAMPLE.with_name("gefcom2012-years.parquet")
    result = plan(years, unit="kW", country="US", rating="85MW", seed=seed, progress=progress)
    title = "Demo: one US zone, from GEFCom2012 (Hong, Pinson and Fan, 2014), with a made-up rating"
    result.provenance = replace(result.provenance, title=title)
    return result


def _forecast(seed: int, explain: bool, progress: Progress | None) -> ForecastResult:
    result = forecast(
        EXAMPLE,
        # With an origin, the age of the data counts from then and not from today.
        origin="2008-06-09",
        horizon="3d",
        series="series",
        unit="kW",
        country="US",
        rating="40MW",
        seed=seed,
        explain=explain,
        progress=progress,
    )
    result.provenance = replace(result.provenance, title=_TITLE)
    return result


def _events(traces: bool) -> Result:
    from kilovar.api.phasors import scan

    result = scan(EXAMPLE.with_name("simulated-events.parquet"), traces=traces)
    result.provenance = replace(
        result.provenance, title="Demo: a simulated system of two lines and four relays"
    )
    return result
