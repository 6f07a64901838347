"""Writes C37.118 frames and captures the slow, obvious way, with none of Kilovar's code."""

import cmath
import math
import struct
from binascii import crc_hqx
from dataclasses import dataclass

import dpkt
import numpy as np

START = 1_700_000_000
RATE = 50
NAMES = ("VA", "VB", "VC", "IA", "IB", "IC")
SCALES = (5.0, 5.0, 5.0, 0.05, 0.05, 0.05)
POLAR, FLOAT_PHASORS, FLOAT_ANALOGS, FLOAT_FREQUENCY = 1, 2, 4, 8


def frame(kind, idcode, body, number=0, version=1, clock=0):
    second, step = divmod(number, RATE)
    fraction = clock << 24 | step * 1_000_000 // RATE
    head = struct.pack(">BBHHII", 0xAA, kind << 4 | version, len(body) + 16, idcode, START + second, fraction)
    return head + body + struct.pack(">H", crc_hqx(head + body, 0xFFFF))


def phasors_at(number, depth=1.0):
    """Wobbling, so that they do not look frozen."""
    turns = [cmath.exp(1j * (0.001 * number - 2 * math.pi * phase / 3)) for phase in range(3)]
    volts = 66_400 * (1 + 0.001 * math.sin(number))
    return [volts * turn * (depth if turn is turns[0] else 1) for turn in turns] + [
        400 * each for each in turns
    ]


@dataclass(frozen=True)
class Device:
    """A stream with a station for each format. Each has six phasors, an analog and a digital word."""

    forms: tuple = (15,)
    idcode: int = 7
    scales: tuple = SCALES
    names: tuple = NAMES
    version: int = 1

    def configuration(self, kind=3):
        body = struct.pack(">IH", 1_000_000, len(self.forms))
        for place, form in enumerate(self.forms):
            body += f"Station {place}".encode().ljust(16) + struct.pack(">5H", place, form, 6, 1, 1)
            body += b"".join(name.encode().ljust(16) for name in (*self.names, "MW", "BREAKER", *"-" * 15))
            for channel, scale in enumerate(self.scales):
                body += struct.pack(">I", (channel > 2) << 24 | round(scale * 1e5))
            body += struct.pack(">I4H", 1, 0, 1, 1, 0)
        return frame(kind, self.idcode, body + struct.pack(">h", RATE), version=self.version)

    def third_configuration(self, fragment_size=None, shift=0.0):
        def named(*names):
            return b"".join(bytes([len(name.encode())]) + name.encode() for name in names)

        body = struct.pack(">IH", 1_000_000, len(self.forms))
        for place, form in enumerate(self.forms):
            body += named(f"Umspannwerk Süd {place}") + struct.pack(">H16x4H", place, form, 6, 1, 1)
            body += named(*self.names, "MW", "BREAKER", *[""] * 15)
            for channel, scale in enumerate(self.scales):
                sort = 8 * (channel > 2) + 4 + channel % 3
                body += struct.pack(">2xBx2f", sort, 1 if form & FLOAT_PHASORS else scale, shift)
            body += struct.pack(">2f2H3fc2i2H", 2, 1, 0, 1, *[math.inf] * 3, b"P", 0, 0, 1, 0)
        body += struct.pack(">h", RATE)
        if fragment_size is None:
            return [frame(5, self.idcode, b"\0\0" + body, version=2)]
        parts = [body[at : at + fragment_size] for at in range(0, len(body), fragment_size)]
        indexes = [*range(1, len(parts)), 0xFFFF]
        return [
            frame(5, self.idcode, i.to_bytes(2) + part, version=2)
            for i, part in zip(indexes, parts, strict=True)
        ]

    def data(self, number, depth=1.0, status=0, hertz=49.98, breaker=1, clock=0):
        body = b""
        for form in self.forms:
            body += struct.pack(">H", status)
            for value, scale in zip(phasors_at(number, depth), self.scales, strict=True):
                if form & FLOAT_PHASORS:
                    body += struct.pack(
                        ">2f", *(cmath.polar(value) if form & POLAR else (value.real, value.imag))
                    )
                elif form & POLAR:
                    body += struct.pack(">Hh", round(abs(value) / scale), round(cmath.phase(value) * 1e4))
                else:
                    body += struct.pack(">2h", round(value.real / scale), round(value.imag / scale))
            if form & FLOAT_FREQUENCY:
                body += struct.pack(">2f", hertz, -0.03)
            else:
                body += struct.pack(">2h", round((hertz - 50) * 1000), -3)
            body += struct.pack(">fH" if form & FLOAT_ANALOGS else ">hH", -80, breaker)
        return frame(0, self.idcode, body, number, self.version, clock)

    def run(self, numbers, **values):
        return b"".join(self.data(number, **values) for number in numbers)


def numbers_of(blocks):
    times = np.concatenate([np.empty(0, np.int64), *(block.time for block in blocks)])
    return ((times - START * 10**9) * RATE // 10**9).tolist()


def _packet(segment, host=1, **fields):
    protocol = 6 if isinstance(segment, dpkt.tcp.TCP) else 17
    datagram = dpkt.ip.IP(
        src=bytes([192, 0, 2, host]), dst=bytes([192, 0, 2, 99]), p=protocol, data=segment, **fields
    )
    return bytes(dpkt.ethernet.Ethernet(data=datagram))


def tcp_packet(sequence, payload, host=1, client=50000, flags=dpkt.tcp.TH_ACK):
    return _packet(
        dpkt.tcp.TCP(sport=4712, dport=client, seq=sequence % 2**32, flags=flags, data=payload), host
    )


def udp_packets(payload, host=1, identity=0):
    """Fragments, where it is too long for Ethernet."""
    whole = bytes(dpkt.udp.UDP(sport=4713, dport=4713, ulen=8 + len(payload), data=payload))
    return [
        _packet(whole[at : at + 1480], host, id=identity, offset=at // 8, mf=int(at + 1480 < len(whole)))
        for at in range(0, len(whole), 1480)
    ]


def write_capture(path, packets, writer=dpkt.pcap.Writer, **options):
    with path.open("wb") as file:
        capture = writer(file, snaplen=65535, **options)
        for place, packet in enumerate(packets):
            capture.writepkt(packet, START + place / RATE)
    return path
