"""`read_load`, and the reading that the other functions do for themselves."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kilovar.api.options import OPTIONS, split_options, takes_options
from kilovar.errors import InputError
from kilovar.io.files import files_in, named_paths
from kilovar.io.sources import Source, listed
from kilovar.learners.settings import ModelOption, settings_paths
from kilovar.load.options import ReadOptions
from kilovar.load.read import read_load_data
from kilovar.load.series import LoadData


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where data came from."""

    #: For a report's title.
    title: str = "data frame"
    #: No output may overwrite these.
    files: tuple[Path, ...] = ()

    def with_settings_of(self, model: ModelOption | None) -> "Provenance":
        """A settings file is an input too."""
        return replace(self, files=(*self.files, *settings_paths(model)))


@dataclass(frozen=True, kw_only=True, repr=False)
class SourcedLoad(LoadData):
    provenance: Provenance

    def __repr__(self) -> str:
        head = f"{len(self.series):,} load series from {self.provenance.title}: {listed(list(self.series))}"
        return "\n  - ".join([head, *self.notes])


@takes_options(ReadOptions)
def read_load(source: Source, **options: Any) -> LoadData:
    """Read load and weather once, for several forecasts or backtests.

    Parameters
    ----------
    source : path, pandas.DataFrame, or a list of them
        Files, folders or frames with time stamps, one or several loads, and any weather. Several make one
        history. Rows at the end with weather and a blank load are the future.
    """
    [reading] = split_options("read_load", options, ReadOptions)
    return _read(source, reading)


def as_load_data(source: Source | LoadData, reading: Mapping[str, Any]) -> tuple[LoadData, Provenance]:
    if isinstance(source, LoadData) and reading:
        raise InputError(f"This data is already read. Give {', '.join(reading)} to read_load() instead.")
    data = source if isinstance(source, LoadData) else _read(source, reading)
    return data, data.provenance if isinstance(data, SourcedLoad) else Provenance()


def _read(source: Source, reading: Mapping[str, Any]) -> SourcedLoad:
    data = read_load_data(source, ReadOptions(**reading))
    return SourcedLoad(**vars(data), provenance=provenance_of(source, reading))


def provenance_of(source: object, reading: Mapping[str, Any]) -> Provenance:
    if isinstance(source, SourcedLoad):
        return source.provenance
    sources = [path.absolute() for path in named_paths(source)]
    named = [path for name, value in reading.items() if OPTIONS[name].is_path for path in named_paths(value)]
    files = [file for path in (*sources, *named) for file in (files_in(path) if path.is_dir() else [path])]
    title = listed([path.name for path in sources], 3) or Provenance.title
    return Provenance(title=title, files=tuple(file.absolute() for file in files))
