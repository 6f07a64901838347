"""Finds the files that a user means, and the bytes inside them."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import filterfalse, islice
from os import PathLike
from pathlib import Path

import chardetng_py
import webencodings

from kilovar.errors import InputError
from kilovar.io.limits import MOST_TEXT_BYTES, check_count, check_unpacked
from kilovar.io.output import MANIFEST, read_manifest

GZIP_MARK = b"\x1f\x8b"
_ZIP_MARK = b"PK\x03\x04"
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype"}
_CHUNK = 1 << 22
_SAMPLE_BYTES = 1 << 16


def named_paths(value: object) -> list[Path]:
    """The paths among an option's values."""
    items = value if isinstance(value, list | tuple) else [value]
    return [Path(item).expanduser() for item in items if isinstance(item, str | PathLike)]


def files_in(folder: Path, skip: Sequence[Path] = ()) -> list[Path]:
    """A folder's own files, without hidden files, lock files, Kilovar's output and those in `skip`."""
    written = read_manifest(folder / MANIFEST)
    skipped = {path.resolve() for path in skip}
    try:
        return [
            path
            for path in sorted(folder.iterdir())
            if path.is_file() and not _is_hidden(path.name)
            if path.name not in written and path.resolve() not in skipped
        ]
    except OSError as error:
        raise InputError(f"{folder} cannot be opened: {error.strerror}.") from error


def read_bytes(path: Path, count: int = -1) -> bytes:
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file in it.")
    try:
        if count < 0:
            check_count(path.name, path.stat().st_size, MOST_TEXT_BYTES, "bytes")
        with path.open("rb") as file:
            return file.read(count)
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file. Check its name and folder.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from error


def decode(content: bytes) -> str:
    """As a browser reads it: by its byte order mark, or else in the likeliest encoding."""
    return webencodings.decode(content, text_encoding(content))[0]


def text_encoding(content: bytes) -> str:
    # The detector reads 7 MB a second, and learns nothing from lines of ASCII.
    lines = filterfalse(bytes.isascii, io.BytesIO(b"" if content.isascii() else content))
    sample = b"".join(islice(lines, 0, None, len(content) // _SAMPLE_BYTES + 1))
    # Thai is the one encoding that the two libraries name differently.
    return chardetng_py.detect(sample, allow_utf8=True).replace("cp874", "windows-874")


def unpack(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """The name and bytes of each file in a gzip or zip archive. Anything else is passed on as it is."""
    with archive_errors(name):
        if content.startswith(GZIP_MARK):
            yield name, _gunzip(name, content)
        elif content.startswith(_ZIP_MARK):
            yield from _unzip(name, content)
        else:
            yield name, content


@contextmanager
def archive_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(f"{name} is damaged, cut short or locked by a password. Export it again.") from error


def _gunzip(name: str, content: bytes) -> bytes:
    packed, unpacked = io.BytesIO(content), io.BytesIO()
    with gzip.open(packed) as file:
        while chunk := file.read(_CHUNK):
            unpacked.write(chunk)
            check_unpacked(name, packed.tell(), unpacked.tell(), MOST_TEXT_BYTES)
    return unpacked.getvalue()


def _unzip(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if _WORKBOOK_PARTS & set(archive.namelist()):
            yield name, content
            return
        members = [one for one in archive.infolist() if not one.is_dir()]
        size = sum(member.file_size for member in members)
        check_unpacked(name, len(content), size, MOST_TEXT_BYTES)
        for member in sorted(members, key=lambda member: member.filename):
            if not _is_hidden(Path(member.filename).name):
                with archive.open(member) as file:
                    yield f"{name}/{member.filename}", file.read(member.file_size)


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~")) or name.lower() in ("thumbs.db", "desktop.ini")
