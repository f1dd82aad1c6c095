"""When something happened in one of a lab's programs. They all share this machine's clock."""

import time
from typing import NamedTuple, Self

from braidlab.bench.machine import THIS_MACHINE
from braidlab.bench.timeline import Window


class Moment(NamedTuple):
    seconds: float
    busy_seconds: float  # Of the machine's CPUs, so far.

    @classmethod
    def now(cls) -> Self:
        return cls(time.monotonic(), THIS_MACHINE.busy_seconds())

    def until(self, end: "Moment") -> Window:
        return Window(self.seconds, end.seconds, max(end.busy_seconds - self.busy_seconds, 0))
