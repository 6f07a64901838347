"""A made-up region whose true growth and weather are known."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def region():
    """Makes load that rises in the heat and on working days. The same seed gives the same weather."""

    def make(first=2016, end=2021, growth=0.0, cooling_growth=None, step="3h", zone=None, seed=0):
        stamps = pd.date_range(str(first), str(end), freq=step, tz=zone, inclusive="left")
        wall, random = stamps.tz_localize(None), np.random.default_rng(seed)
        days = ((wall - wall[0]) / pd.Timedelta(days=1)).to_numpy()
        knots = random.normal(size=int(days[-1]) // 3 + 2)
        temperature = 14 - 11 * np.cos(2 * np.pi * (wall.day_of_year.to_numpy() - 20) / 365.25)
        temperature += 3.5 * np.interp(days / 3, np.arange(len(knots)), knots)
        temperature += 4 * np.sin(2 * np.pi * (wall.hour.to_numpy() - 9) / 24)
        base = 50 + 12 * ((wall.day_of_week < 5) & (wall.hour >= 8) & (wall.hour < 19))
        years = (days - days[-1]) / 365.25
        cooling = 2.5 * np.maximum(temperature - 20, 0)
        cooling *= (1 + (growth if cooling_growth is None else cooling_growth)) ** years
        load = (base * (1 + growth) ** years + cooling) * (1 + random.normal(0, 0.01, len(stamps)))
        return pd.DataFrame({"timestamp": stamps, "load": load, "temperature": temperature})

    return make
