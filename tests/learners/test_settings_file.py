import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

import kilovar as kv
from kilovar.learners.presets import LEARNERS
from kilovar.learners.settings import (
    Choice,
    read_settings,
    settings_bytes,
    space_of,
    untuned_point,
    values_at,
    with_values,
)

TUNABLE = [name for name in LEARNERS if name != "baseline"]


def write(folder, model, name="settings.json", **settings):
    (folder / name).write_text(json.dumps({"model": model, "settings": settings}))
    return folder / name


@pytest.mark.parametrize("name", TUNABLE)
def test_the_untuned_model_lies_in_its_space_and_survives_the_file(name, tmp_path):
    preset, space = LEARNERS[name], space_of(LEARNERS[name])
    point = untuned_point(preset)
    assert space
    for key, scope in space.items():
        assert (
            point[key] in scope.options
            if isinstance(scope, Choice)
            else scope.low <= point[key] <= scope.high
        )
    (tmp_path / "s.json").write_bytes(settings_bytes(preset, values_at(space, point), {}))
    assert read_settings(tmp_path / "s.json").make().get_params() == preset.make().get_params()


@pytest.mark.parametrize(
    "name", ["robust", "stepwise", "bagged-trees", "cubic-svm", "matern-gp", "wide-network"]
)
@pytest.mark.parametrize("end", [0, -1])
def test_the_corners_of_a_space_can_be_fitted(name, end):
    space = space_of(LEARNERS[name])
    point = {
        key: (one.options if isinstance(one, Choice) else (one.low, one.high))[end]
        for key, one in space.items()
    }
    x = np.random.default_rng(0).normal(size=(12, 2))
    estimator = with_values(LEARNERS[name], values_at(space, point)).make()
    estimator.set_params(**{"max_iter": 3} if "network" in name else {})
    assert np.isfinite(estimator.fit(x, x[:, 0]).predict(x)).all()


def test_a_networks_layers_and_penalty_are_set(tmp_path):
    path = write(tmp_path, "narrow-network", layers=2, units_1=100, units_2=7, penalty=0.001)
    network = read_settings(path).make()
    assert (network.hidden_layers, network.penalty) == ((100, 7), 0.001)


def test_the_linear_penalty_is_scikit_learns_ridge():
    x = np.random.default_rng(0).normal(size=(50, 3))
    y, scaled = x @ [1, 2, 3] + 5, StandardScaler().fit_transform(x)
    own = with_values(LEARNERS["linear"], {"penalty": 0.2}).make().fit(x, y).predict(x)
    np.testing.assert_allclose(own, Ridge(0.2 * 50).fit(scaled, y).predict(scaled))


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ('{"model": "linear",\n "settings": {,}}', "line 2: this is not valid JSON"),
        ("[1]", "is no settings file"),
        ('{"model": "lasso", "settings": {}}', "there is no model 'lasso'"),
        ('{"model": "linear", "settings": {"units": 3}}', "no setting 'units'. Its settings are penalty"),
        ('{"model": "lstm", "settings": {"units": 2.5}}', "units must be a whole number from 1 to 1024"),
        ('{"model": "lstm", "settings": {"dropout": NaN}}', "dropout must be a number"),
        ('{"model": "stepwise", "settings": {"interactions": 1}}', "must be one of false, true"),
    ],
)
def test_a_bad_settings_file_is_explained(content, said, feeder_csv, tmp_path):
    (tmp_path / "settings.json").write_text(content)
    with pytest.raises(kv.InputError, match=said):
        kv.forecast(feeder_csv, model=tmp_path / "settings.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_a_windows_editor_is_read(encoding, tmp_path):
    (tmp_path / "s.json").write_text(
        '{"model": "Fine-Tree", "settings": {"min_leaf": 9.0}}', encoding=encoding
    )
    assert read_settings(tmp_path / "s.json").settings == {"min_leaf": 9}


def test_a_backtest_tells_settings_files_apart(feeder_frame, tmp_path):
    files = [write(tmp_path, "linear", f"{n}.json", penalty=penalty) for n, penalty in enumerate((0, 10))]
    table = kv.backtest(feeder_frame(), model=["linear", *files], start="2024-02-27").table
    medians = table.pivot(index="timestamp", columns="model", values="q50")
    assert medians["tuned-linear"].equals(medians["linear"])
    assert not np.allclose(medians["tuned-linear-2"], medians["linear"])


def test_a_config_file_finds_its_settings_file_beside_it(run_kilovar, feeder_csv, tmp_path):
    (job := tmp_path / "job").mkdir()
    write(job, "linear", penalty=0.1)
    (job / "job.toml").write_text('files = ["../feeder.csv"]\nmodel = "settings.json"\nno-report = true')
    assert run_kilovar("forecast", "--config", job / "job.toml").status == 0


def test_compare_takes_a_presets_settings_file_and_no_lstms(tmp_path):
    x = np.random.default_rng(0).normal(size=80)
    frame, options = pd.DataFrame({"x": x, "y": np.sin(3 * x)}), {"target": "y", "folds": 2, "jobs": 1}
    models = f"Linear,fine-tree,coarse-tree,{write(tmp_path, 'fine-tree', min_leaf=36)}"
    rmse = kv.compare(frame, models=models, **options).table.groupby("model")["rmse"].first()
    assert set(rmse.index) >= {"linear", "tuned-fine-tree"}
    assert rmse["tuned-fine-tree"] == rmse["coarse-tree"] != rmse["fine-tree"]
    with pytest.raises(kv.InputError, match="does not rank"):
        kv.compare(frame, models=str(write(tmp_path, "lstm")), **options)
