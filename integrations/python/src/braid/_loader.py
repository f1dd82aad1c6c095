"""Finds Braid's shared libraries where the dynamic loader looks."""

import ctypes
from typing import Any


class Library:
    def __init__(self, name: str) -> None:
        complaints = []
        for file in (f"lib{name}.so.0", f"lib{name}.so"):
            try:
                self._blocking = ctypes.CDLL(file, use_errno=True)
            except OSError as error:
                complaints.append(str(error))
                continue
            self._quick = ctypes.PyDLL(file, use_errno=True)
            self._file = file
            return
        raise ImportError(
            f"cannot load lib{name}.so.0 ({'; '.join(complaints)}): install Braid and run ldconfig,"
            " or add the library's folder to LD_LIBRARY_PATH"
        )

    def blocking(self, name: str, result: type | None, *arguments: type) -> Any:
        """A function that lets other threads run."""
        return self._declare(self._blocking, name, result, arguments)

    def quick(self, name: str, result: type | None, *arguments: type) -> Any:
        """A function that keeps the GIL, since winning it back from a busy thread takes 5 ms."""
        return self._declare(self._quick, name, result, arguments)

    def _declare(
        self, library: ctypes.CDLL, name: str, result: type | None, arguments: tuple[type, ...]
    ) -> Any:
        try:
            function = library[name]
        except AttributeError:
            raise ImportError(
                f"{self._file} has no {name}: upgrade Braid to this package's version"
            ) from None
        function.restype = result
        function.argtypes = arguments
        return function
