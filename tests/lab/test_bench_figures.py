"""The benchmark's arithmetic."""

import pytest

from braidlab.bench.balancing import jain_index
from braidlab.bench.experiment import Metric
from braidlab.bench.fairness import worst_error
from braidlab.bench.results import Row, table
from braidlab.bench.timeline import Timeline, Window
from braidlab.system import LabError
from braidlab.units import KIB, MBIT
from braidlab.usage import resident_beyond_packet_buffers

# A thousand bytes each second, except between the third and the sixth.
TIMELINE = Timeline.parse("".join(f"{s}000000000 {n}000\n" for n, s in enumerate([1, 2, 3, 6, 7], 1)))


def test_a_share_counts_only_the_bytes_within_its_window():
    assert TIMELINE.share(Window(1, 3), line_rate=16_000).value == 0.5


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


@pytest.mark.parametrize(
    ("share", "ratio", "met"), [(0.4, 2, False), (0.48, 2.4, True), (0.52, 2.4, True), (0.9, 0.5, False)]
)
def test_a_target_with_a_tolerance_is_missed_on_either_side(share, ratio, met):
    row = Row(Metric("even", "fraction", target=0.5, tolerance=0.025), [share], [0.2], "MPTCP")
    assert (row.ratio, row.met) == (pytest.approx(ratio), met)


def test_a_row_with_no_baseline_says_so_and_is_still_judged():
    row = Row(
        Metric("memory", "MiB", higher_is_better=False, target=64, has_baseline=False), [30], [], "none"
    )
    assert table([row.as_json()]).splitlines()[1].split() == [
        "memory",
        "MiB",
        "30.0",
        "-",
        "none",
        "-",
        "<=",
        "64",
        "met",
    ]


@pytest.mark.parametrize(
    ("mbits", "error"),
    [((100, 200, 400, 100), 0), ((90, 200, 410, 100), 0.1), ((100, 200, 400, 107), 0.07), ((0, 0, 0, 0), 1)],
)
def test_the_fairness_error_is_that_of_the_application_furthest_from_its_ideal(mbits, error):
    rates = {
        app: rate * MBIT for app, rate in zip(("light", "medium", "heavy", "capped"), mbits, strict=True)
    }
    assert worst_error(rates) == pytest.approx(error)


def test_resident_memory_leaves_out_packet_buffers_and_nothing_else():
    resident_kib = {
        "/memfd:nohuge (deleted)": 8000,
        "socket:[77]": 4000,
        "[heap]": 300,
        "/lib/libc.so.6": 20,
        "": 1,
    }
    smaps = "".join(
        f"7f00-7fff rw-p 00000000 00:00 0    {name}\nSize:   9000 kB\nRss:   {kib} kB\nPss:   1 kB\n"
        for name, kib in resident_kib.items()
    )
    assert resident_beyond_packet_buffers(smaps) == 321 * KIB
