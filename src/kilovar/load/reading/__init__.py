"""The steps from exported tables to load series. `kilovar.load.read` runs them.

`tables` takes each source through `times` (with `time_columns` and `stamps`), `columns` and `values`.
`building` then makes each series: `clocks` places its rows in time, and `merging` joins them on one grid.
"""
