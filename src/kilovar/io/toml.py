"""Reads the small TOML files that users write."""

import codecs
import tomllib
from pathlib import Path
from typing import Any

from kilovar.errors import InputError


def read_toml(path: Path, noun: str) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        # PowerShell writes UTF-16, and Notepad may put a mark before UTF-8.
        return tomllib.loads(
            content.decode("utf-16" if content.startswith(codecs.BOM_UTF16_LE) else "utf-8-sig")
        )
    except OSError as error:
        raise InputError(f"Cannot read the {noun} {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put text in quotes, and Windows paths in single quotes."
        ) from error
