"""Hands out buffers from one process to many: by IP multicast, or else down a chain of the receivers."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import select
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from braid import _arguments, _libbraid
from braid._buffer import Pinned
from braid._libmulticast import calls
from braid._listener import Listener

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

__all__ = ["Receiver", "Sender", "accept", "connect"]

_Self = TypeVar("_Self", bound="_End")


def _through_signals(call: Callable[[], Any]) -> Any:
    """Python runs the handlers between two attempts, so Ctrl-C ends the call and other signals do not."""
    while True:
        with contextlib.suppress(InterruptedError):
            return call()


class _End:
    def __init__(self, pointer: int) -> None:
        self._pointer: int | None = pointer
        # The library allows one thread at a time. Reentrant, because a signal handler may close.
        self._lock = threading.RLock()
        self._unfinished: list[object] = []

    def abort(self, reason: str | None = None) -> None:
        """Gives up and closes. A sender's receivers fail with ECANCELED, and a receiver is dropped."""
        encoded = None if reason is None else _arguments.string("reason", reason)
        with contextlib.suppress(OSError):  # It has ended already.
            self._call(calls().abort, encoded)
        self.close()

    def close(self) -> None:
        """Waits for a call that another thread is making."""
        with self._lock:
            pointer, self._pointer = self._pointer, None
            if pointer is not None:
                calls().close(pointer)
            self._unfinished.clear()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
        else:
            self.abort(f"it raised {kind.__name__}")

    def __del__(self) -> None:
        if getattr(self, "_pointer", None) is not None:
            self.close()
            warnings.warn(f"unclosed {self!r}", ResourceWarning, stacklevel=2, source=self)

    def _call(self, function: Callable[..., Any], *arguments: object) -> Any:
        def attempt() -> Any:
            if self._pointer is None:
                raise OSError(errno.EBADF, f"the {type(self).__name__.lower()} is closed")
            try:
                return function(self._pointer, *arguments)
            except BlockingIOError as error:
                raise TimeoutError(error.strerror) from None

        with self._lock:
            return _through_signals(attempt)

    def _move(self, buffer: object, function: Callable[..., Any], *arguments: object) -> Any:
        """The library knows an interrupted buffer by its address, so no other may be given that address."""
        with self._lock:
            self._unfinished.append(buffer)
            result = self._call(function, *arguments)
            self._unfinished.clear()
            return result


class Sender(_End):
    """Made by `connect`."""

    def __init__(self, pointer: int, receivers: list[tuple[str, int]]) -> None:
        super().__init__(pointer)
        self._receivers = receivers
        self._last_report: tuple[dict[tuple[str, int], str], bool] = {}, False

    @property
    def dropped(self) -> dict[tuple[str, int], str]:
        """The receivers that were dropped, each with the reason."""
        return self._report()[0]

    @property
    def chained(self) -> bool:
        """Whether the latest buffer went down the chain. Before any, what `connect` found."""
        return self._report()[1]

    def send(self, data: ReadableBuffer, /, tag: int = 0) -> int:
        """Returns once every receiver that is left has all of `data`, and gives how many those are."""
        tag = _arguments.integer("tag", tag, _arguments.MAX_UINT64)
        with Pinned(data) as (address, size):
            count: int = self._move(data, calls().send, address, size, tag)
        return count

    def close(self) -> None:
        """The receivers see a clean end. `dropped` and `chained` stay readable."""
        with contextlib.suppress(OSError):  # A forked child can only close.
            self._report()
        super().close()

    def _report(self) -> tuple[dict[tuple[str, int], str], bool]:
        with self._lock:
            if self._pointer is not None:
                reasons = (self._call(calls().dropped, index) for index in range(len(self._receivers)))
                dropped = zip(self._receivers, map(_libbraid.text, reasons), strict=True)
                self._last_report = (
                    {who: why for who, why in dropped if why},
                    bool(self._call(calls().chained)),
                )
            return self._last_report


class Receiver(_End):
    """Made by `accept`. Others may get their buffers through it, so it needs its own thread or process."""

    def __init__(self, pointer: int) -> None:
        super().__init__(pointer)
        self._body: bytearray | None = None  # Of a recv that was interrupted.

    def settimeout(self, timeout: float | None, /) -> None:
        """Seconds that each later call may wait for a buffer to begin. None is for ever."""
        self._call(calls().set_timeout, _arguments.milliseconds("timeout", timeout))

    def peek(self) -> tuple[int, int] | None:
        """Waits for the next buffer, and returns its size and tag, or None once the sender has closed."""
        size, tag = ctypes.c_uint64(), ctypes.c_uint64()
        return (size.value, tag.value) if self._call(calls().next, size, tag) else None

    def recv(self) -> tuple[bytearray, int] | None:
        """The next buffer and its tag, or None once the sender has closed."""
        with self._lock:
            if (header := self.peek()) is None:
                return None
            if self._body is None or len(self._body) != header[0]:
                self._body = bytearray(header[0])
            body = self._body
            self.recv_into(body)
            return body, header[1]

    def recv_into(self, buffer: WriteableBuffer, /) -> tuple[int, int] | None:
        """Like `recv`, but fills the start of `buffer`, and returns the size and the tag."""
        with self._lock, Pinned(buffer, writable=True) as (address, room):
            if (header := self.peek()) is None:
                return None
            if header[0] > room:
                raise ValueError(f"the next buffer has {header[0]} bytes, and there is room for {room}")
            self._move(buffer, calls().recv, address, header[0])
            self._body = None
            return header

    def __iter__(self) -> Iterator[tuple[bytearray, int]]:
        return iter(self.recv, None)


def connect(
    receivers: Iterable[tuple[str, int]],
    *,
    connect_timeout: float | None = None,
    send_timeout: float | None = None,
    multicast: _arguments.Multicast | None = None,
    compression: _arguments.Compression | None = None,
    app: str | None = None,
    run_dir: _arguments.RunDir | None = None,
) -> Sender:
    """Returns once each receiver, a host and a service, has called `accept` or been dropped.

    One is dropped if it does not accept within `connect_timeout` (30 s), or if a buffer waits for it for
    `send_timeout` (5 minutes).
    """
    places = [(host, _arguments.service(service)) for host, service in receivers]
    hosts = (ctypes.c_char_p * len(places))(*(_arguments.string("host", host) for host, _ in places))
    services = (ctypes.c_uint16 * len(places))(*(service for _, service in places))
    options = _arguments.options(app=app, run_dir=run_dir, compression=compression, multicast=multicast)
    options.connect_timeout_ms = _arguments.milliseconds("connect_timeout", connect_timeout)
    options.send_timeout_ms = _arguments.milliseconds("send_timeout", send_timeout)
    return Sender(calls().open(hosts, services, len(places), options), places)


def accept(listener: Listener, /) -> Receiver:
    """Waits for the next sender, within the listener's time-out. The receiver has no time-out."""

    def attempt(pointer: int) -> Receiver:
        # The call has no BRAID_DONTWAIT. The real wait is the listener's, which close() can end.
        _libbraid.calls().set_timeouts(pointer, 0, 1)
        return Receiver(_through_signals(lambda: calls().accept(pointer, listener._options)))

    if not isinstance(listener, Listener):
        raise TypeError(f"listener must come from braid.listen, not be a {type(listener).__name__}")
    return listener._handle.call(attempt, select.POLLIN, listener._deadline())
