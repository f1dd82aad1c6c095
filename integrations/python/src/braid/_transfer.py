"""One multicast buffer on its way, which outlives a call that Ctrl-C ends."""

import ctypes
import threading
from dataclasses import dataclass, field
from typing import Any

from braid._buffer import Pinned


@dataclass(eq=False)
class Transfer:
    """It keeps its buffer alive, since the library knows an interrupted one by its address."""

    buffer: Any
    size: int
    tag: int
    ours: bool = False  # The buffer is a bytearray of `size` bytes that no caller has.
    results: list[int] = field(default_factory=list)  # Of the library's calls for it.
    thread: int = field(default_factory=threading.get_ident)

    @property
    def done(self) -> bool:
        return bool(self.results) and self.results[-1] >= 0

    def contents(self) -> bytearray:
        if self.ours:
            own: bytearray = self.buffer
            return own
        with Pinned(self.buffer) as (address, size):
            return bytearray((ctypes.c_char * min(size, self.size)).from_address(address))

    def secure(self) -> None:
        """Once it is done, its caller may use the buffer for something else before the next call."""
        if self.done and not self.ours:
            self.buffer, self.ours = self.contents(), True

    def copy_to(self, target: int) -> None:
        with Pinned(self.buffer) as (address, size):
            if address != target:
                ctypes.memmove(target, address, min(size, self.size))

    def is_repeated_by(self, later: "Transfer") -> bool:
        if (later.thread, later.tag, later.size) != (self.thread, self.tag, self.size):
            return False
        try:
            return later.buffer is self.buffer or later.contents() == self.contents()
        except ValueError:  # Ours was a view, and has been released. The library will compare the addresses.
            return False
