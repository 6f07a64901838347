"""Weather for load series: from the load file's columns, from weather files, or from a location."""

from kilovar.load.weather.attach import Attacher
from kilovar.load.weather.names import weather_kind
from kilovar.load.weather.stations import choose_stations, with_stations

__all__ = ["Attacher", "choose_stations", "weather_kind", "with_stations"]
