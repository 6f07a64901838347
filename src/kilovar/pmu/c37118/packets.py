"""The TCP and UDP payloads of a pcap or pcapng capture, each sender's in the order it sent them."""

import struct
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import Any, BinaryIO, NamedTuple

import dpkt

from kilovar.errors import InputError
from kilovar.pmu.c37118.captures import READ_ERRORS, packets
from kilovar.pmu.frames import Damage

#: A gap in a TCP connection or an IP datagram is given up after this long.
PATIENCE_SECONDS = 5
WRAP = 1 << 32
_MOST_JOINED_FLOWS, _MOST_JOINED_BYTES, _MOST_JOINED_SECONDS = 4096, 1 << 20, 60
_TCP, _UDP = dpkt.ip.IP_PROTO_TCP, dpkt.ip.IP_PROTO_UDP
#: IPv4's version with its header's size, length, fragment, protocol; addresses and ports; sequence number.
_PLAIN = struct.Struct(">BxH2xHxB2x12sI")
#: By link type: where the type of its content stands, and where that begins.
_PLAIN_LINKS = {1: (12, 14), 113: (14, 16), 276: (0, 20)}
_PACKET_ERRORS = (dpkt.Error, AttributeError, KeyError, *READ_ERRORS)

#: Protocol, addresses and ports as sent, sequence number, whether it opens a connection, and payload.
_Fields = tuple[int, bytes, int, bool, bytes]

_MOST_HELD_SEGMENTS = 4096
_IDLE_SECONDS = 300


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


class PacketFlow(NamedTuple):
    host: bytes
    port: int
    receiver: tuple[bytes, int]
    is_tcp: bool


@dataclass(slots=True)
class PacketSegment:
    #: When its first part was captured.
    time: float
    flow: PacketFlow
    sequence: int
    opens: bool
    payload: bytearray


def segments(file: BinaryIO, name: str, damage: Counter[Damage]) -> Iterator[PacketSegment]:
    """The TCP and UDP segments of a capture. Those that follow on in one flow are joined, for speed.

    No flow's data overtakes a configuration, a new connection, or a segment that is out of order.
    """
    joined: dict[tuple[int, bytes], PacketSegment] = {}
    others, links, size, since = _OtherPackets(damage), set[int](), 0, 0.0
    try:
        for now, link, packet in packets(file, links):
            if not (fields := _plain_fields(link, packet) or others.fields(now, link, packet)):
                continue
            protocol, ends, sequence, opens, payload = fields
            if not (payload or opens):
                continue
            own, size = joined.get((protocol, ends)), size + len(payload)
            if (
                opens
                or (own and protocol == _TCP and sequence != (own.sequence + len(own.payload)) % WRAP)
                or b"\xaa\x10" <= payload[:2] < b"\xab"
                or size > _MOST_JOINED_BYTES
                or abs(now - since) > _MOST_JOINED_SECONDS
                or len(joined) > _MOST_JOINED_FLOWS
            ):
                yield from joined.values()
                yield PacketSegment(now, _flow(protocol, ends), sequence, opens, bytearray(payload))
                joined, size, since = {}, 0, now
            elif own:
                own.payload += payload
            else:
                joined[protocol, ends] = PacketSegment(
                    now, _flow(protocol, ends), sequence, False, bytearray(payload)
                )
    except READ_ERRORS:
        damage[Damage.CUT_CAPTURES] += 1
    if not links:
        raise InputError("c37118.bad_capture", file=name)
    if links.isdisjoint(_LINKS):
        raise InputError("c37118.unknown_link", file=name, link=min(links))
    yield from joined.values()


class _OtherPackets:
    """Reads any packet, and joins the fragments of UDP datagrams."""

    def __init__(self, damage: Counter[Damage]) -> None:
        self._damage = damage
        self._fragments: dict[object, tuple[float, dict[int, tuple[bytes, bool]]]] = {}

    def fields(self, now: float, link: int, packet: bytes) -> _Fields | None:
        try:
            datagram = _LINKS[link](packet)
        except _PACKET_ERRORS:
            self._damage[Damage.BAD_PACKETS] += 1
            return None
        if type(datagram) not in (dpkt.ip.IP, dpkt.ip6.IP6):
            return None
        is_fragment = type(datagram) is dpkt.ip.IP and datagram.p == _UDP and (datagram.mf or datagram.offset)
        segment = self._whole(now, datagram) if is_fragment else datagram.data
        if type(segment) not in (dpkt.tcp.TCP, dpkt.udp.UDP):
            return None
        ends = datagram.src + datagram.dst + struct.pack(">2H", segment.sport, segment.dport)
        if type(segment) is dpkt.udp.UDP:
            return _UDP, ends, 0, False, segment.data
        return _TCP, ends, segment.seq, bool(segment.flags & dpkt.tcp.TH_SYN), segment.data

    def _whole(self, now: float, fragment: Any) -> Any:
        """The UDP datagram, once all its fragments are there."""
        fragments = self._fragments
        while fragments and now - fragments[oldest := next(iter(fragments))][0] > PATIENCE_SECONDS:
            del fragments[oldest]
        key = (fragment.src, fragment.dst, fragment.id)
        _, parts = fragments.setdefault(key, (now, {}))
        parts[8 * fragment.offset] = (bytes(fragment.data), bool(fragment.mf))
        whole, has_more = b"", True
        while has_more:
            part, has_more = parts.get(len(whole), (b"", True))
            if not part:
                return None
            whole += part
        del fragments[key]
        return dpkt.udp.UDP(whole) if len(whole) >= dpkt.udp.UDP.__hdr_len__ else None


@dataclass
class _Connection:
    first: int
    #: Sequence numbers here go on past 2 ** 32.
    due: int
    heard: float
    held: list[tuple[int, float, bytes]] = field(default_factory=list)

    def add(self, sequence: int, payload: bytes, now: float) -> bytes:
        start = self.due + (sequence - self.due + WRAP // 2) % WRAP - WRAP // 2
        heappush(self.held, (start, now, payload))
        self.heard = now
        return self.release(now - PATIENCE_SECONDS)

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


def payloads(file: BinaryIO, name: str, damage: Counter[Damage]) -> Iterator[tuple[PacketFlow, bytes]]:
    connections: dict[PacketFlow, _Connection] = {}
    swept = 0.0
    for segment in segments(file, name, damage):
        now, flow, payload = segment.time, segment.flow, bytes(segment.payload)
        if abs(now - swept) > 1:
            swept = now
            for each, connection in list(connections.items()):
                yield each, connection.release(now - PATIENCE_SECONDS)
                if now - connection.heard > _IDLE_SECONDS:
                    del connections[each]
        if not flow.is_tcp:
            yield flow, payload
        elif segment.opens:
            # What an earlier connection still holds must come before what this one sends.
            yield from (
                (each, one.release())
                for each, one in connections.items()
                if one.held and each[:2] == flow[:2]
            )
            if flow not in connections or connections[flow].first != segment.sequence:
                connections[flow] = _Connection(segment.sequence, segment.sequence + 1, now)
        else:
            if flow not in connections:
                connections[flow] = _Connection(segment.sequence, segment.sequence, now)
            yield flow, connections[flow].add(segment.sequence, payload, now)
    yield from ((flow, connection.release()) for flow, connection in connections.items())


def _flow(protocol: int, ends: bytes) -> PacketFlow:
    half, (port, receiving_port) = len(ends) // 2 - 2, struct.unpack(">2H", ends[-4:])
    return PacketFlow(ends[:half], port, (ends[half:-4], receiving_port), protocol == _TCP)


def _plain_fields(link: int, packet: bytes) -> _Fields | None:
    """Of whole IPv4 datagrams without options, as nearly all are. dpkt takes ten times as long."""
    if link not in _PLAIN_LINKS or len(packet) < 60:
        return None
    kind, start = _PLAIN_LINKS[link]
    if packet[kind] == 0x81 and link == 1:  # a VLAN's tag
        kind, start = kind + 4, start + 4
    version, length, fragment, protocol, ends, sequence = _PLAIN.unpack_from(packet, start)
    if packet[kind] != 8 or packet[kind + 1] or version != 0x45 or fragment & 0x3FFF or length < 40:
        return None
    if protocol == _UDP:
        return protocol, ends, 0, False, packet[start + 28 : start + length]
    if protocol != _TCP or (words := packet[start + 32] >> 4) < 5:
        return None
    opens = packet[start + 33] & dpkt.tcp.TH_SYN > 0
    return protocol, ends, sequence, opens, packet[start + 20 + 4 * words : start + length]
