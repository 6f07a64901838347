"""Writes a run's files into a folder: all of them, or none."""

import json
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from kilovar.errors import InputError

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
    try:
        folder.mkdir(parents=True, exist_ok=True)
        checksums = {name: _stage(folder / name, chunks) for name, chunks in files.items()}
        _stage(manifest, [json.dumps(checksums).encode()])
        stale = [path for path in _last_run(manifest, skip=files) if not _is_among(path, inputs)]
        _swap([*targets, manifest], stale)
    except OSError as error:
        raise InputError(
            f"Cannot write to {folder}: {error.strerror or error}. Name another folder with --out."
        ) from error
    finally:
        for target in (*targets, manifest):
            with suppress(OSError):
                _beside(target, "new").unlink()
    return targets


def check_folder(folder: Path) -> None:
    """Refuse a folder that plainly cannot be written, so that long work need not run first."""
    try:
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    except (OSError, StopIteration):
        raise InputError(f"Cannot reach {folder}. Name another folder with --out.") from None
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file, not a folder. Name another folder with --out.")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {folder}: permission denied. Name another folder with --out.")


def _beside(target: Path, suffix: str) -> Path:
    # Not in a temporary folder: on Windows a file keeps that folder's private permissions when it moves.
    return target.with_name(f".{target.name}.{os.getpid()}.{suffix}")


def _stage(target: Path, chunks: Iterable[bytes]) -> int:
    checksum = 0
    with _beside(target, "new").open("wb") as file:
        for chunk in chunks:
            file.write(chunk)
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _is_among(path: Path, others: Sequence[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _last_run(manifest: Path, skip: Iterable[str]) -> list[Path]:
    """The files that the last run wrote and nobody has changed since."""
    try:
        checksums = dict(json.loads(manifest.read_bytes()))
    except (OSError, ValueError, TypeError):
        return []
    listed = (path for path in manifest.parent.iterdir() if path.name in checksums and path.name not in skip)
    return [
        path for path in listed if path.is_file() and zlib.crc32(path.read_bytes()) == checksums[path.name]
    ]


def _swap(targets: Sequence[Path], stale: Sequence[Path]) -> None:
    """Move every old file aside before any new one goes in. Windows refuses to move a file that is open."""
    old = [path for path in (*targets, *stale) if path.exists()]
    moves = [(path, _beside(path, "old")) for path in old] + [
        (_beside(path, "new"), path) for path in targets
    ]
    done = 0
    try:
        for source, destination in moves:
            source.replace(destination)
            done += 1
    except BaseException as error:
        for source, destination in reversed(moves[:done]):
            destination.replace(source)
        if isinstance(error, PermissionError) and done < len(old):
            raise InputError(
                f"Cannot replace {old[done]}: it is protected, or open in another program such as Excel. "
                "Close it, or name another folder with --out."
            ) from error
        raise
    for path in old:
        with suppress(OSError):
            _beside(path, "old").unlink()
