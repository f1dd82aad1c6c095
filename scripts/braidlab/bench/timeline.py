"""When a receiver got its bytes. Times are seconds on the monotonic clock."""

import bisect
import itertools
from dataclasses import dataclass
from typing import Self

from braidlab.system import LabError

# Bytes that waited behind a gap can land just inside a window, so a true share may pass 1 by a little.
_MOST_THAT_CABLES_CARRY = 1.05


def possible_share(share: float) -> float:
    """Passes on a share of the shaped rate, unless no cable could have carried it."""
    if share > _MOST_THAT_CABLES_CARRY:
        raise LabError(f"the lab is broken: {share:.0%} of the shaped rate arrived")
    return share


@dataclass(frozen=True)
class Window:
    start: float
    end: float

    @property
    def seconds(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class Timeline:
    times: list[float]
    totals: list[int]

    @classmethod
    def parse(cls, sink_output: str) -> Self:
        samples = [line.split() for line in sink_output.splitlines()]
        return cls([int(time) / 1e9 for time, _ in samples], [int(total) for _, total in samples])

    def _total_at(self, time: float) -> int:
        count = bisect.bisect_right(self.times, time)
        return self.totals[count - 1] if count else 0

    def bytes_in(self, window: Window) -> int:
        return self._total_at(window.end) - self._total_at(window.start)

    def share(self, window: Window, line_rate: int) -> float:
        """Payload as a share of `line_rate`, which is in bits per second."""
        return possible_share(self.bytes_in(window) * 8 / window.seconds / line_rate)

    def longest_stall(self, window: Window) -> float:
        inside = (time for time in self.times if window.start < time < window.end)
        return max(
            later - earlier for earlier, later in itertools.pairwise([window.start, *inside, window.end])
        )
