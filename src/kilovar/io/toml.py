"""Reads the small TOML files that users write."""

import tomllib
from pathlib import Path
from typing import Any

from kilovar.errors import InputError
from kilovar.io.files import decode


def read_toml(path: Path, noun: str) -> dict[str, Any]:
    try:
        return tomllib.loads(decode(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read the {noun} {path}: {error.strerror}.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put text in quotes, and Windows paths in single quotes."
        ) from error
