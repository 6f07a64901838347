"""Load forecasts from the files that an electric utility already has.

>>> import kilovar as kv
>>> result = kv.forecast("feeder.csv", timezone="Europe/London", horizon="2d")
>>> result.save("tomorrow")
"""

from importlib import import_module
from typing import TYPE_CHECKING

from kilovar.errors import InputError, KilovarError
from kilovar.notes import Note, Severity

if TYPE_CHECKING:
    from kilovar.api import events
    from kilovar.api.backtesting import BacktestResult, backtest
    from kilovar.api.comparing import CompareResult, compare
    from kilovar.api.demos import demo
    from kilovar.api.forecasting import ForecastResult, forecast
    from kilovar.api.inspecting import InspectResult, inspect
    from kilovar.api.planning import PlanResult, plan
    from kilovar.api.predicting import PredictResult, predict
    from kilovar.api.reading import read_load
    from kilovar.api.selecting import SelectResult, select
    from kilovar.api.tuning import TuneResult, tune

__version__ = "0.2.0"
__all__ = [
    "BacktestResult",
    "CompareResult",
    "ForecastResult",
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

# Imported on first use, so that `kilovar --help` does not wait for pandas.
_MODULES = {
    "BacktestResult": "backtesting",
    "CompareResult": "comparing",
    "ForecastResult": "forecasting",
    "InspectResult": "inspecting",
    "PlanResult": "planning",
    "PredictResult": "predicting",
    "SelectResult": "selecting",
    "TuneResult": "tuning",
    "backtest": "backtesting",
    "compare": "comparing",
    "demo": "demos",
    "forecast": "forecasting",
    "inspect": "inspecting",
    "plan": "planning",
    "predict": "predicting",
    "read_load": "reading",
    "select": "selecting",
    "tune": "tuning",
}


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # a type checker that saw this would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name == "events":
            return import_module("kilovar.api.events")
        if name not in _MODULES:
            raise AttributeError(f"module 'kilovar' has no attribute {name!r}")
        return getattr(import_module(f"kilovar.api.{_MODULES[name]}"), name)
