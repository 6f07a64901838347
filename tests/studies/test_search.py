"""The search itself, run in this process on a small table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kilovar import InputError
from kilovar.execution.parallel import DONE, FAILED, TaskResult
from kilovar.learners.presets import LEARNERS, LSTM
from kilovar.options import TuneOptions
from kilovar.options.declarations import OPTIMIZERS
from kilovar.studies.tuning.search import (
    FILE_NAME,
    Journal,
    LearningCurve,
    MedianCurve,
    SearchSettings,
    best_of,
    fingerprint,
    run_search,
    run_trial,
    trials_table,
)
from kilovar.studies.tuning.study import prepare_task
from kilovar.studies.tuning.task import default_objective, fitness

TREE = LEARNERS["coarse-tree"]
SEARCH = SearchSettings(preset=TREE, optimizers=["gwo", "tpe"], trials=11, agents=4, objective="rmse", seed=0)


def table(rows=240):
    random = np.random.default_rng(0)
    x = random.uniform(0, 6, rows)
    days = pd.date_range("2020-01-01", periods=rows)
    return pd.DataFrame({"date": days, "x": x, "y": 5 + np.sin(x) + random.normal(0, 0.2, rows)})


def task_of(frame, preset=TREE, **options):
    return prepare_task(frame, TuneOptions(**options), preset)


@pytest.fixture(scope="module")
def task():
    return task_of(table(), target="y")


def searched(task, search=SEARCH, journal=None, order=list, fitted=None, fails=lambda preset: False):
    def run(jobs):
        for job in order(jobs):
            if fitted is not None:
                fitted.append(job.group)
            if fails(job.arguments[0]):
                yield TaskResult(job, FAILED, "no good")
            else:
                yield TaskResult(job, DONE, job.function(task, *job.arguments))

    trials = run_search(search, journal or Journal(None, ""), run, lambda count: None)
    return trials, trials_table(search.preset, trials).drop(columns="seconds")


@pytest.fixture(scope="module")
def whole(task):
    return searched(task)[1]


def test_each_optimiser_gets_its_trials_and_no_settings_are_fitted_needlessly(task, whole):
    fitted = []
    trials, found = searched(task, replace(SEARCH, optimizers=OPTIMIZERS), fitted=fitted)
    assert found.groupby("optimizer")["trial"].apply(list).tolist() == [list(range(11))] * 6
    assert (found.loc[found["trial"] == 0, "min_leaf"] == 36).all()
    assert fitted.count('{"min_leaf": 36}') == 1
    assert len(fitted) <= len(found.drop_duplicates(["optimizer", "min_leaf"])) < len(found)
    assert set(found["state"]) == {"complete", "pruned"}
    assert best_of(trials).verdict.objective == found["objective"].min() < 0.8 * found["objective"][0]
    alone = found[found["optimizer"].isin(SEARCH.optimizers)].reset_index(drop=True)
    pd.testing.assert_frame_equal(alone, whole)


def test_the_order_in_which_trials_end_changes_nothing(task, whole):
    pd.testing.assert_frame_equal(searched(task, order=reversed)[1], whole)


def test_failed_trials_do_not_end_the_search(task):
    _, found = searched(task, fails=lambda preset: preset.settings["min_leaf"] > 30)
    assert len(found) == 22
    assert (found["state"] == "failed").equals((found["min_leaf"] > 30).astype(bool))


def test_a_killed_search_goes_on_to_the_same_end(task, whole, tmp_path):
    before, after = [], []

    def kill(preset):
        if len(before) > 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        searched(task, journal=Journal(tmp_path, "one"), fitted=before, fails=kill)
    with (tmp_path / FILE_NAME).open("a") as file:
        file.write('\n{"search": "one", "sett')
    with pytest.raises(InputError, match="unfinished search with other data or options"):
        Journal(tmp_path, "another")
    journal = Journal(tmp_path, "one")
    pd.testing.assert_frame_equal(searched(task, journal=journal, fitted=after)[1], whole)
    assert not set(before[:4]) & set(after)
    journal.finish()
    assert Journal(tmp_path, "another").curves == {}


def test_a_search_is_known_by_its_rows_and_options_and_never_by_the_held_out_rows(task):
    def with_change(row):
        frame = table()
        frame.loc[row, "y"] += 1
        return fingerprint(task_of(frame, target="y"), TREE, 0, "rmse")

    own = fingerprint(task, TREE, 0, "rmse")
    assert own == with_change(192)
    assert own not in (
        with_change(191),
        fingerprint(task, TREE, 1, "rmse"),
        fingerprint(task, TREE, 0, "mae"),
    )


@pytest.mark.parametrize("preset", [TREE, LSTM], ids=["tree", "lstm"])
def test_no_trial_on_load_sees_the_held_out_readings(town, preset):
    frame = town(40)
    changed = frame.assign(load=frame["load"].where(frame["timestamp"] < "2023-02-03", 3 * frame["load"]))
    one, other = (task_of(each, preset, holdout="2023-02-03") for each in (frame, changed))
    assert fingerprint(one, preset, 0, "rmse") == fingerprint(other, preset, 0, "rmse")
    scored = np.concatenate([fold.actual for [fold] in one.stages])
    np.testing.assert_allclose(scored[~np.isnan(scored)], frame["load"][25 * 24 : 32 * 24])


def test_a_trial_is_judged_against_the_median_of_complete_ones():
    pace = MedianCurve.of(
        [
            LearningCurve([4, 2], [1, 10], True),
            LearningCurve([4, 3] + [1] * 7, [2, 20], True),
            LearningCurve([4], [9, 90], True),
        ]
    )
    assert pace == MedianCurve([4, 3] + [2] * 7, [2, 20])
    assert pace.judge(LearningCurve([8] * 7 + [2])) is None
    assert pace.judge(LearningCurve([8] * 8)).objective == 40
    assert pace.judge(LearningCurve([4, 2, 1], [3])).state == "pruned"
    assert pace.judge(LearningCurve([4, 2, 1], [2, 50], True)).state == "complete"


def test_a_hopeless_lstm_stops_within_its_fit():
    pytest.importorskip("torch")
    curve = run_trial(task_of(table(), LSTM, target="y"), LSTM, 0, "rmse", [MedianCurve([1e-9] * 30, [1.0])])
    assert (len(curve.epochs), curve.stages, curve.is_whole) == (8, [], False)


def test_the_fitness_is_the_papers_on_scaled_values():
    actual, predicted = np.array([100.0, 200.0]), np.array([110.0, 170.0])
    assert fitness(actual, predicted, 100) == pytest.approx((0.05 + 0.05**0.5 + 0.125) / 3)
    assert fitness(1000 * actual, 1000 * predicted, 1e5) == pytest.approx(fitness(actual, predicted, 100))


def test_values_near_zero_are_tuned_by_rmse(task):
    crossing = task_of(table().eval("y = y - 5"), target="y")
    assert (default_objective(task), default_objective(crossing)) == ("fitness", "rmse")


@pytest.mark.parametrize(("dropped", "honest"), [([], "time"), (["date"], "group")])
def test_shuffled_folds_still_get_an_honest_last_test(dropped, honest):
    task = task_of(table().drop(columns=dropped), target="y", validation="shuffled")
    assert (task.validation, task.test_validation) == ("shuffled", honest)
    assert sum(len(fold.actual) for [fold] in task.stages) == len(task.test.holdout.train) == 192
