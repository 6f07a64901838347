"""The TCP and UDP payloads of a pcap or pcapng capture, each sender's in the order it sent them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import BinaryIO

from kilovar.pmu.c37118.segments import PATIENCE_SECONDS, WRAP, Flow, segments

_MOST_HELD_SEGMENTS = 4096
_IDLE_SECONDS = 300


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


def payloads(file: BinaryIO, name: str, faults: Counter[str]) -> Iterator[tuple[Flow, bytes]]:
    connections: dict[Flow, _Connection] = {}
    swept = 0.0
    for segment in segments(file, name, faults):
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
