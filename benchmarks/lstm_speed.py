"""CPU seconds for the LSTM to fit and to predict on one thread, at the corners of a search's space."""

import argparse
import time

import numpy as np
import pandas as pd

from benchmarks.tables import SECONDS, formatted, print_table
from kilovar.learners.lstm import LstmRegressor

SETTINGS = {
    "default": {},
    "8 units, window 6, batch 64": {"units": 8, "window": 6, "batch_size": 64},
    "2 x 96 units, window 6, batch 1024": {"units": 96, "layers": 2, "window": 6, "batch_size": 1024},
    "2 x 96 units, window 96, batch 64": {"units": 96, "layers": 2, "window": 96, "batch_size": 64},
}
FITTED_ROWS, PREDICTED_ROWS, COLUMNS = 44_000, 1_000_000, 20


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    x = np.random.default_rng(0).normal(size=(PREDICTED_ROWS, COLUMNS))
    # Without noise, no fit stops early.
    y = (x[:, 0] * np.roll(x[:, 1], 2) + np.abs(x[:, 2]))[:FITTED_ROWS]
    LstmRegressor(max_epochs=1).fit(x[:100], y[:100])  # imports PyTorch
    rows = {}
    for name, settings in SETTINGS.items():
        started = time.process_time()
        model = LstmRegressor(**settings).fit(x[:FITTED_ROWS], y)
        fitted = time.process_time()
        model.predict(x)
        rows[name] = {"fit": fitted - started, "predict": time.process_time() - fitted}
    title = f"Fitting {FITTED_ROWS:,} rows of {COLUMNS} columns, and predicting {PREDICTED_ROWS:,}"
    print_table(title, formatted(pd.DataFrame(rows).T, SECONDS))


if __name__ == "__main__":
    main()
