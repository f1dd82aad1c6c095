"""<braid/multicast.h> in ctypes."""

import functools
import itertools
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

from braid._libbraid import Options, checked
from braid._loader import Library


def _recorded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Gives `function` a first argument: a list, to which its result is added.

    Python runs signal handlers as soon as a C function returns, and an exception of theirs loses the result.
    Between `starmap` and `extend` no Python code runs, and so no handler.
    """

    def call(results: list[Any], *arguments: object) -> Any:
        results.extend(itertools.starmap(function, [arguments]))
        return results[-1]

    return call


class Calls:
    """The library's functions, without their prefix. A failure raises the OSError for its errno.

    Those that cannot be repeated once they have succeeded are `_recorded`.
    """

    def __init__(self) -> None:
        library = Library("braid-collectives")
        blocking, quick = library.blocking, library.quick
        end, options, number = c_void_p, POINTER(Options), POINTER(c_uint64)
        receivers = (POINTER(c_char_p), POINTER(c_uint16), c_size_t)
        check = functools.partial(checked, last_error=quick("braid_multicast_last_error", c_char_p))

        self.open = check(_recorded(blocking("braid_multicast_open", end, *receivers, options)))
        self.send = check(
            _recorded(blocking("braid_multicast_send", c_int, end, c_void_p, c_size_t, c_uint64))
        )
        self.dropped = check(quick("braid_multicast_dropped", c_char_p, end, c_size_t))
        self.chained = check(quick("braid_multicast_chained", c_int, end))
        self.accept = check(_recorded(blocking("braid_multicast_accept", end, c_void_p, options)))
        self.next = check(blocking("braid_multicast_next", c_int, end, number, number))
        self.recv = check(_recorded(blocking("braid_multicast_recv", c_int, end, c_void_p, c_size_t)))
        self.set_timeout = check(quick("braid_multicast_set_timeout", c_int, end, c_uint32))
        self.abort = check(blocking("braid_multicast_abort", c_int, end, c_char_p))
        self.close = blocking("braid_multicast_close", c_int, end)


@functools.cache
def calls() -> Calls:
    return Calls()
