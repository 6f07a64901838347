"""Workbooks (xlsx, xlsb, xls and ods) to cells."""

import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable
from datetime import datetime, timedelta

import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from kilovar.errors import InputError
from kilovar.io.cells import Cells
from kilovar.io.limits import MOST_SHEET_CELLS, MOST_WORKBOOK_BYTES, check_count, check_unpacked

WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
#: A time of day from 24:00 on is stored as a day counted from here.
_DAY_ZERO = datetime(1899, 12, 31)


def read_workbook(
    name: str, content: bytes, choose: Callable[[dict[str, bool]], list[str]], shows_errors: bool
) -> list[Cells]:
    """The sheets that `choose` picks, given each sheet's name and whether it is visible.

    A cell with an error is blank, or with `shows_errors` a text such as `#N/A`.
    """
    try:
        if zipfile.is_zipfile(io.BytesIO(content)):
            _check_size(name, content)
        with warnings.catch_warnings(), CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            warnings.simplefilter("ignore", DeprecationWarning)  # about merged cells, which we do not ask for
            visible = {
                sheet.name: sheet.visible == SheetVisibleEnum.Visible
                for sheet in book.sheets_metadata
                if sheet.typ == SheetTypeEnum.WorkSheet
            }
            return [
                _cells(book, name if len(visible) == 1 else f"{name}, sheet {sheet}", sheet, shows_errors)
                for sheet in choose(visible)
            ]
    except (CalamineError, OSError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        raise InputError(
            f"{name} is not a workbook, or is damaged or locked by a password. Save it again as xlsx or CSV."
        ) from error


def _check_size(name: str, content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        size = sum(part.file_size for part in archive.infolist())
        check_unpacked(name, len(content), size, MOST_WORKBOOK_BYTES)
        for part in archive.infolist():
            if re.fullmatch(r"xl/worksheets/[^/]+\.xml", part.filename):
                with archive.open(part) as file:
                    span = _cells_spanned(file.read(part.file_size))
                check_count(name, span, MOST_SHEET_CELLS, "cells up to its furthest value")


def _cells_spanned(sheet: bytes) -> int:
    """One stray value in a far corner makes a tiny file fill the memory. Columns A to Z cannot."""
    filled = rb'"[^>/]*>'
    wide = set(re.findall(rb' r="([A-Z]{2,3})\d+' + filled, sheet))
    if not wide:
        return 0
    letters = max(wide, key=lambda letters: (len(letters), letters))
    width = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))
    return width * max(map(int, re.findall(rb' r="[A-Z]+(\d+)' + filled, sheet)))


def _cells(book: CalamineWorkbook, name: str, sheet_name: str, shows_errors: bool) -> Cells:
    sheet = book.get_sheet_by_name(sheet_name)
    rows = sheet.to_python(preserve_errors=shows_errors)
    columns = {
        position: pd.array([_text(cell) for cell in column], dtype="str")
        for position, column in enumerate(zip(*rows, strict=True))
    }
    first = sheet.start[0] + 1 if sheet.start else 1
    return Cells(name, pd.DataFrame(columns, index=pd.RangeIndex(first, first + len(rows))), sheet_name)


def _text(cell: object) -> str | None:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # With a fourth decimal, 1.234 cannot be taken for a number with a point between its thousands.
        return f"{text}0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(cell, datetime) and cell.year <= 1900:
        cell = max(cell - _DAY_ZERO, timedelta(0))
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60:02d}:{minutes % 60:02d}:{seconds:02d}"
    return (cell.value if isinstance(cell, CellError) else str(cell).strip()) or None
