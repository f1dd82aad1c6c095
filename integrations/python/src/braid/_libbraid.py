"""<braid/braid.h> in ctypes."""

import ctypes
import functools
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_ssize_t, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

from braid._loader import Library

DONTWAIT = 0x40
OFF, ON, AUTO = 1, 2, 3


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_uint32),
        ("connect_flags", c_uint32),
        ("app", c_char_p),
        ("run_dir", c_char_p),
        ("send_ring_bytes", c_uint32),
        ("recv_ring_bytes", c_uint32),
        ("backlog", c_uint32),
        ("connect_timeout_ms", c_uint32),
        ("send_timeout_ms", c_uint32),
        ("recv_timeout_ms", c_uint32),
        ("compression", c_uint32),
        ("multicast", c_uint32),
    )


class HostRecord(ctypes.Structure):
    pass


HostRecord._fields_ = (
    ("name", c_char_p),
    ("addresses", POINTER(c_char_p)),
    ("address_count", c_size_t),
    ("peers", POINTER(POINTER(HostRecord))),
    ("peer_count", c_size_t),
    ("bits_per_second", c_uint64),
    ("round_trip_ns", c_uint64),
    ("links_up", c_uint32),
    ("port_bits", c_uint64),
    ("uptime_ms", c_uint64),
    ("relays", c_uint32),
)


def checked(function: Callable[..., Any], last_error: Callable[[], bytes]) -> Callable[..., Any]:
    """Turns a result of NULL or -1 into the OSError for its errno."""

    def call(*arguments: object) -> Any:
        result = function(*arguments)
        failed = result < 0 if isinstance(result, int) else not (result or result == b"")
        if failed:
            raise OSError(ctypes.get_errno(), text(last_error()))
        return result

    return call


class Calls:
    """The library's functions, without their prefix. A failure raises the OSError for its errno."""

    def __init__(self) -> None:
        library = Library("braid")
        blocking, quick = library.blocking, library.quick
        socket, options, host = c_void_p, POINTER(Options), POINTER(HostRecord)
        number = POINTER(c_uint64)
        check = functools.partial(checked, last_error=quick("braid_last_error", c_char_p))

        self.listen = check(blocking("braid_listen", socket, c_uint16, options))
        self.accept = check(blocking("braid_accept", socket, socket, c_int))
        self.connect = check(blocking("braid_connect", socket, c_char_p, c_uint16, options))
        self.finish_connect = check(quick("braid_finish_connect", c_int, socket, c_int))
        self.send = check(blocking("braid_send", c_ssize_t, socket, c_void_p, c_size_t, c_int))
        self.recv = check(blocking("braid_recv", c_ssize_t, socket, c_void_p, c_size_t, c_int))
        self.peek = check(quick("braid_peek", c_ssize_t, socket, POINTER(c_void_p), c_size_t, c_int))
        self.release = check(quick("braid_release", c_int, socket, c_size_t))
        self.begin_message = check(quick("braid_begin_message", c_int, socket, c_uint64, c_uint64, c_int))
        self.next_message = check(quick("braid_next_message", c_int, socket, number, number, c_int))
        self.set_coflow = check(quick("braid_set_coflow", c_int, socket, c_uint64, c_uint64))
        self.shutdown = check(quick("braid_shutdown", c_int, socket))
        self.close = blocking("braid_close", c_int, socket)
        self.fd = check(quick("braid_fd", c_int, socket))
        self.set_timeouts = check(quick("braid_set_timeouts", c_int, socket, c_uint32, c_uint32))
        self.service = check(quick("braid_service", c_int, socket))
        self.peer_name = check(quick("braid_peer_name", c_char_p, socket))
        self.query = check(blocking("braid_query", host, options))
        self.free_host = quick("braid_free_host", None, host)


@functools.cache
def calls() -> Calls:
    """Loaded on first use: PyTorch imports this package even into programs that do not use Braid."""
    return Calls()


def text(raw: bytes) -> str:
    return raw.decode(errors="replace")
