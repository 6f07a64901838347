"""How large an input may be. Each limit is checked before the memory is spent."""

from kilovar.errors import InputError

GIGABYTE = 10**9
#: Of one text file, once unpacked: if it is held whole, and if it is read in chunks.
MOST_TEXT_BYTES, MOST_STREAMED_BYTES = 4 * GIGABYTE, 500 * GIGABYTE
#: Of one workbook, once unpacked.
MOST_WORKBOOK_BYTES = 2 * GIGABYTE
#: Of the rectangle that a sheet's values span, all of which is held in memory.
MOST_SHEET_CELLS = 100_000_000
MOST_PARQUET_ROWS = 10_000_000_000
MOST_PARQUET_CELLS = 100_000_000_000
MOST_COLUMNS = 100_000
#: Real exports shrink 3 to 50 times. Beyond the first 100 MB, a file that swells more is no export.
MOST_SWELLING = 200
_HARMLESS_BYTES = GIGABYTE // 10


def check_count(name: str, count: int, limit: int, noun: str) -> None:
    if count > limit:
        raise InputError(
            f"{name} has {count:,} {noun}, and the limit is {limit:,}. "
            "Split it, or leave out what is not needed."
        )


def check_unpacked(name: str, packed: int, unpacked: int, limit: int) -> None:
    if unpacked > min(limit, max(_HARMLESS_BYTES, MOST_SWELLING * packed)):
        raise InputError(
            f"{name} unpacks to more than the limit: {MOST_SWELLING} times its size, up to "
            f"{limit // GIGABYTE} GB. "
            "If it is a real export, unpack it or save it as CSV."
        )
