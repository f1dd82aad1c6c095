"""The benchmark's arithmetic."""

import pytest

from braidlab.bench.balancing import jain_index
from braidlab.bench.experiment import Metric
from braidlab.bench.results import Row
from braidlab.bench.timeline import Timeline, Window
from braidlab.system import LabError

# A thousand bytes each second, except between the third and the sixth.
TIMELINE = Timeline.parse("".join(f"{s}000000000 {n}000\n" for n, s in enumerate([1, 2, 3, 6, 7], 1)))


def test_a_share_counts_only_the_bytes_within_its_window():
    assert TIMELINE.share(Window(1, 3), line_rate=16_000) == 0.5


def test_a_rate_above_the_shaped_one_is_a_broken_lab():
    with pytest.raises(LabError, match="broken"):
        TIMELINE.share(Window(1, 3), line_rate=4000)


def test_the_longest_stall_includes_one_that_never_ended():
    assert TIMELINE.longest_stall(Window(1, 7)) == 3
    assert TIMELINE.longest_stall(Window(1, 12)) == 5


def test_jains_index_runs_from_one_over_n_to_one():
    assert jain_index([2, 2, 2, 2]) == 1
    assert jain_index([5, 0, 0, 0]) == 0.25


def test_the_ratio_is_above_one_where_braid_is_better_either_way():
    rate = Row(Metric("rate", "share", target=0.9), [0.1, 0.8, 0.9], [0.4], "MPTCP")
    stall = Row(Metric("stall", "ms", higher_is_better=False, target=50), [20], [100], "MPTCP")
    assert (rate.ratio, rate.met) == (2, False)
    assert (stall.ratio, stall.met) == (5, True)


def test_a_skipped_baseline_leaves_the_ratio_and_its_target_open():
    row = Row(Metric("message", "ms", higher_is_better=False, target_ratio=1), [3], [], "MPTCP")
    assert (row.baseline, row.ratio, row.met) == (None, None, None)
