"""Time a search of the LSTM's settings against mealpy driving a plain PyTorch loop.

    python -m benchmarks.search_speed

Both run the grey wolf optimiser, which mealpy can spread over processes, with the same rows, space, trials,
cores, most epochs and patience. Each is timed as a whole process, up to its error on the held-out rows.
Kilovar's time also holds reading the file, testing the untuned LSTM and LightGBM, and the refit.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cases import ROOT
from benchmarks.peers.catalogue import Library
from benchmarks.peers.environments import ensure_environment
from benchmarks.process import measure
from benchmarks.tables import LOSS, RATIO, SECONDS, formatted, print_table
from kilovar.learners.presets import LSTM
from kilovar.learners.recurrent import PATIENCE
from kilovar.learners.settings import space_of
from kilovar.options import TuneOptions
from kilovar.studies.problem import prepare
from kilovar.studies.tuning.search import SearchSettings
from kilovar.studies.tuning.study import run_tuning
from kilovar.studies.tuning.task import TuningTask, table_task
from kilovar.studies.validation import make_pipeline

PEER = Library("mealpy_torch", ("mealpy==3.0.3", "torch==2.13.0"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    parser.add_argument("--environments", type=Path, default=ROOT / "benchmarks" / ".cache" / "envs")
    parser.add_argument("--days", type=int, default=240, help="the last days of New England's hourly load")
    parser.add_argument(
        "--trials", type=int, default=20, help="a multiple of --agents, and at least twice it"
    )
    parser.add_argument("--agents", type=int, default=5)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--answer", type=Path, help=argparse.SUPPRESS)  # runs Kilovar's side
    arguments = parser.parse_args()
    if arguments.trials % arguments.agents or arguments.trials < 2 * arguments.agents:
        parser.error("--trials must be a multiple of --agents, and at least twice it")
    if arguments.answer:
        arguments.answer.write_text(json.dumps(search_with_kilovar(arguments)))
        return

    python = ensure_environment(PEER, arguments.environments, None)
    with tempfile.TemporaryDirectory() as name:
        folder, results = Path(name), {}
        export(arguments, folder)
        answer = folder / "answer.json"
        commands = {
            "Kilovar": [sys.executable, "-m", "benchmarks.search_speed", *sys.argv[1:], "--answer", answer],
            "mealpy and PyTorch": [python, "-m", "benchmarks.peers.run_mealpy_torch", folder],
        }
        for side, command in commands.items():
            seconds = measure(command, cwd=ROOT).wall_seconds
            results[side] = {"Wall seconds": seconds, **json.loads(answer.read_text())}
    table = pd.DataFrame(results).T
    formats = {"Wall seconds": SECONDS, "Trials": "{:.0f}", "Validation RMSE": LOSS, "Test RMSE": LOSS}
    ratios = (table.iloc[0] / table.iloc[1]).to_frame("Ratio").T
    title = f"{arguments.days} days of New England, {arguments.jobs} cores, seed {arguments.seed} (MW)"
    print_table(title, formatted(table, formats), formatted(ratios, RATIO))


def task_of(arguments: argparse.Namespace) -> TuningTask:
    frame = pd.read_csv(arguments.data / "long_term" / "isone_2003_2014.csv.gz").tail(24 * arguments.days)
    return table_task(prepare(frame, TuneOptions(country="US")), LSTM, TuneOptions(), folds=1)


def search_with_kilovar(arguments: argparse.Namespace) -> dict[str, float]:
    effort = {name: getattr(arguments, name) for name in ("trials", "agents", "seed")}
    search = SearchSettings(preset=LSTM, optimizers=["gwo"], objective="rmse", **effort)
    found = run_tuning(task_of(arguments), search, TuneOptions(jobs=arguments.jobs), limit=np.inf)
    best = found.scores.iloc[0]
    return {"Trials": len(found.trials), "Validation RMSE": best["objective"], "Test RMSE": best["rmse"]}


def export(arguments: argparse.Namespace, folder: Path) -> None:
    """The same predictors, and the same rows to train, validate and test on."""
    task = task_of(arguments)
    problem, [[fold]], held = task.problem, task.stages, task.test.holdout
    encoder = make_pipeline(problem, None)[0].fit(
        problem.predictors.iloc[held.train], problem.target[held.train]
    )
    np.savez(
        folder / "rows.npz",
        x=encoder.transform(problem.predictors),
        y=problem.target,
        search_train=np.arange(fold.y.size),
        search_test=held.train[-np.isfinite(fold.actual).sum() :],
        last_train=held.train,
        last_test=held.test,
    )
    job = {name: getattr(arguments, name) for name in ("trials", "agents", "jobs", "seed")}
    job |= {"epochs": LSTM.make().max_epochs, "patience": PATIENCE}
    job["space"] = {name: asdict(scope) for name, scope in space_of(LSTM).items()}
    (folder / "job.json").write_text(json.dumps(job))


if __name__ == "__main__":
    main()
