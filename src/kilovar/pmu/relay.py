"""What a protection engineer reads first in a record: fault currents, digital changes, clearing times."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kilovar.arrays import Flags, Floats
from kilovar.pmu.channel_names import word
from kilovar.pmu.frames import Frames, Recording, Waveforms
from kilovar.pmu.relay_faults import Fault, find_faults

__all__ = ["Change", "Fault", "RelayRecord", "read_relay_record"]

Role = Literal["pickup", "trip", "breaker", "other"]

#: The first that fits a channel's name. 50, 51, 67 and 21 are the numbers of protection elements.
_ROLES: tuple[tuple[Role, str], ...] = (
    ("other", r"block\w*|blk|fail\w*|ready|rdy|alarm|superv\w*|coil|healthy|osc|trig\w*|sync\w*|ar|enabled?"),
    (
        "trip",
        r"(?:re)?trip\w*|trp|op|operated?|ausl\w+|aus|откл\w*|сраб\w*|跳|(?<!\d)(?:5[01]|67)[pgnq]?\d?t|87\w?",
    ),
    ("pickup", r"pick[ _]?up|pkp|pu|start\w*|str|anr\w*|пуск|启动|(?<!\d)(?:5[01]|67|21)[abcpgnq]?\d?"),
    ("breaker", r"(?<!\d)52[ab]\w*|breaker|bkr|brk|cb|xcbr|рп[ов]"),
)
_PATTERNS = [(role, word(pattern)) for role, pattern in _ROLES]


@dataclass(frozen=True)
class Change:
    #: On the layout's clock: the first sample in the new state.
    time: int
    channel: str
    state: bool
    #: Told from the channel's name.
    role: Role


@dataclass(frozen=True, kw_only=True)
class RelayRecord:
    start: int
    end: int
    trigger: int | None
    #: By circuit. In time order, and of those that start together the largest comes first.
    faults: list[Fault]
    changes: list[Change]
    #: The circuit with the highest RMS current and that current, whether or not there was a fault.
    highest: tuple[str, float] | None

    def first(self, role: Role, fault: Fault | None = None) -> Change | None:
        """The first pickup or trip that comes on, or the first change of a breaker; from a fault's start."""
        since = self.start if fault is None or fault.inception is None else fault.inception
        found = (one for one in self.changes if one.role == role and one.time >= since)
        return next((one for one in found if one.state or role == "breaker"), None)


def read_relay_record(recording: Recording) -> RelayRecord | None:
    """None for a recording without waveforms."""
    if (waveforms := recording.waveforms) is None:
        return None
    frames = Frames.joined(list(recording.blocks))
    roles = [role_of(name) for name in frames.layout.digitals]
    samples, channels = np.nonzero(np.diff(waveforms.digital, axis=0))
    changes = [
        Change(
            int(waveforms.time[at]), frames.layout.digitals[one], bool(waveforms.digital[at, one]), roles[one]
        )
        for at, one in zip(samples + 1, channels, strict=True)
    ]
    highest = _highest(frames)
    return RelayRecord(
        start=int(waveforms.time[0]),
        end=int(waveforms.time[-1]),
        trigger=waveforms.trigger,
        faults=find_faults(frames, waveforms, _operates(waveforms, roles)),
        changes=changes,
        highest=(frames.layout.circuits[highest.argmax()].name, float(highest.max()))
        if highest.any()
        else None,
    )


def role_of(channel: str) -> Role:
    return next((role for role, pattern in _PATTERNS if pattern.search(channel)), "other")


def _highest(frames: Frames) -> Floats:
    return np.nan_to_num(np.abs(frames.current)).max(axis=(0, 2))


def _operates(waveforms: Waveforms, roles: list[Role]) -> Flags:
    """The samples at which a pickup or a trip comes on."""
    states = waveforms.digital[:, [role in ("pickup", "trip") for role in roles]]
    return np.concatenate([[False], (states[1:] & ~states[:-1]).any(axis=1)])
