"""What a stream and a listener have in common."""

import warnings
from typing import TypeVar

from braid import _arguments
from braid._handle import Deadline, Handle

_Self = TypeVar("_Self", bound="Socket")


class Socket:
    def __init__(self, handle: Handle, timeout: float | None) -> None:
        self._handle = handle
        self._timeout = timeout

    @property
    def service(self) -> int:
        """The service listened on or connected to."""
        return self._handle.service

    def fileno(self) -> int:
        """A descriptor for select, poll and selectors only: never read, write or close it. -1 once closed."""
        return -1 if self._handle.closed else self._handle.descriptor

    def gettimeout(self) -> float | None:
        return self._timeout

    def settimeout(self, timeout: float | None, /) -> None:
        """Seconds that each later call may wait. None is for ever; with 0, calls raise BlockingIOError."""
        self._handle.require_usable()
        self._timeout = _arguments.timeout(timeout)

    def setblocking(self, blocking: bool, /) -> None:
        self.settimeout(None if blocking else 0)

    def close(self) -> None:
        """Does not wait. What was sent is still delivered. Calls blocked in other threads fail with EBADF."""
        self._handle.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if hasattr(self, "_handle") and not self._handle.closed:
            complaint = f"unclosed {self!r}"
            self.close()
            if not self._handle.inherited:
                warnings.warn(complaint, ResourceWarning, stacklevel=2, source=self)

    def __repr__(self) -> str:
        return f"<braid.{type(self).__name__} service={self.service} fd={self.fileno()}>"

    def _deadline(self) -> Deadline:
        return Deadline(self._timeout)
