"""The TCP and UDP payloads of a pcap or pcapng capture, each sender's in the order it sent them."""

import struct
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Any, BinaryIO, NamedTuple

import dpkt

from kilovar.errors import InputError

#: How a gap in a TCP connection or an IP datagram is given up: after this long, or with this much behind it.
_PATIENCE_SECONDS = 5
_MOST_HELD_SEGMENTS = 4096
_IDLE_SECONDS = 300
_WRAP = 1 << 32


def _bare_ip(packet: bytes) -> Any:
    return dpkt.ip6.IP6(packet) if packet[0] >> 4 == 6 else dpkt.ip.IP(packet)


#: From a packet to its IP datagram, by the capture's link type.
_LINKS: dict[int, Callable[[bytes], Any]] = {
    1: lambda packet: dpkt.ethernet.Ethernet(packet).data,
    113: lambda packet: dpkt.sll.SLL(packet).data,
    276: lambda packet: dpkt.sll2.SLL2(packet).data,
    **dict.fromkeys((0, 108), lambda packet: _bare_ip(packet[4:])),
    **dict.fromkeys((12, 14, 101, 228, 229), _bare_ip),
}
#: dpkt lets these through from a damaged packet or file.
_DAMAGE = (dpkt.Error, struct.error, ValueError, IndexError, AttributeError)


class Flow(NamedTuple):
    host: bytes
    port: int
    receiver: tuple[bytes, int]
    is_tcp: bool


@dataclass
class _Connection:
    first: int
    #: Sequence numbers here go on past 2 ** 32.
    due: int
    heard: float
    held: list[tuple[int, float, bytes]] = field(default_factory=list)

    def add(self, sequence: int, payload: bytes, now: float) -> bytes:
        start = self.due + (sequence - self.due + _WRAP // 2) % _WRAP - _WRAP // 2
        heappush(self.held, (start, now, payload))
        self.heard = now
        return self.release(now - _PATIENCE_SECONDS)

    def release(self, before: float = float("inf")) -> bytes:
        """What is in order, passing over the gaps that opened before this time."""
        parts = []
        while self.held and (
            self.held[0][0] <= self.due or self.held[0][1] < before or len(self.held) > _MOST_HELD_SEGMENTS
        ):
            start, _, payload = heappop(self.held)
            parts.append(payload[max(self.due - start, 0) :])
            self.due = max(self.due, start + len(payload))
        return b"".join(parts)


def payloads(file: BinaryIO, name: str, faults: Counter[str]) -> Iterator[tuple[Flow, bytes]]:
    connections: dict[Flow, _Connection] = {}
    swept = 0.0
    for now, datagram, segment in _segments(file, name, faults):
        flow = Flow(datagram.src, segment.sport, (datagram.dst, segment.dport), type(segment) is dpkt.tcp.TCP)
        opens = flow.is_tcp and bool(segment.flags & dpkt.tcp.TH_SYN)
        if abs(now - swept) > 1:
            swept = now
            for each, connection in list(connections.items()):
                yield each, connection.release(now - _PATIENCE_SECONDS)
                if now - connection.heard > _IDLE_SECONDS:
                    del connections[each]
        if not flow.is_tcp:
            yield flow, segment.data
        elif opens:
            # What an earlier connection still holds must come before what this one sends.
            yield from (
                (each, one.release())
                for each, one in connections.items()
                if one.held and each[:2] == flow[:2]
            )
            if flow not in connections or connections[flow].first != segment.seq:
                connections[flow] = _Connection(segment.seq, segment.seq + 1, now)
        elif segment.data:
            if flow not in connections:
                connections[flow] = _Connection(segment.seq, segment.seq, now)
            yield flow, connections[flow].add(segment.seq, segment.data, now)
    yield from ((flow, connection.release()) for flow, connection in connections.items())


def _segments(file: BinaryIO, name: str, faults: Counter[str]) -> Iterator[tuple[float, Any, Any]]:
    fragments: dict[object, tuple[float, dict[int, tuple[bytes, bool]]]] = {}
    for now, datagram in _datagrams(file, name, faults):
        segment = datagram.data
        if (
            type(datagram) is dpkt.ip.IP
            and datagram.p == dpkt.ip.IP_PROTO_UDP
            and (datagram.mf or datagram.offset)
        ):
            while fragments and now - fragments[oldest := next(iter(fragments))][0] > _PATIENCE_SECONDS:
                del fragments[oldest]
            key = (datagram.src, datagram.dst, datagram.id)
            _, parts = fragments.setdefault(key, (now, {}))
            parts[8 * datagram.offset] = (bytes(segment), bool(datagram.mf))
            if (segment := _joined(parts)) is not None:
                del fragments[key]
        if type(segment) in (dpkt.tcp.TCP, dpkt.udp.UDP):
            yield now, datagram, segment


def _joined(parts: dict[int, tuple[bytes, bool]]) -> Any:
    """The UDP datagram, once all its fragments are there."""
    whole, has_more = b"", True
    while has_more:
        part, has_more = parts.get(len(whole), (b"", True))
        if not part:
            return None
        whole += part
    return dpkt.udp.UDP(whole) if len(whole) >= dpkt.udp.UDP.__hdr_len__ else None


def _datagrams(file: BinaryIO, name: str, faults: Counter[str]) -> Iterator[tuple[float, Any]]:
    try:
        reader = dpkt.pcap.UniversalReader(file)
    except _DAMAGE as error:
        raise InputError(f"{name} is a capture whose header is damaged. Save it again.") from error
    if reader.datalink() not in _LINKS:
        raise InputError(
            f"{name} has packets of link type {reader.datalink()}, which Kilovar cannot read. "
            "Capture on an Ethernet interface."
        )
    unwrap = _LINKS[reader.datalink()]
    try:
        for now, packet in reader:
            try:
                datagram = unwrap(packet)
            except _DAMAGE:
                faults["unreadable packets"] += 1
                continue
            if type(datagram) in (dpkt.ip.IP, dpkt.ip6.IP6):
                yield float(now), datagram
    except _DAMAGE:
        faults["captures cut short"] += 1
