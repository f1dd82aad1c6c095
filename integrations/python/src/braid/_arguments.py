"""Checks what ctypes would silently truncate."""

import ctypes
import math
import numbers
import operator
import os
from collections.abc import Mapping
from typing import Literal

from braid._libbraid import AUTO, OFF, ON, Options

RunDir = str | os.PathLike[str]
Compression = Literal["off", "on", "auto"]
Multicast = Literal["off", "auto"]

MAX_RING_BYTES = 64 << 20
MAX_UINT32 = (1 << 32) - 1
MAX_UINT64 = (1 << 64) - 1


def integer(name: str, value: int, highest: int, *, lowest: int = 0) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if not lowest <= number <= highest:
        raise ValueError(f"{name} must be from {lowest} to {highest}, not {number}")
    return number


def service(value: int) -> int:
    return integer("service", value, 65535)


def string(name: str, value: str) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    if "\0" in value:
        raise ValueError(f"{name} must not contain a null character")
    return os.fsencode(value)


def timeout(value: float | None, name: str = "timeout") -> float | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Real | float):
        raise TypeError(f"{name} must be a number of seconds or None, not {type(value).__name__}")
    if not 0 <= value < math.inf:
        raise ValueError(f"{name} must be finite and not negative, or None, not {value}")
    return float(value)


def milliseconds(name: str, seconds: float | None) -> int:
    """A time-out that the library keeps, where 0 stands for None."""
    seconds = timeout(seconds, name)
    if seconds == 0:
        raise ValueError(f"{name} must be above 0, or None")
    return math.ceil(min((seconds or 0) * 1000, MAX_UINT32))


def _mode(name: str, value: str | None, modes: Mapping[str, int]) -> int:
    if value is None:
        return 0
    if not isinstance(value, str) or value not in modes:
        raise ValueError(f"{name} must be {', '.join(map(repr, modes))} or None, not {value!r}")
    return modes[value]


def options(
    *,
    run_dir: RunDir | None,
    app: str | None = None,
    send_ring_bytes: int | None = None,
    recv_ring_bytes: int | None = None,
    backlog: int | None = None,
    compression: Compression | None = None,
    multicast: Multicast | None = None,
) -> Options:
    def or_default(name: str, value: int | None, highest: int) -> int:
        return 0 if value is None else integer(name, value, highest)

    return Options(
        size=ctypes.sizeof(Options),
        app=None if app is None else string("app", app),
        run_dir=None if run_dir is None else string("run_dir", os.fsdecode(run_dir)),
        send_ring_bytes=or_default("send_ring_bytes", send_ring_bytes, MAX_RING_BYTES),
        recv_ring_bytes=or_default("recv_ring_bytes", recv_ring_bytes, MAX_RING_BYTES),
        backlog=or_default("backlog", backlog, MAX_UINT32),
        compression=_mode("compression", compression, {"off": OFF, "on": ON, "auto": AUTO}),
        multicast=_mode("multicast", multicast, {"off": OFF, "auto": AUTO}),
    )
