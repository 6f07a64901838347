"""Tests each model on the same folds, then examines, refits and keeps the best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pandas as pd

from kilovar.errors import KilovarError
from kilovar.learners.presets import Preset
from kilovar.parallel import Progress, Steps
from kilovar.studies.contenders import BASELINE, examine, refit, start_workers, try_fold
from kilovar.studies.explaining import Explanation
from kilovar.studies.folds import Plan, counterpart, holdout_validation, plan_validation
from kilovar.studies.leaderboard import FOLDS, HOLDOUT, INTERRUPTED, Leaderboard
from kilovar.studies.options import StudyOptions
from kilovar.studies.problem import Problem
from kilovar.studies.saved import SavedModel
from kilovar.studies.scoring import Tested, joined, run_baseline
from kilovar.workers import DONE, Task, Workers

#: Called with the leaderboard so far, each time that a model ends.
Watch = Callable[[pd.DataFrame], None]

_BESIDE, _EXAMINE, _REFIT = "the second validation", "the examination", "the refit"


@dataclass
class Comparison:
    problem: Problem
    plan: Plan
    board: Leaderboard
    #: The best model other than the baseline.
    winner: str = ""
    #: Refitted on all rows. None if that failed or was interrupted.
    model: SavedModel | None = None
    explanation: Explanation | None = None
    interrupted: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def run_comparison(
    problem: Problem,
    presets: Sequence[Preset],
    options: StudyOptions,
    *,
    limit: float,
    explain: bool = True,
    progress: Progress | None = None,
    watch: Watch | None = None,
) -> Comparison:
    """Ctrl-C ends the race and goes on with the best so far. A second one skips that too."""
    plan = plan_validation(problem, options)
    other = counterpart(problem, plan, options.seed)
    found = Comparison(problem, plan, Leaderboard(problem, plan, options.seed))
    found.notes += [*problem.notes, *plan.notes, *other.notes]
    found.board.add(
        BASELINE, joined([run_baseline(problem, fold) for fold in plan.folds]), _baseline(problem)
    )
    tasks = len(presets) * len(plan.folds)
    steps = Steps(progress, tasks + len(other.folds) + 2)
    with start_workers(problem, options, tasks + len(other.folds), problem) as workers:
        _race(found, workers, presets, options.seed, limit, steps, watch or (lambda table: None))
        by_name = {preset.name: preset for preset in presets}
        found.winner = next((name for name in found.board.ranking if name != BASELINE), "")
        if not found.winner:
            raise KeyboardInterrupt if found.interrupted else _none_finished(found.board.table)
        try:
            _finish(found, workers, by_name[found.winner], other, options.seed, explain, steps)
        except KeyboardInterrupt:
            found.interrupted = True
    if found.model is None:
        found.warnings.append("The winner was not refitted, so no model is saved.")
    return found


def _baseline(problem: Problem) -> str:
    return (problem.baseline_name or "the mean of the training rows").replace("_", " ")


def _none_finished(table: pd.DataFrame) -> KilovarError:
    reasons = [
        f"{row.model} {row.status} ({row.note})" for row in table[table["status"] != DONE].itertuples()
    ]
    return KilovarError(
        f"No model finished: {'; '.join(reasons[:3])}. Try other --models, or a longer --time-limit."
    )


def _race(
    found: Comparison,
    workers: Workers,
    presets: Sequence[Preset],
    seed: int,
    limit: float,
    steps: Steps,
    watch: Watch,
) -> None:
    folds, board = found.plan.folds, found.board
    running: dict[str, list[tuple[Tested, str | None]]] = {preset.name: [] for preset in presets}
    # The last fold is the largest: begun first, it keeps no core waiting, and soon shows a model too slow.
    tasks = [Task(one.name, try_fold, (one, seed, fold)) for one in presets for fold in reversed(folds)]
    try:
        steps.advance(0)
        for outcome in workers.run(tasks, limit):
            name = str(outcome.task.group)
            if outcome.status != DONE:
                steps.advance(len(folds) - len(running[name]))
                board.add_unfinished(name, outcome.status, outcome.value)
            else:
                running[name].append(outcome.value)
                steps.advance()
                if len(running[name]) < len(folds):
                    continue
                parts = sorted(running[name], key=lambda part: part[0].rows[0])
                shortcut = next((note for _, note in reversed(parts) if note), "")
                board.add(name, joined([tested for tested, _ in parts]), shortcut)
            del running[name]
            watch(board.table)
    except KeyboardInterrupt:
        found.interrupted = True
        for name in [name for name in running if name not in set(board.table["model"])]:
            steps.done += len(folds) - len(running[name])
            board.add_unfinished(name, INTERRUPTED, "")


def _finish(
    found: Comparison, workers: Workers, winner: Preset, other: Plan, seed: int, explain: bool, steps: Steps
) -> None:
    problem, plan, board = found.problem, found.plan, found.board
    tasks = [Task(_REFIT, refit, (winner, seed))]
    if explain or plan.holdout:
        tasks.append(Task(_EXAMINE, examine, (winner, seed, plan.holdout or plan.folds[-1], explain)))
    tasks += [Task(_BESIDE, try_fold, (winner, seed, fold)) for fold in other.folds]
    beside: list[Tested] = []
    for outcome in workers.run(tasks):
        steps.advance()
        step = outcome.task.group
        if outcome.status != DONE:
            found.warnings.append(f"For {winner.name}, {step} failed: {outcome.value}.")
        elif step == _REFIT:
            found.model = SavedModel.of(problem, winner.name, outcome.value, board.scores(winner.name))
        elif step == _EXAMINE:
            tested, found.explanation = outcome.value
            if plan.holdout:
                validation = holdout_validation(problem, plan)
                board.add_beside(winner.name, validation, tested, HOLDOUT, "on the held-out rows")
                guess = run_baseline(problem, plan.holdout)
                board.add_beside(BASELINE, validation, guess, HOLDOUT, "on the held-out rows")
        else:
            beside.append(outcome.value[0])
            if len(beside) == len(other.folds):
                tested = joined(sorted(beside, key=lambda part: part.rows[0]))
                board.add_beside(
                    winner.name, other.validation, tested, FOLDS, "the winner, tested another way"
                )
    steps.advance(steps.total - steps.done)
