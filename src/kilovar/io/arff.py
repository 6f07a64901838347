"""Weka's ARFF files to frames."""

import io
import re

import pandas as pd

from kilovar.errors import InputError
from kilovar.io.files import decode

_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(?:%.*+\s*+)*+@relation\s", re.IGNORECASE)


def is_arff(content: bytes) -> bool:
    return bool(_START.match(content))


def read_arff(name: str, content: bytes) -> pd.DataFrame:
    from scipy.io import arff

    try:
        rows, _ = arff.loadarff(io.StringIO(decode(content).lstrip(), newline=None))
    except (arff.ArffError, ValueError, NotImplementedError, IndexError, StopIteration) as error:
        cause = "a row has too few values" if isinstance(error, IndexError) else str(error)[:120]
        raise InputError(
            f"{name} cannot be read as ARFF ({cause or 'it ends early'}). Mend it, or save it as CSV."
        ) from error
    frame = pd.DataFrame(rows)
    labels = {
        column: frame[column].str.decode("ascii")
        for column in rows.dtype.names
        if rows.dtype[column].kind == "S"
    }
    return frame.assign(**{column: texts.where(texts != "?") for column, texts in labels.items()})
