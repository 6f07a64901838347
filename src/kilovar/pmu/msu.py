"""The columns of the Mississippi State and Oak Ridge power-system data set."""

import re

RELAYS = ("R1", "R2", "R3", "R4")
LINES = (("R1", "R2"), ("R3", "R4"))
BUSES = (("R2", "R3"),)
LOGS = tuple(
    form.format(number)
    for form in ("control_panel_log{}", "relay{}_log", "snort_log{}")
    for number in range(1, 5)
)
#: In the order of their numbers, from 1.
_PHASORS = ("VA", "VB", "VC", "IA", "IB", "IC", "V1", "V2", "V0", "I1", "I2", "I0")


def _relay_columns(relay: str) -> dict[str, str]:
    columns = {}
    for number, phasor in enumerate(_PHASORS, start=1):
        columns[f"{relay}-PA{number}:{phasor[0]}H"] = f"{relay} {phasor} angle [deg]"
        columns[f"{relay}-PM{number}:{phasor[0]}"] = f"{relay} {phasor} magnitude"
    return columns | {
        f"{relay}:F": f"{relay} frequency",
        f"{relay}:DF": f"{relay} rocof",
        f"{relay}-PA:Z": f"{relay} impedance",
        f"{relay}-PA:ZH": f"{relay} impedance angle",
        f"{relay}:S": f"{relay} status",
    }


_SPELLINGS = {column: plain for relay in RELAYS for column, plain in _relay_columns(relay).items()}
#: All but the label, in the files' order.
COLUMNS = (*_SPELLINGS, *LOGS)


def _key(column: str) -> str:
    """R and some databases replace the dashes and colons."""
    return re.sub(r"[\W_]", "", column).upper()


_BY_KEY = {_key(column): plain for column, plain in _SPELLINGS.items()}


def is_log(column: str) -> bool:
    return _key(column) in map(_key, LOGS)


def plain_spelling(column: str) -> str | None:
    """`R1-PM4:I` gives `R1 IA magnitude`."""
    return _BY_KEY.get(_key(column))
