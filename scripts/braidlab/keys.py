"""Cluster keys for a lab's hosts."""

from pathlib import Path

from braidlab import build, system


def new_key(file: Path) -> Path:
    """Returns `file`, for a daemon's `key_file` setting."""
    system.run([build.program("braid"), "keygen", file])
    return file
