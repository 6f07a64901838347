"""Writes a run's files into a folder: all of them, or none, and never over a file of the user's."""

import errno
import json
import os
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from kilovar.errors import InputError
from kilovar.io.swapping import JOURNAL, sole_writer, stage, swap

#: Lists Kilovar's files with their checksums, so that the next run can tell them from the user's own.
MANIFEST = ".kilovar-files.json"
#: Simulated runs are data. Listed as results, they would be passed over in a folder, and soon removed.
RUNS_MANIFEST = ".kilovar-runs.json"
_MANIFEST_VERSION = 2
REPORT = "report.html"
#: The commands that save a model or a search, by the first of these files that each writes.
_STUDIES = {
    "trials.csv": "tune",
    "predictors.csv": "select",
    "leaderboard.csv": "compare",
    "classes.csv": "events train",
}


@dataclass(frozen=True)
class Written:
    crc32: int
    #: Of a saved model or a search's results: the only command that may replace or remove it.
    kept_for: str | None


def write_folder(
    folder: Path,
    files: Mapping[str, Iterable[bytes]],
    inputs: Sequence[Path] = (),
    manifest_name: str = MANIFEST,
) -> list[Path]:
    """Write `files`, remove those of the last run that they do not replace, and return the new paths.

    Inputs, other files, files that were edited since, and another command's model or search all stay.
    """
    check_folder(folder)
    manifest, study = folder / manifest_name, _study(files)
    with _writing(folder):
        new = {name: Written(stage(folder / name, chunks), study) for name, chunks in files.items()}
        # Only now, as a file may be saved there in the minutes that staging can take.
        earlier = {name: one for name, one in read_manifest(manifest).items() if _is_as(folder / name, one)}
        _check_replaceable(folder, files, inputs, earlier)
        kept = {
            name: one
            for name, one in earlier.items()
            if one.kept_for not in (None, study) or _is_among(folder / name, inputs)
        }
        listed = {name: asdict(one) for name, one in (kept | new).items()}
        stage(manifest, [json.dumps({"version": _MANIFEST_VERSION, "files": listed}).encode()])
        swap(folder, [*files, manifest_name], [name for name in earlier if name not in listed])
    return [folder / name for name in files]


def check_folder(
    folder: Path, names: Collection[str] = (), inputs: Sequence[Path] = (), manifest_name: str = MANIFEST
) -> None:
    """Refuse a folder in which files of these names cannot be written, so that long work need not run first.

    If a run was killed while it exchanged the files there, the earlier ones are put back.
    """
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    except (OSError, StopIteration):
        raise InputError(f"Cannot reach {folder}. Name another folder with --out.") from None
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, not a folder. Name another folder with --out.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {folder}: permission denied. Name another folder with --out.")
    if any(os.path.lexists(folder / name) for name in (JOURNAL, *names)):
        with _writing(folder):
            listed = read_manifest(folder / manifest_name)
            earlier = {
                name: listed[name] for name in names if name in listed and _is_as(folder / name, listed[name])
            }
            _check_replaceable(folder, names, inputs, earlier)


def read_manifest(path: Path) -> dict[str, Written]:
    """By file name. It is empty where the list is missing, damaged or of a later release."""
    try:
        content = json.loads(path.read_bytes())
        if "version" not in content:  # the first form: only the last run's names and checksums
            listed = {name: Written(crc32, _study(content)) for name, crc32 in content.items()}
        elif content["version"] == _MANIFEST_VERSION:
            listed = {name: Written(**one) for name, one in content["files"].items()}
        else:
            return {}
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return {}
    return {name: one for name, one in listed.items() if Path(name).name == name}


def _study(names: Collection[str]) -> str | None:
    return next((command for name, command in _STUDIES.items() if name in names), None)


def _check_replaceable(
    folder: Path, names: Collection[str], inputs: Sequence[Path], earlier: Mapping[str, Written]
) -> None:
    """`earlier` are the files that are as Kilovar wrote them."""
    for name in names:
        target = folder / name
        if not os.path.lexists(target):
            continue
        if _is_among(target, inputs):
            raise InputError(
                f"{target} is an input, and would be overwritten. Name another folder with --out."
            )
        if target.is_dir():
            reason = "is a folder"
        elif name not in earlier:
            reason = "would be overwritten, and Kilovar did not write it, or it was changed since"
        elif name != REPORT and earlier[name].kept_for not in (None, _study(names)):
            reason = f"would be overwritten, and is a result of kilovar {earlier[name].kept_for}"
        else:
            continue
        raise InputError(f"{target} {reason}. Move it, or name another folder with --out.")


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with sole_writer(folder):
            yield
    except OSError as error:
        advice = "Free some space, or name" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Name"
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. {advice} another folder with --out."
        ) from error


def _is_among(path: Path, others: Sequence[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _is_as(path: Path, written: Written) -> bool:
    if not path.is_file():
        return False
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum == written.crc32
