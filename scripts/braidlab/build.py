"""Where the programs under test are."""

import os
import subprocess
import sys
from pathlib import Path

from braidlab.system import LabError

SOURCE_DIR = Path(__file__).resolve().parents[2]

_PROGRAMS = {
    "braidd": "daemon/runtime",
    "braid": "cli",
    "braid-example": "examples",
    "braid-load": "tests/lab",
    "braid-pattern": "tests/lab",
}


def build_dir() -> Path:
    return Path(os.environ.get("BRAID_BUILD_DIR") or SOURCE_DIR / "build").resolve()


def program_dirs() -> list[Path]:
    return [build_dir() / folder for folder in sorted(set(_PROGRAMS.values()))]


def program(name: str) -> Path:
    path = build_dir() / _PROGRAMS[name] / name
    if not path.exists():
        raise LabError(f"{path} is not built: run scripts/build, or set BRAID_BUILD_DIR")
    return path


def set_up_and_build() -> None:
    """Installs what is missing and builds, leaving standard output to the caller."""
    for script in ("setup", "build"):
        if subprocess.run([SOURCE_DIR / "scripts" / script], stdout=sys.stderr, check=False).returncode != 0:
            raise LabError(f"scripts/{script} failed")
