"""Writes COMTRADE records of faults whose size and times are known."""

import numpy as np

START = "21/03/2024,14:00:00.000000"
SHIFTS = np.exp(-2j * np.pi / 3 * np.arange(3))
VOLTS, LOAD = 63_500 * SHIFTS, 200 * SHIFTS * np.exp(-0.3j)
_KINDS = {"BINARY": "<i2", "BINARY32": "<i4", "FLOAT32": "<f4"}


def wave(phasors, seconds, hertz=50):
    return 2**0.5 * (np.asarray(phasors) * np.exp(2j * np.pi * hertz * seconds)[:, None]).real


def fault_waves(seconds, phases, start, opens, hertz=50, amperes=4000, through=False):
    """The waves, when the last pole clears, and the RMS currents. A pole clears at a current zero."""
    on = np.array([letter in phases for letter in "ABC"])
    added = SHIFTS * on
    if len(phases) == 2 and "G" not in phases:
        added = (added - added.sum() / 2 * on) / (3**0.5 / 2)
    added = added * amperes * np.exp(-1.3j)

    def flowing(times):
        since = (times - start)[:, None]
        offset = wave(added, np.array([start]), hertz) * np.exp(-since.clip(0) / 0.03)
        return wave(LOAD * (not through), times, hertz) + (since >= 0) * (wave(added, times, hertz) - offset)

    fine = opens + np.arange(20_000) * 1e-6
    zeros = fine[np.argmax(np.diff(np.sign(flowing(fine)), axis=0) != 0, axis=0)]
    cleared = zeros[on].max()
    current = flowing(seconds) * (seconds[:, None] < np.where(on, zeros, np.minimum(zeros, cleared)))
    dips = ((seconds >= start) & (seconds < cleared))[:, None] & on
    voltage = wave(VOLTS, seconds, hertz) * np.where(dips, 0.5, 1)
    return np.hstack([voltage, current + wave(LOAD * through, seconds, hertz)]), cleared, np.abs(added + LOAD)


def write_record(
    path, values, seconds, rates, *, kind="BINARY", year=1999, digitals=None, hertz=50, stamps=True, tail=b""
):
    """Secondary values of VA to IC. `rates` are the configuration's pairs of rate and last sample."""
    digitals = digitals or {}
    secondary = values / np.repeat([1100, 600], 3)
    steps = np.maximum(np.nanmax(np.abs(secondary), axis=0), 1) / 32_000
    raw = np.rint(secondary / steps)
    lines = ["Mill,R1" + f",{year}" * (year != 1991), f"{6 + len(digitals)},6A,{len(digitals)}D"]
    for at, name in enumerate(["VA", "VB", "VC", "IA", "IB", "IC"]):
        unit, ratio = ("V", ",110000,100,S") if at < 3 else ("A", ",3000,5,S")
        lines.append(f"{at + 1},{name},,,{unit},{steps[at]},0,0,-32767,32767" + ratio * (year != 1991))
    lines += [f"{at},{name},,,0" for at, name in enumerate(digitals, start=1)]
    lines += [str(hertz), str(len(rates)), *(f"{rate},{last}" for rate, last in rates or [(0, len(seconds))])]
    lines += ["03/21/24,14:00:00.0" if year == 1991 else START] * 2 + [kind]
    lines += ["1"] * (year != 1991) + ["+5h30,+5h30", "0,0"] * (year == 2013)
    numbers, micros = np.arange(1, len(seconds) + 1), np.rint(seconds * 1e6)
    states = np.array([*digitals.values()], dtype=int).reshape(-1, len(seconds)).T
    if kind == "ASCII":
        rows = (
            np.column_stack([numbers, micros, np.nan_to_num(raw, nan=99_999), states]).astype(int).astype(str)
        )
        rows[:, 1] = rows[:, 1] if stamps else ""
        data = "".join(",".join(row) + "\r\n" for row in rows).encode()
    else:
        rows = np.zeros(
            len(seconds),
            [("n", "<u4"), ("t", "<u4"), ("a", _KINDS[kind], 6), ("d", "<u2", bool(digitals) * 1)],
        )
        rows["n"], rows["t"] = numbers, micros if stamps else 2**32 - 1
        rows["a"], rows["d"] = (
            np.nan_to_num(raw, nan=-32_768),
            (states @ 2 ** np.arange(len(digitals)))[:, None],
        )
        data = rows.tobytes()
    text = "\r\n".join([*lines, ""]).encode()
    if path.suffix == ".cff":
        sections = b"--- file type: CFG ---\r\n%b--- file type: INF ---\r\n--- file type: DAT %b ---\r\n"
        path.write_bytes(sections % (text, kind.encode()) + data + tail)
    else:
        path.write_bytes(text)
        path.with_suffix(".dat").write_bytes(data + tail)
    return path
