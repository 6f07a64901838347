"""Writes a run's files into a folder: all of them, or none."""

import errno
import json
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from kilovar.errors import InputError
from kilovar.io.swapping import JOURNAL, sole_writer, stage, swap

#: Lists the last run's files with their checksums, so that the next run can tell them from the user's own.
MANIFEST = ".kilovar-files.json"


def write_folder(
    folder: Path,
    files: Mapping[str, Iterable[bytes]],
    inputs: Sequence[Path] = (),
    manifest_name: str = MANIFEST,
) -> list[Path]:
    """Write `files`, remove those of the last run that they do not replace, and return the new paths.

    Inputs, other files, and files that were edited since Kilovar wrote them are never removed.
    """
    check_folder(folder)
    targets = [folder / name for name in files]
    for target in targets:
        if _is_among(target, inputs):
            raise InputError(
                f"{target} is an input, and would be overwritten. Name another folder with --out."
            )
        if target.is_dir():
            raise InputError(f"{target} is a folder. Move it, or name another folder with --out.")

    manifest = folder / manifest_name
    with _writing(folder):
        checksums = {name: stage(folder / name, chunks) for name, chunks in files.items()}
        stage(manifest, [json.dumps(checksums).encode()])
        stale = [path.name for path in _last_run(manifest, skip=files) if not _is_among(path, inputs)]
        swap(folder, [*files, manifest_name], stale)
    return targets


def check_folder(folder: Path) -> None:
    """Refuse a folder that plainly cannot be written, so that long work need not run first.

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
    if (folder / JOURNAL).exists():
        with _writing(folder):
            pass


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


def _last_run(manifest: Path, skip: Iterable[str]) -> list[Path]:
    """The files that the last run wrote and nobody has changed since."""
    try:
        checksums = dict(json.loads(manifest.read_bytes()))
    except (OSError, ValueError, TypeError):
        return []
    listed = (path for path in manifest.parent.iterdir() if path.name in checksums and path.name not in skip)
    return [path for path in listed if path.is_file() and _checksum(path) == checksums[path.name]]


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            checksum = zlib.crc32(chunk, checksum)
    return checksum
