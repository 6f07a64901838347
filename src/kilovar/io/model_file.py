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
from kilovar.io.table import listed

#: Raise it only for a change that an earlier release would misread, and keep reading the earlier formats.
FORMAT_VERSION = 1
FILE_NAME = "model.kilovar"
_FORMAT = "kilovar model"
_LIBRARIES = ("kilovar", "scikit-learn", "lightgbm", "numpy", "skops")
#: By task: the commands that write such a model, and those that apply it.
_COMMANDS = {
    "regression": ("compare, select or tune", "predict"),
    "events": ("events train", "events scan --model or events watch --model"),
}
_ABOUT, _ESTIMATOR, _TABLE = "model.json", "estimator.skops", ".parquet"


@dataclass(frozen=True)
class ModelFile:
    #: Plain values.
    about: dict[str, Any]
    estimator: Any
    tables: Mapping[str, pd.DataFrame]


def model_bytes(model: ModelFile) -> bytes:
    about = {"format": _FORMAT, "format_version": FORMAT_VERSION, **model.about}
    members = {
        _ABOUT: json.dumps(about, allow_nan=False).encode(),
        _ESTIMATOR: _skops().dumps(model.estimator),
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
    advice = f"Name the model.kilovar that {_COMMANDS[task][0]} wrote."
    foreign = InputError(f"{path} is not a Kilovar model. {advice}")
    if not content.startswith(b"PK"):
        raise foreign
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _check_size(path, len(content), archive)
            about = json.loads(archive.read(_ABOUT)) if _ABOUT in archive.namelist() else None
            if not isinstance(about, dict) or about.get("format") != _FORMAT:
                raise foreign
            if about["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path} was saved by a newer Kilovar, in format {about['format_version']}, and this one "
                    f"reads up to format {FORMAT_VERSION}. Update Kilovar."
                )
            if about["task"] != task:
                if about["task"] in _COMMANDS:
                    advice = f"It is from {', for '.join(_COMMANDS[about['task']])}. {advice}"
                raise InputError(f"{path} is no {task} model. {advice}")
            tables = {
                name.removesuffix(_TABLE): pd.read_parquet(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
                if name.endswith(_TABLE)
            }
            return ModelFile(about, _estimator(path, archive.read(_ESTIMATOR), len(content), trusted), tables)
    except InputError:
        raise
    except Exception as error:  # a broken archive can fail in any of four libraries, each in its own way
        raise damaged(path) from error


def check_predictions(path: Path, predict: Callable[[], Floats], expected: Floats, made_with: str) -> None:
    """Proves that a model was opened rightly, by what it predicted for a few rows when it was saved."""
    try:
        # Loose enough for single precision on another processor.
        agrees = np.allclose(predict(), expected, rtol=0, atol=1e-3 * np.abs(expected).max())
    except Exception:  # a later library may miss anything in an earlier one's estimator
        agrees = False
    if not agrees:
        raise InputError(
            f"{path} no longer gives the predictions that it gave when it was saved, with {made_with}. "
            "Install those versions, or fit the model again."
        )


def versions_text(about: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {number}" for name, number in about["made_with"].items())


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged or cut short. Copy it again, or fit the model again.")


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
        raise InputError(
            f"{path} was not opened: it holds {listed(strangers, 3)}, which no Kilovar model does."
        )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InconsistentVersionWarning)  # `check_predictions` settles that
        return skops.loads(content, trusted=held)


def _skops() -> Any:
    # It imports every module of scikit-learn, whose adapters would bring in these: two seconds and 300 MB.
    with skipping("torch", "dask"):
        from skops import io as skops
    return skops
