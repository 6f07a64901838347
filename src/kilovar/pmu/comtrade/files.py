"""Finds the configuration and the data of a record, in two files or in one."""

import re
from pathlib import Path

from kilovar.errors import InputError
from kilovar.io.files import read_bytes

_SECTION = rb"-+ *file type:? *(%b)\b[^\r\n]*\r?\n"
_COUNTS = re.compile(rb"[^\r\n]*[\r\n]+ *\d+ *, *\d+ *A *, *\d+ *D", re.IGNORECASE)
_COMPANIONS = (".dat", ".hdr", ".inf")


def looks_like_comtrade(head: bytes) -> bool:
    return bool(_COUNTS.match(head) or _section(head[:200], b"CFG"))


def is_companion(path: Path) -> bool:
    return configuration_of(path) is not None


def configuration_of(path: Path) -> Path | None:
    """The .cfg file to which a .dat, .hdr or .inf file belongs."""
    return _beside(path, ".cfg") if path.suffix.lower() in _COMPANIONS else None


def read_parts(path: Path) -> tuple[bytes, bytes]:
    """The configuration and the data."""
    content = read_bytes(path)
    if start := _section(content[:200], b"CFG"):
        data, following = (_section(content, kinds) for kinds in (b"DAT", b"INF|HDR|DAT"))
        if data is None or following is None:
            raise InputError(f"{path.name} has no DAT section, so it holds no samples. Export it again.")
        return content[start.end() : following.start()], content[data.end() :]
    if (data_path := _beside(path, ".dat")) is None:
        raise InputError(f"{path.name} has no {path.stem}.dat beside it, which holds the samples.")
    return content, read_bytes(data_path)


def _section(content: bytes, kinds: bytes) -> re.Match[bytes] | None:
    return re.search(rb"(?:^|\xef\xbb\xbf)" + _SECTION % kinds, content, re.IGNORECASE | re.MULTILINE)


def _beside(path: Path, suffix: str) -> Path | None:
    candidates = (path.with_suffix(one) for one in (suffix, suffix.upper(), suffix.title()))
    return next((one for one in candidates if one.is_file()), None)
