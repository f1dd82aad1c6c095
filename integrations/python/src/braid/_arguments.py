"""Checks what ctypes would silently truncate."""

import ctypes
import math
import numbers
import operator
import os

from braid._libbraid import Options

RunDir = str | os.PathLike[str]

MAX_RING_BYTES = 64 << 20
MAX_UINT32 = (1 << 32) - 1


def integer(name: str, value: int, highest: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}") from None
    if not 0 <= number <= highest:
        raise ValueError(f"{name} must be from 0 to {highest}, not {number}")
    return number


def service(value: int) -> int:
    return integer("service", value, 65535)


def string(name: str, value: str) -> bytes:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    if "\0" in value:
        raise ValueError(f"{name} must not contain a null character")
    return os.fsencode(value)


def timeout(value: float | None) -> float | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Real | float):
        raise TypeError(f"timeout must be a number of seconds or None, not {type(value).__name__}")
    if not 0 <= value < math.inf:
        raise ValueError(f"timeout must be finite and not negative, or None, not {value}")
    return float(value)


def options(
    *,
    run_dir: RunDir | None,
    app: str | None = None,
    send_ring_bytes: int | None = None,
    recv_ring_bytes: int | None = None,
    backlog: int | None = None,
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
    )
