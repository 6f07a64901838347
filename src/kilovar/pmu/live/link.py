"""The socket to a device, and the only four commands that Kilovar ever sends."""

import re
import selectors
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

from kilovar.errors import InputError
from kilovar.pmu.c37118.framing import CHECKSUM_SIZE, HEADER, Kind, checksum

#: `listen` is UDP that a device sends unasked to an address of this computer.
Transport = Literal["tcp", "udp", "listen"]

_CONNECT_SECONDS = 3
_MOST_BYTES_AT_ONCE = 1 << 20
_UDP_BUFFER_BYTES = 1 << 22


class Command(IntEnum):
    STOP_SENDING = 1
    START_SENDING = 2
    SEND_CFG_2 = 5
    SEND_CFG_3 = 6


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def read_address(text: str) -> Address:
    found = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+)):([0-9]{1,5})", text.strip())
    if not found or not 0 < int(found[3]) < 1 << 16:
        raise InputError(f"{text!r} is not HOST:PORT, such as 192.0.2.10:4712 or [2001:db8::7]:4712.")
    return Address(found[1] or found[2], int(found[3]))


def command_frame(command: Command, idcode: int) -> bytes:
    version = 2 if command == Command.SEND_CFG_3 else 1
    size = HEADER.size + 2 + CHECKSUM_SIZE
    frame = HEADER.pack(0xAA, Kind.COMMAND << 4 | version, size, idcode, int(time.time()), 0)
    frame += command.to_bytes(2)
    return frame + checksum(frame).to_bytes(CHECKSUM_SIZE)


class Link:
    """Raises OSError when it cannot be opened, or is lost."""

    def __init__(self, address: Address, transport: Transport) -> None:
        self._transport = transport
        self._has_started = False
        self._idcode = 0
        self._peer: tuple[Any, ...] = ()
        if transport == "tcp":
            self._socket = socket.create_connection((address.host, address.port), _CONNECT_SECONDS)
        else:
            found = socket.getaddrinfo(address.host, address.port, 0, socket.SOCK_DGRAM)
            family, _, _, _, self._peer = found[0]
            # Not connected, since a device may answer from another port.
            self._socket = socket.socket(family, socket.SOCK_DGRAM)
            with suppress(OSError):
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _UDP_BUFFER_BYTES)
            try:
                self._socket.bind(self._peer if transport == "listen" else ("", 0))
            except OSError:
                self._socket.close()
                raise
        self._socket.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._socket, selectors.EVENT_READ)

    def send(self, command: Command, idcode: int) -> None:
        if self._transport == "tcp":
            self._socket.sendall(command_frame(command, idcode))
        elif self._transport == "udp":
            self._socket.sendto(command_frame(command, idcode), self._peer)
        if command == Command.START_SENDING:
            self._has_started, self._idcode = True, idcode

    def receive(self, seconds: float) -> bytes:
        """All that has come, so that a listener who falls behind catches up in larger steps."""
        received, count = bytearray(), 0
        while count < _MOST_BYTES_AT_ONCE and self._selector.select(0 if count else seconds):
            try:
                content, sender = self._socket.recvfrom(1 << 16)
            except BlockingIOError:
                break
            except OSError:
                if received:
                    break
                raise
            if self._transport == "tcp" and not content:
                if received:
                    break
                raise ConnectionError("The device closed the connection")
            count += len(content) + 1
            if self._transport != "udp" or sender[0] == self._peer[0]:
                received += content
        return bytes(received)

    def close(self) -> None:
        """Stops only a stream that this link started: others may depend on one that was already running."""
        if self._has_started:
            with suppress(OSError):
                self.send(Command.STOP_SENDING, self._idcode)
        self._selector.close()
        self._socket.close()
