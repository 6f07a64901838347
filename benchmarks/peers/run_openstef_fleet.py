"""OpenSTEF 4's LightGBM preset on each series: a fit, and a day ahead. Arguments: IN.parquet OUT.json"""

import json
import sys
import time
from datetime import timedelta
from pathlib import Path

import pandas as pd

from benchmarks.cases import Case
from benchmarks.peers.run_openstef import fit

CASE = Case("gefcom12", Path(), None, "US", None, 15, "", 0, 0)


def main(source: str, answer: str) -> None:
    seconds = []
    for _, rows in pd.read_parquet(source).groupby("series"):
        frame, started = rows.drop(columns="series").set_index("timestamp"), time.process_time()
        history = frame.dropna(subset="load")
        fit(CASE, "lgbm", [timedelta(hours=24)], history)(
            history, frame.drop(index=history.index, columns="load")
        )
        seconds.append(time.process_time() - started)
    Path(answer).write_text(json.dumps(seconds), encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
