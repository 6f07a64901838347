"""`model.kilovar`: a zip archive of JSON, Parquet and one skops file. Opening it runs no code from it."""

import io
import json
import warnings
import zipfile
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kilovar.arrays import Floats
from kilovar.errors import InputError
from kilovar.execution.imports import skipping
from kilovar.io.files import MOST_TEXT_BYTES, check_unpacked, read_bytes
from kilovar.notes import Note

#: The format that each task is written in. Raise one only for a change that an earlier release would misread,
#: and keep reading the earlier formats. A model of `load` is a regression without a fitted estimator.
FORMAT_VERSIONS = {"regression": 1, "events": 1, "load": 2}
FILE_NAME = "model.kilovar"
_FORMAT = "kilovar model"
_LIBRARIES = ("kilovar", "scikit-learn", "lightgbm", "numpy", "skops")
_ABOUT, _ESTIMATOR, _TABLE = "model.json", "estimator.skops", ".parquet"


@dataclass(frozen=True)
class ModelFile:
    #: Plain values.
    about: dict[str, Any]
    estimator: Any
    tables: Mapping[str, pd.DataFrame]


def model_bytes(model: ModelFile) -> bytes:
    about = {"format": _FORMAT, "format_version": FORMAT_VERSIONS[model.about["task"]], **model.about}
    members = {
        _ABOUT: json.dumps(about, allow_nan=False).encode(),
        **({} if model.estimator is None else {_ESTIMATOR: _skops().dumps(model.estimator)}),
        **{name + _TABLE: table.to_parquet(index=False) for name, table in model.tables.items()},
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED, compresslevel=1)
    return content.getvalue()


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def model_path(path: Path) -> Path:
    """A model may be named by its folder."""
    return path / FILE_NAME if (path / FILE_NAME).is_file() else path


def read_model_file(path: Path, task: str, trusted: Collection[str]) -> ModelFile:
    """`trusted` names the types that the estimator may hold, beyond those that skops itself trusts."""
    content = read_bytes(path)
    advice = Note("model_file.name_another", task=task)
    foreign = InputError("model_file.foreign", file=path, advice=advice)
    if not content.startswith(b"PK"):
        raise foreign
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size(path, len(content), archive)
            about = json.loads(archive.read(_ABOUT)) if _ABOUT in archive.namelist() else None
            if not isinstance(about, dict) or about.get("format") != _FORMAT:
                raise foreign
            newest = FORMAT_VERSIONS.get(about["task"], max(FORMAT_VERSIONS.values()))
            if about["format_version"] > newest:
                raise InputError("model_file.newer", file=path, theirs=about["format_version"], ours=newest)
            if (held := "regression" if about["task"] == "load" else str(about["task"])) != task:
                raise InputError("model_file.other_task", file=path, task=task, theirs=held, advice=advice)
            tables = {
                name.removesuffix(_TABLE): pd.read_parquet(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
                if name.endswith(_TABLE)
            }
            if about["task"] == "load":
                return ModelFile(about, None, tables)
            return ModelFile(about, _estimator(path, archive.read(_ESTIMATOR), len(content), trusted), tables)
    except InputError:
        raise
    except Exception as error:  # a broken archive can fail in any of four libraries, each in its own way
        raise damaged(path) from error


def check_predictions(
    path: Path, predict: Callable[[], Floats], expected: Floats, made_with: Mapping[str, str]
) -> None:
    """Proves that a model was opened rightly, by what it predicted for a few rows when it was saved."""
    try:
        # Loose enough for single precision on another processor.
        agrees = np.allclose(predict(), expected, rtol=0, atol=1e-3 * np.abs(expected).max())
    except Exception:  # a later library may miss anything in an earlier one's estimator
        agrees = False
    if not agrees:
        raise InputError("model_file.other_predictions", file=path, made_with=dict(made_with))


def saved_versions(about: Mapping[str, Any]) -> dict[str, str]:
    """The versions of the libraries that a model was saved with."""
    return {name: str(number) for name, number in about["made_with"].items()}


def damaged(path: Path) -> InputError:
    return InputError("model_file.damaged", file=path)


def _check_size(path: Path, packed: int, archive: zipfile.ZipFile) -> None:
    size = sum(member.file_size for member in archive.infolist())
    check_unpacked(path.name, packed, size, MOST_TEXT_BYTES)


def _estimator(path: Path, content: bytes, packed: int, trusted: Collection[str]) -> Any:
    from sklearn.exceptions import InconsistentVersionWarning

    skops = _skops()

    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        _check_size(path, packed, archive)
    held = skops.get_untrusted_types(data=content)
    if strangers := [name for name in held if name not in trusted]:
        raise InputError("model_file.untrusted", file=path, types=tuple(strangers))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InconsistentVersionWarning)  # `check_predictions` settles that
        return skops.loads(content, trusted=held)


def _skops() -> Any:
    # It imports every module of scikit-learn, whose adapters would bring in these: two seconds and 300 MB.
    with skipping("torch", "dask"):
        from skops import io as skops
    return skops
