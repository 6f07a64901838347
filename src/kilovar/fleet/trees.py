"""The parents of a fleet: who belongs to whom, and what each has carried."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from math import lcm

import numpy as np
import pandas as pd

from kilovar.errors import InputError
from kilovar.fleet.summing import Common
from kilovar.load.grid import Grid, in_micros
from kilovar.load.series import LoadData, LoadSeries
from kilovar.shelf import Shelf

#: Ends the name of what a parent's own meter holds beyond its children.
REST = " (rest)"
#: A rest that stays below this share of its parent's mean is rounding.
_NEGLIGIBLE = 1e-3


class Trees:
    """Each parent is the sum of its children. One with its own meter gets the rest as a further child."""

    def __init__(self, data: LoadData) -> None:
        self._data = data
        self.parents = dict(data.fleet.parents)
        self.children: dict[str, list[str]] = defaultdict(list)
        for child, parent in sorted(self.parents.items()):
            self.children[parent].append(child)
        self.children = dict(self.children)
        self.failures = dict(data.failures)
        self.totals, self._rests = Shelf[LoadSeries](), Shelf[LoadSeries]()
        self._commons: dict[str, Common] = {}
        self.roots = sorted({*data.series, *self.children} - set(self.parents))
        for root in self.roots:
            if root in self.children and (common := self._common(root)):
                self._commons[root] = common
                self._total(root, common)

    def below(self, name: str) -> Iterator[str]:
        """The whole of its tree, with children before their parents."""
        for child in self.children.get(name, ()):
            yield from self.below(child)
        yield name

    def leaves(self) -> list[tuple[str, Common | None]]:
        """The series that are worked out for themselves, in the order of `below`."""
        return [
            (name, self._commons.get(root) if self.parents.get(name) in self.totals else None)
            for root in self.roots
            for name in self.below(root)
            if name not in self.children and (name in self._data.series or name in self._rests)
        ]

    def series(self, name: str) -> LoadSeries:
        return self._rests[name] if name in self._rests else self._data.series[name]

    def _common(self, root: str) -> Common | None:
        members = (self._data.series[name] for name in self.below(root) if name in self._data.series)
        seen = [(one.grid, one.unit, one.load.index[0], one.end) for one in members]
        if not seen:
            return None
        grids, units, starts, ends = zip(*seen, strict=True)
        step = pd.Timedelta(microseconds=lcm(*(in_micros(one.step) for one in grids)))
        grid: Grid = replace(max(grids, key=lambda one: one.step), step=step)
        end = grid.between(max(ends) - 2 * step, max(ends) + pd.Timedelta(microseconds=1))[-1]
        return Common(grid, Counter(units).most_common(1)[0][0], min(starts), end)

    def _total(self, name: str, common: Common) -> pd.Series | None:
        """On the common steps. None, for a reason that its parent is told, if it cannot be added."""
        own = self._data.series.get(name)
        stamps = common.grid.between(common.start, common.end)
        if own is not None and name in self.children:  # its rest holds the children that have no readings
            self.children[name] = [
                one for one in self.children[name] if one in self.children or one in self._data.series
            ]
        total = pd.Series(0.0, stamps) if name in self.children else None
        for child in self.children.get(name, ()):
            load = self._total(child, common)
            total = None if total is None or load is None else total + load
            if load is None and child not in self.children and child not in self._data.series:
                self.failures.setdefault(
                    child, "The fleet's table lists it, but the data holds no readings of it."
                )
        try:
            metered = None if own is None else _on_common(own, common, stamps)
        except InputError as error:
            parent = name if name in self.children else self.parents[name]
            self.failures.setdefault(parent, f"Its series cannot be added: {error}.")
            return None
        if name not in self.children:
            # A new feeder carried nothing before its first reading.
            return None if own is None or metered is None else metered.mask(stamps < own.load.index[0], 0)
        if total is None or name in self.failures:
            return None
        if own is not None and metered is not None:
            self._add_rest(own, (metered - total).dropna(), common)
            total = metered.fillna(total) if name + REST not in self._rests else metered
        nothing = pd.DataFrame(index=stamps)
        self.totals.add(
            name, LoadSeries(name, total.rename(name), common.grid.step, common.unit, nothing, nothing)
        )
        return total

    def _add_rest(self, parent: LoadSeries, rest: pd.Series, common: Common) -> None:
        name = parent.name + REST
        if rest.empty:
            self.failures[parent.name] = "Its own readings share no time with all of its children's."
        elif np.quantile(rest.abs(), 0.99) > _NEGLIGIBLE * parent.load.abs().mean() * common.factor(parent):
            load = rest.reindex(common.grid.between(rest.index[0], common.grid.after(rest.index[-1])))
            own = replace(
                parent,
                name=name,
                load=load.rename(name),
                step=common.grid.step,
                unit=common.unit,
                findings=(),
            )
            self._rests.add(name, own if parent.step == own.step else _coarser(own))
            self.children[parent.name].append(name)
            self.parents[name] = parent.name


def _on_common(series: LoadSeries, common: Common, stamps: pd.DatetimeIndex) -> pd.Series:
    coarse, values = common.convert(series, pd.DatetimeIndex(series.load.index), series.load.to_numpy())
    return pd.Series(values, coarse).reindex(stamps)


def _coarser(series: LoadSeries) -> LoadSeries:
    """With its weather at the steps of its load."""
    index = series.weather.index
    stamps = series.stamps(index[0], index[-1] + pd.Timedelta(microseconds=1))
    weather, known = (frame.reindex(stamps) for frame in (series.weather, series.known))
    return replace(series, weather=weather, known=known, stations=pd.DataFrame(), forecasts=None)
