"""`kilovar events train` on the public labelled sets, as whole processes on one thread."""

import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.cases import parser_with_data
from benchmarks.kilovar_calls import executable
from benchmarks.process import measure
from benchmarks.tables import MEGABYTES, RATIO, SECONDS, formatted, print_table
from kilovar.options.declarations import EVENT_MODELS as MODELS

EXTRACT, SUBSTATION = "msu_extract.csv", "qut_substation.parquet"
GROUPS = {EXTRACT: "block", SUBSTATION: "scenario"}
FORMATS = dict.fromkeys(("AUC", "shuffled AUC", "macro-F1", "shuffled macro-F1"), RATIO)
FORMATS |= {"CPU s": SECONDS, "peak MB": MEGABYTES}


def trained(path: Path, model: str) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        options = ["--group", GROUPS[path.name], "--model", model, "--jobs", "1", "--out", out]
        usage = measure([executable(), "events", "train", path, *options])
        scores = pd.read_csv(Path(out) / "scores.csv", index_col="validation").loc[["group", "shuffled"]]
    return dict(
        zip(FORMATS, [*scores["auc"], *scores["macro_f1"], usage.cpu_seconds, usage.peak_mb], strict=True)
    )


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS, help="for the extract")
    options = parser.parse_args()
    cases = [*((EXTRACT, model) for model in options.models), (SUBSTATION, "default")]
    rows = {f"{name}, {model}": trained(options.data / "pmu" / name, model) for name, model in cases}
    table = pd.DataFrame(rows).T
    print_table("Recordings held out, and rows shuffled", formatted(table, FORMATS))
    if {"default", "stack"} <= set(options.models):
        default, stack = (table.loc[f"{EXTRACT}, {model}", "CPU s"] for model in ("default", "stack"))
        print(f"\nOn the extract, the default takes {default / stack:.2f} of the stack's time.")


if __name__ == "__main__":
    main()
