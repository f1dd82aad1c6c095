"""Runs a command in which closing standard output fails with EIO, as it can on NFS: COMMAND..."""

import ctypes
import errno
import os
import platform
import struct
import sys

CLOSE = {"x86_64": 3, "aarch64": 57}[platform.machine()]
PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 22, 2
LOAD, SKIP_UNLESS_EQUAL, RETURN = 0x20, 0x15, 0x06
CALL_NUMBER, FIRST_ARGUMENT = 0, 16
FAIL, ALLOW = 0x0005_0000, 0x7FFF_0000

steps = [
    (LOAD, 0, 0, CALL_NUMBER),
    (SKIP_UNLESS_EQUAL, 0, 3, CLOSE),
    (LOAD, 0, 0, FIRST_ARGUMENT),
    (SKIP_UNLESS_EQUAL, 0, 1, sys.stdout.fileno()),
    (RETURN, 0, 0, FAIL | errno.EIO),
    (RETURN, 0, 0, ALLOW),
]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
program = struct.pack("HP", len(steps), ctypes.addressof(code))
assert ctypes.CDLL(None).prctl(PR_SET_SECCOMP, ctypes.c_ulong(SECCOMP_MODE_FILTER), program) == 0
os.execvp(sys.argv[1], sys.argv[1:])
