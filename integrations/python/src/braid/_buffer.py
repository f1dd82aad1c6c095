"""The address of any contiguous buffer. ctypes' own `from_buffer` refuses read-only ones."""

import ctypes
from ctypes import POINTER, c_int, c_ssize_t, c_void_p, py_object

_PYBUF_SIMPLE = 0


class _PyBuffer(ctypes.Structure):
    _fields_ = (
        ("buf", c_void_p),
        ("obj", c_void_p),
        ("len", c_ssize_t),
        ("itemsize", c_ssize_t),
        ("readonly", c_int),
        ("ndim", c_int),
        ("format", c_void_p),
        ("shape", c_void_p),
        ("strides", c_void_p),
        ("suboffsets", c_void_p),
        ("internal", c_void_p),
    )


# Prototypes of our own, since the attributes of ctypes.pythonapi are shared with other packages.
_get = ctypes.PYFUNCTYPE(c_int, py_object, POINTER(_PyBuffer), c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release = ctypes.PYFUNCTYPE(None, POINTER(_PyBuffer))(("PyBuffer_Release", ctypes.pythonapi))


class Pinned:
    """Gives a buffer's address and size in bytes. Within the block, it can be neither resized nor freed."""

    def __init__(self, owner: object, *, writable: bool = False) -> None:
        self._owner = owner
        self._writable = writable
        self._view = _PyBuffer()

    def __enter__(self) -> tuple[int, int]:
        _get(py_object(self._owner), self._view, _PYBUF_SIMPLE)
        if self._writable and self._view.readonly:
            _release(self._view)
            raise TypeError(f"a writable buffer is required, and this {type(self._owner).__name__} is not")
        return self._view.buf or 0, self._view.len

    def __exit__(self, *exception: object) -> None:
        _release(self._view)
