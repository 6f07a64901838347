"""Load forecasts from the files that an electric utility already has.

>>> import kilovar as kv
>>> result = kv.forecast("feeder.csv", timezone="Europe/London", horizon="2d")
>>> result.save("tomorrow")
"""

from typing import TYPE_CHECKING

from kilovar import events
from kilovar.api import lazy_exports
from kilovar.errors import InputError, KilovarError
from kilovar.notes import Note, Severity

if TYPE_CHECKING:
    from kilovar.api.comparing import CompareResult, PredictResult, compare, predict
    from kilovar.api.demos import demo
    from kilovar.api.forecasting import BacktestResult, ForecastResult, backtest, forecast
    from kilovar.api.inspecting import InspectResult, inspect
    from kilovar.api.planning import PlanResult, plan
    from kilovar.api.reading import read_load
    from kilovar.api.selecting import SelectResult, select
    from kilovar.api.tuning import TuneResult, tune
    from kilovar.forecasting.model.forecaster import Forecaster
else:  # a type checker that saw `__getattr__` would accept any misspelt name
    __getattr__ = lazy_exports(
        __name__,
        {
            "kilovar.api.comparing": "CompareResult PredictResult compare predict",
            "kilovar.api.demos": "demo",
            "kilovar.api.forecasting": "BacktestResult ForecastResult backtest forecast",
            "kilovar.api.inspecting": "InspectResult inspect",
            "kilovar.api.planning": "PlanResult plan",
            "kilovar.api.reading": "read_load",
            "kilovar.api.selecting": "SelectResult select",
            "kilovar.api.tuning": "TuneResult tune",
            "kilovar.forecasting.model.forecaster": "Forecaster",
        },
    )

__version__ = "0.2.0"
__all__ = [
    "BacktestResult",
    "CompareResult",
    "ForecastResult",
    "Forecaster",
    "InputError",
    "InspectResult",
    "KilovarError",
    "Note",
    "PlanResult",
    "PredictResult",
    "SelectResult",
    "Severity",
    "TuneResult",
    "__version__",
    "backtest",
    "compare",
    "demo",
    "events",
    "forecast",
    "inspect",
    "plan",
    "predict",
    "read_load",
    "select",
    "tune",
]


def __dir__() -> list[str]:
    return __all__
