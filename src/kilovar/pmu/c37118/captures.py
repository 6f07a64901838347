"""The packets of a pcap or pcapng file. dpkt's readers take longer for a packet than decoding it does."""

import struct
from collections.abc import Iterator
from typing import BinaryIO

#: Its time in seconds, its link type, and its bytes.
Packet = tuple[float, int, bytes]

#: By a pcap file's first bytes: ticks in a second, and what a patched tcpdump adds to each record.
_PCAP = {b"\xa1\xb2\xc3\xd4": (1e6, 0), b"\xa1\xb2\x3c\x4d": (1e9, 0), b"\xa1\xb2\xcd\x34": (1e6, 8)}
_SECTION = b"\n\r\r\n"
MAGIC_NUMBERS = (*_PCAP, *(mark[::-1] for mark in _PCAP), _SECTION)
_INTERFACE, _OLD_PACKET, _PACKET = 1, 2, 6
_RESOLUTION_OPTION = 9
_MOST_BYTES = 1 << 24
#: What a cut or damaged file raises.
READ_ERRORS = (struct.error, ValueError, IndexError)


def packets(file: BinaryIO, links: set[int]) -> Iterator[Packet]:
    """Adds the link type of each interface to `links`."""
    mark = file.read(4)
    file.seek(0)
    return _from_pcapng(file, links) if mark == _SECTION else _from_pcap(file, mark, links)


def _from_pcap(file: BinaryIO, mark: bytes, links: set[int]) -> Iterator[Packet]:
    order = ">" if mark in _PCAP else "<"
    ticks, more = _PCAP.get(mark) or _PCAP[mark[::-1]]
    link = struct.unpack(f"{order}20xI", file.read(24))[0] & 0xFFFF
    links.add(link)
    record = struct.Struct(f"{order}3I{4 + more}x")
    read, unpack, head_size = file.read, record.unpack, record.size
    while head := read(head_size):
        seconds, fraction, size = unpack(head)
        if size > _MOST_BYTES:
            raise ValueError("too long")
        packet = read(size)
        yield seconds + fraction / ticks, link, packet
        if len(packet) < size:
            raise ValueError("cut short")


def _from_pcapng(file: BinaryIO, links: set[int]) -> Iterator[Packet]:
    interfaces: list[tuple[int, float]] = []
    while head := file.read(12):
        if head.startswith(_SECTION):
            order, interfaces = "<" if head[8] == 0x4D else ">", []
            three_words = struct.Struct(f"{order}3I")
        kind, size, first = three_words.unpack(head)
        if not 12 <= size <= _MOST_BYTES or len(rest := file.read(size - 12)) < size - 12:
            raise ValueError("cut short")
        if kind in (_PACKET, _OLD_PACKET):
            high, low, length = three_words.unpack_from(rest)
            link, ticks = interfaces[
                first if kind == _PACKET else struct.unpack_from(f"{order}H", head, 8)[0]
            ]
            yield (high << 32 | low) / ticks, link, rest[16 : 16 + length]
        elif kind == _INTERFACE:
            links.add(link := struct.unpack_from(f"{order}H", head, 8)[0])
            interfaces.append((link, _ticks(rest[4:-4], order)))


def _ticks(options: bytes, order: str) -> float:
    """In a second, by an interface's options."""
    at = 0
    while at < len(options):
        code, size = struct.unpack_from(f"{order}2H", options, at)
        if code == _RESOLUTION_OPTION:
            is_binary, power = divmod(options[at + 4], 128)
            return (2.0 if is_binary else 10.0) ** power
        at += 4 + size + -size % 4
    return 1e6
