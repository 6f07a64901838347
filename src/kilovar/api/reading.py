"""`read_load`, and the reading that the other functions do for themselves."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from kilovar.io.files import files_in, named_paths
from kilovar.io.sources import Source
from kilovar.load.read import read_load_data
from kilovar.load.series import LoadData
from kilovar.options import Options, ReadOptions, takes_options
from kilovar.options.declarations import ReadKeywords
from kilovar.reports.messages import listed, sentences


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """Where data came from."""

    #: For a report's title.
    title: str = "data frame"
    #: No output may overwrite these.
    files: tuple[Path, ...] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class SourcedLoad(LoadData):
    provenance: Provenance

    def __repr__(self) -> str:
        head = f"{len(self.series):,} load series from {self.provenance.title}: {listed(list(self.series))}"
        return "\n  - ".join([head, *sentences(self.notes, len(self.series))])


@takes_options(ReadOptions)
def read_load(source: Source, **options: Unpack[ReadKeywords]) -> LoadData:
    """Read load and weather once, for several forecasts or backtests.

    Parameters
    ----------
    source : path, pandas.DataFrame, or a list of them
        Files, folders or frames with time stamps, one or several loads, and any weather. Several make one
        history. Rows at the end with weather and a blank load are the future.

    Returns
    -------
    LoadData
        Each series on a regular grid, in its own unit, with temperatures in °C. Nothing is repaired yet.

    Examples
    --------
    >>> import kilovar as kv
    >>> data = kv.read_load(kv.example_data("zones"), series="series", unit="kW")
    >>> list(data.series)
    ['Zone 1', 'Zone 13', 'Zone 5']
    >>> data.series["Zone 1"].step
    Timedelta('0 days 01:00:00')
    """
    chosen = ReadOptions(**options)
    return SourcedLoad(**vars(read_load_data(source, chosen)), provenance=provenance_of(source, chosen))


def as_load_data(source: Source | LoadData, options: ReadOptions) -> LoadData:
    if isinstance(source, LoadData):
        options.check_nothing_to_read()
        return source
    return read_load_data(source, options)


def provenance_of(source: object, options: Options) -> Provenance:
    """Of a source and of the files that options name."""
    if isinstance(source, SourcedLoad):
        title, paths = source.provenance.title, list(source.provenance.files)
    else:
        paths = [path.absolute() for path in named_paths(source)]
        title = listed([path.name for path in paths], 3) or Provenance.title
    paths += options.named_files()
    files = (file for path in paths for file in (files_in(path) if path.is_dir() else [path]))
    return Provenance(title=title, files=tuple(file.absolute() for file in files))
