"""Owns a braid_socket, and makes it safe to share between threads.

libbraid's own waits cannot be ended by another thread, so every call is made with BRAID_DONTWAIT and the
waiting is done here, in poll(). Python then runs signal handlers and retries after EINTR, as for a socket.
"""

import errno
import os
import select
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from braid._libbraid import calls

_Result = TypeVar("_Result")

_LONGEST_POLL_MS = (1 << 31) - 1


class Deadline:
    """When a call gives up. A time-out of None never passes, and one of 0 does not wait."""

    def __init__(self, timeout_s: float | None) -> None:
        self.may_wait = timeout_s != 0
        self._timeout_s = timeout_s
        self._start = time.monotonic()

    def left_ms(self) -> float | None:
        if self._timeout_s is None:
            return None
        left_s = self._start + self._timeout_s - time.monotonic()
        if left_s <= 0:
            raise TimeoutError(f"timed out after {self._timeout_s:g} s") from None
        return min(left_s * 1000, _LONGEST_POLL_MS)


class Handle:
    """The socket is freed once it is closed and the last call on it has returned."""

    def __init__(self, pointer: int) -> None:
        self.closed = False
        self.descriptor: int = calls().fd(pointer)
        self.service: int = calls().service(pointer)
        self._pointer = pointer
        self._unfreed = [pointer]
        self._free = calls().close
        self._process = os.getpid()
        self._users: set[object] = set()
        self._wakers: set[int] = set()
        # The locks are reentrant because a signal handler may use the socket. None is held during a wait.
        self._wakers_lock = threading.RLock()
        self._direction_locks = {select.POLLIN: threading.RLock(), select.POLLOUT: threading.RLock()}

    @property
    def inherited(self) -> bool:
        return self._process != os.getpid()

    def require_usable(self) -> None:
        if self.closed:
            raise OSError(errno.EBADF, "the socket is closed") from None
        if self.inherited:
            raise OSError(errno.EBADF, "the socket belongs to the parent process: after fork, make a new one")

    def call(self, attempt: Callable[[int], _Result], direction: int, deadline: Deadline) -> _Result:
        """Repeats `attempt(pointer)` until it does not block. `direction` is POLLIN or POLLOUT."""
        user = object()
        try:
            # We register and then look at `closed`; close() does the reverse. One always sees the other.
            self._users.add(user)
            while True:
                self.require_usable()
                try:
                    with self._direction_locks[direction]:
                        return attempt(self._pointer)
                except BlockingIOError:
                    if not deadline.may_wait:
                        raise
                self._wait(direction, deadline.left_ms())
        finally:
            self._users.discard(user)
            self._free_if_unused()

    def close(self) -> None:
        self.closed = True
        if not self.inherited:
            with self._wakers_lock:
                for waker in self._wakers:
                    os.eventfd_write(waker, 1)
        self._free_if_unused()

    def _wait(self, direction: int, timeout_ms: float | None) -> None:
        waker = os.eventfd(0)
        try:
            with self._wakers_lock:
                self._wakers.add(waker)
            if not self.closed:
                poll = select.poll()
                poll.register(self.descriptor, direction)
                poll.register(waker, select.POLLIN)
                poll.poll(timeout_ms)
        finally:
            with self._wakers_lock:
                self._wakers.discard(waker)
            os.close(waker)

    def _free_if_unused(self) -> None:
        if self.closed and not self._users:
            try:
                pointer = self._unfreed.pop()  # Atomic, so only one thread gets it.
            except IndexError:
                return
            self._free(pointer)
