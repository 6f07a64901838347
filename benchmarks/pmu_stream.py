"""Decoding C37.118 files beside pyc37, and `events watch` on a loopback stream of many PMUs.

Each PMU has six phasors. A delay runs from sending the frame that decides a sag to reading the alarm from the
command's standard output.
"""

import argparse
import collections.abc  # noqa: F401  # pyc37 uses it without importing it
import json
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from binascii import crc_hqx
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import dpkt
import numpy as np
import pandas as pd
import psutil
from pyc37.frame import CommonFrame, ConfigFrame2

import kilovar
from benchmarks.tables import MEGABYTES, SHARE, formatted, print_table
from kilovar.api.phasors import detector_maker
from kilovar.options import ScanOptions
from kilovar.pmu.c37118.files import read_c37118
from kilovar.pmu.c37118.framing import Splitter
from kilovar.pmu.c37118.stream import StreamDecoder
from kilovar.pmu.frames import Frames

RATE = 60
START = 1_700_000_000
#: A sag starts this often, each time at another PMU.
SAG_EVERY, SAG_FRAMES, FIRST_SAG = 31, 6, 3 * RATE


def configuration(pmus: int) -> bytes:
    names, units = ["VA", "VB", "VC", "IA", "IB", "IC"], [(1, "v")] * 3 + [(1, "i")] * 3
    same = [(True, True, True, False), 6, 0, 0, names, units, [], [], 60, 1]
    stations = [[f"PMU {number}", number + 1, *same] for number in range(pmus)]
    columns = stations[0] if pmus == 1 else map(list, zip(*stations, strict=True))
    return ConfigFrame2(1, 10**6, pmus, *columns, RATE).convert2bytes()


def data_frames(pmus: int, count: int) -> Iterator[bytes]:
    random = np.random.default_rng(0)
    stations = np.zeros(pmus, [("status", ">u2"), ("phasors", ">f4", (6, 2)), ("frequency", ">i2", 2)])
    steady = np.column_stack([[132_790] * 3 + [400] * 3, np.radians([0, -120, 120, -20, -140, 100])])
    for number in range(count):
        stations["phasors"] = steady * random.normal(1, 5e-4, (pmus, 6, 2))
        sag, age = divmod(number - FIRST_SAG, SAG_EVERY)
        if sag >= 0 and age < SAG_FRAMES:
            stations["phasors"][sag % pmus, 0, 0] *= 0.6
        stamp = (START + number // RATE, 1 + number % RATE * 10**6 // RATE)
        frame = struct.pack(">3H2I", 0xAA01, stations.nbytes + 16, 1, *stamp) + stations.tobytes()
        yield frame + crc_hqx(frame, 0xFFFF).to_bytes(2)


def decode_with_kilovar(path: Path) -> int:
    return sum(len(block) for recording in read_c37118(path) for block in recording.blocks)


def decode_with_pyc37(path: Path) -> int:
    content, at, count, known = path.read_bytes(), 0, 0, None
    while at < len(content):
        size = int.from_bytes(content[at + 2 : at + 4])
        frame = CommonFrame.convert2frame(content[at : at + size], known)
        at, count, known = at + size, count + (known is not None), known or frame
    return count


def cpu_seconds(decode: Callable[[Path], int], path: Path, count: int) -> float:
    started = time.process_time()
    if decode(path) != count:
        raise SystemExit(f"{decode.__name__} missed frames.")
    return time.process_time() - started


def write_capture(path: Path, frames: list[bytes]) -> None:
    with path.open("wb") as file:
        capture = dpkt.pcap.Writer(file, snaplen=1 << 16)
        for number, frame in enumerate(frames):
            datagram = dpkt.ip.IP(p=dpkt.ip.IP_PROTO_UDP, data=dpkt.udp.UDP(ulen=8 + len(frame), data=frame))
            capture.writepkt(dpkt.ethernet.Ethernet(data=datagram), START + number / RATE)


def compare_decoding(repeats: int) -> None:
    """pyc37 reads no captures, so it gets the raw file both times."""
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        raw, capture = Path(folder) / "stream.c37", Path(folder) / "stream.pcap"
        jobs = ((decode_with_pyc37, raw), (decode_with_kilovar, raw), (decode_with_kilovar, capture))
        for pmus, count in ((1, 36_000), (10, 3_600), (100, 1_200)):
            frames = [configuration(pmus), *data_frames(pmus, count)]
            raw.write_bytes(b"".join(frames))
            write_capture(capture, frames)
            theirs, *ours = np.min(
                [[cpu_seconds(*job, count) for job in jobs] for _ in range(repeats)], axis=0
            )
            rows[f"{pmus} × {count:,}"] = [theirs, *ours, *(theirs / each for each in ours)]
    formats = dict.fromkeys(["pyc37", "raw", "capture"], "{:.3f}")
    formats |= dict.fromkeys(["pyc37 / raw", "pyc37 / capture"], "{:.1f}")
    table = pd.DataFrame(rows, list(formats)).T
    print_table(f"PMUs × frames: CPU seconds, best of {repeats}", formatted(table, formats))


def deciding_frames(first: bytes, frames: list[bytes]) -> dict[str, int]:
    """For each PMU's sag, the frame at which the alarm comes when they are given one at a time."""
    splitter, stream, detector = (
        Splitter(Counter()),
        StreamDecoder([], Counter()),
        detector_maker(ScanOptions())(),
    )
    return {
        f"{event.place} {event.start // 10**9 % 60}": number
        for number, frame in enumerate([first, *frames], -1)
        for block in stream.feed(splitter.feed(frame))
        for event in detector.feed(block)
        if event.kind == "sag" and event.end is None
    }


def train_model(pmus: int, folder: Path) -> None:
    """The default model, on the stream's first sags."""
    count = FIRST_SAG + 10 * SAG_EVERY
    (folder / "stream.c37").write_bytes(b"".join([configuration(pmus), *data_frames(pmus, count)]))
    frames = Frames.joined(list(read_c37118(folder / "stream.c37")[0].blocks))
    columns = {"seconds": np.arange(count) / RATE}
    for place, circuit in enumerate(frames.layout.circuits):
        for letter, phasors in (("V", frames.voltage), ("I", frames.current)):
            for phase, values in zip("ABC", phasors[:, place].T, strict=True):
                columns[f"{circuit.name} {letter}{phase} mag"] = abs(values)
                columns[f"{circuit.name} {letter}{phase} ang"] = np.angle(values, deg=True)
    labels = np.where(abs(frames.voltage).min(axis=(1, 2)) < 100_000, "dip", "normal")
    kilovar.events.train(pd.DataFrame(columns | {"label": labels}), folds=2).save(folder, report=False)


def measure_watch(pmus: int, seconds: int, options: list[str]) -> dict[str, float]:
    first, frames = configuration(pmus), list(data_frames(pmus, RATE * seconds))
    deciding = deciding_frames(first, frames)
    heard: dict[str, float] = {}
    sent, memory = [], []

    def read_alarms() -> None:
        for line in map(json.loads, watch.stdout):
            if (line["type"], line["kind"]) == ("alarm", "sag"):
                heard[f"{line['place']} {int(line['start'][17:19])}"] = time.perf_counter()

    with socket.create_server(("127.0.0.1", 0)) as server:
        command = [sys.executable, "-m", "kilovar", "events", "watch", f"127.0.0.1:{server.getsockname()[1]}"]
        server.settimeout(60)
        with subprocess.Popen(command + options, stdout=subprocess.PIPE) as watch:
            (reader := threading.Thread(target=read_alarms)).start()
            try:
                with server.accept()[0] as connection:
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    connection.recv(18)
                    connection.sendall(first)
                    connection.recv(18)
                    process, started = psutil.Process(watch.pid), time.perf_counter()
                    idle = sum(process.cpu_times()[:2])
                    for number, frame in enumerate(frames):
                        time.sleep(max(started + number / RATE - time.perf_counter(), 0))
                        sent.append(time.perf_counter())
                        connection.sendall(frame)
                        if number in (len(frames) // 2, len(frames) - 1):
                            memory.append(process.memory_info().rss / 1e6)
                    time.sleep(0.5)
                    busy = sum(process.cpu_times()[:2]) - idle
            finally:
                watch.terminate()
                reader.join()
    if not deciding or heard.keys() != deciding.keys():
        raise SystemExit(f"{len(heard)} alarms came, of {len(deciding)}.")
    delays = [1000 * (heard[key] - sent[number]) for key, number in deciding.items()]
    return {
        "of one core": busy / seconds,
        "CPU ms a frame": 1000 * busy / len(frames),
        "alarms": len(delays),
        "median ms": np.median(delays),
        "slowest ms": max(delays),
        "MB halfway": memory[0],
        "MB at the end": memory[1],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["decode", "watch"], help="run one of the two parts")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each decoder; the fastest counts")
    parser.add_argument("--pmus", type=int, nargs="+", default=[100], help="sizes of the live stream")
    parser.add_argument(
        "--seconds", type=int, default=40, choices=range(5, 61), metavar="5..60", help="its length"
    )
    options = parser.parse_args()
    if options.only != "watch":
        compare_decoding(max(options.repeats, 1))
    if options.only != "decode":
        rows = {}
        for pmus in options.pmus:
            rows[f"{pmus} PMUs"] = measure_watch(pmus, options.seconds, [])
            with tempfile.TemporaryDirectory() as folder:
                train_model(pmus, Path(folder))
                rows[f"{pmus} PMUs, --model"] = measure_watch(pmus, options.seconds, ["--model", folder])
        table = pd.DataFrame(rows).T
        formats = {name: "{:.1f}" if " ms" in name else MEGABYTES for name in table} | {"of one core": SHARE}
        print_table(f"{options.seconds} s at {RATE} frames a second", formatted(table, formats))


if __name__ == "__main__":
    main()
