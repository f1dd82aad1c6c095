"""The benchmark's programs and its run between two hosts. No figure is judged, only that there is one."""

import json
import shlex

import pytest

from braidlab import build, topology
from braidlab.cable import Cable
from braidlab.cases.collectives import nccl
from braidlab.cases.host import streams
from braidlab.harness.flows import start_ends
from braidlab.harness.transports import Braid, Tcp
from braidlab.system import run
from braidlab.units import MBIT

BENCH = build.SOURCE_DIR / "scripts" / "bench"
QUICKLY = ["--json", "--runs", 1, "--no-build"]


def rows_by_case(output):
    return {row["case"]: row for row in json.loads(output)}


def bench_from(host, remote, *arguments):
    """`scripts/lab exec` stands for ssh, and the build folder for the installed library."""
    shell = shlex.join([str(BENCH.with_name("lab")), "exec", host.directory.parent.name])
    library = f"LD_LIBRARY_PATH={build.build_dir() / 'libclient'}"
    words = ["env", library, BENCH, "--remote", remote, "--remote-shell", shell, *QUICKLY, *arguments]
    return run(host.command(*words), check=False, timeout_s=120)


def test_between_two_hosts_it_uses_their_running_daemons_and_cables(lab):
    a, b = hosts = topology.direct(lab, [Cable(100 * MBIT)] * 2)
    topology.start_daemons(hosts, paths=2)
    result = bench_from(a, "b", "peak")
    assert result.returncode == 0, result.stderr
    row = rows_by_case(result.stdout)["peak"]
    assert (row["unit"], row["baseline_name"]) == ("Gbit/s", "TCP")
    assert 0 < row["braid"] < 0.3
    assert 0 < row["baseline"] < 0.15
    assert sum(port["tx_bytes"] for port in b.status()["ports"]) > row["braid"] * 1e9 / 8


def test_between_two_hosts_it_says_which_one_is_not_ready(lab):
    a, _ = topology.direct(lab, [Cable(100 * MBIT)])
    a.start_daemon()
    assert '"braid status --json" failed on b' in bench_from(a, "b").stderr
    assert "no shell on c" in bench_from(a, "c").stderr


@pytest.mark.full
@pytest.mark.usefixtures("root")
def test_every_speed_case_gives_both_sides_figures_and_a_rates_cost():
    cases = [
        "peak-dpdk",
        "peak-encrypted",
        "peak-zero-copy",
        "ceiling",
        "peak-udp",
        "small-messages",
        "peak-tls",
        "idle-streams",
    ]
    latencies = ["latency-loaded", "latency-idle"]
    rows = rows_by_case(run([BENCH, *cases, *latencies, *QUICKLY], timeout_s=300).stdout)
    assert all(rows[case]["ratio"] > 0 for case in [*cases, *latencies])
    for case in cases:
        assert rows[case]["braid_cpu_s_per_gb"] > 0
        assert rows[case]["baseline_cpu_s_per_gb"] > 0
    assert rows["peak-encrypted"]["braid"] == rows["peak-dpdk/keyed"]["braid"]
    assert rows["ceiling"]["braid"] == rows["peak-zero-copy"]["braid"]


@pytest.mark.full
@pytest.mark.usefixtures("root")
def test_every_case_for_costs_gives_both_sides_figures_without_avx512():
    cases = ["engine", "cpu-per-byte", "many-streams", "churn", "status-under-load"]
    rows = rows_by_case(run([BENCH, *cases, *QUICKLY, "--no-variants", "--no-avx512"], timeout_s=300).stdout)
    assert all(rows[case]["ratio"] > 0 for case in cases)


@pytest.mark.full
@pytest.mark.usefixtures("root")
def test_every_case_for_coflows_compression_and_multicast_gives_both_sides_figures():
    cases = ["coflow", "balanced", "compress-sparse", "compress-random", "compress-dense", "multicast"]
    rows = rows_by_case(run([BENCH, *cases, *QUICKLY], timeout_s=300).stdout)
    assert rows.keys() > {*cases, "multicast/chain"}
    assert all(row["ratio"] > 0 for row in rows.values())


@pytest.mark.full
@pytest.mark.usefixtures("root")
@pytest.mark.parametrize(
    "case",
    ["hierarchical", "square", "reorder", "aggregator", "int8", "local-sync", "straggler", "partition"],
)
def test_every_case_for_plans_and_training_helpers_gives_both_sides_figures(case):
    rows = rows_by_case(run([BENCH, case, *QUICKLY, "--no-variants"], timeout_s=300).stdout)
    assert rows[case]["ratio"] > 0


@pytest.mark.full
@pytest.mark.usefixtures("root")
@pytest.mark.parametrize(
    "case", ["busy-cpus", "jitter", "long-rtt", "route-change", "shared-uplink", "both-ways", "beside-tcp"]
)
def test_every_case_for_real_hosts_and_networks_gives_both_sides_figures(case):
    rows = rows_by_case(run([BENCH, case, *QUICKLY], timeout_s=300).stdout)
    assert rows[case]["met"] is not None
    assert rows[case]["braid"] > 0
    assert all(row["baseline"] is not None for row in rows.values() if row["baseline_name"] != "none")


@pytest.mark.full
@pytest.mark.usefixtures("root")
def test_the_nccl_case_faces_tcp_on_every_nic_and_mptcp_and_measures_the_nap():
    result = run([BENCH, "nccl-plugin", "nccl-plugin/nap", *QUICKLY, "--no-variants"], timeout_s=300)
    rows = rows_by_case(result.stdout)
    assert list(rows) == ["nccl-plugin", "nccl-plugin/nap", "nccl-plugin/nap-wait"]
    assert all(row["ratio"] > 0 for row in rows.values())
    assert "TCP, CUBIC, 2+2+2+2 channels x 4: " in result.stderr
    assert "MPTCP, 2 channels x 1: " in result.stderr


@pytest.mark.full
@pytest.mark.usefixtures("root")
def test_the_finetune_case_trains_the_example_until_its_loss_is_reached():
    result = run([BENCH, "finetune/int8", *QUICKLY, "--no-variants", "--no-baseline"], timeout_s=900)
    rows = rows_by_case(result.stdout)
    assert rows["finetune/int8"]["braid"] > 0
    assert 1 < rows["finetune/int8-steps"]["braid"] < 30


def test_the_model_of_nccls_sockets_loads_nics_by_their_channels_whatever_their_rates(lab):
    a, b = topology.direct(lab, [Cable(), Cable(100 * MBIT)])
    sockets = nccl.NcclSockets(Tcp(), [2, 1], sockets=2)
    for end in start_ends(sockets, a, ["source", "--seconds", 1], b, ["sink"]):
        end.finish()
    fast, slow = (b.traffic()[nic.device].total_bytes for nic in b.nics)
    # Each of the four channels on the fast cable may be eight messages ahead, and as many in its sockets.
    assert 0 < slow < fast < 2.1 * slow + 4 * 16 * 512 * 1024


@pytest.mark.full
@pytest.mark.usefixtures("root")
def test_braid_runs_alone_in_the_one_experiment_whose_row_is_named():
    rows = rows_by_case(run([BENCH, "route-change/after", *QUICKLY, "--no-baseline"], timeout_s=120).stdout)
    assert list(rows) == ["route-change", "route-change/after"]
    # Bytes fall within a window only if the receiver's own clock has been allowed for.
    assert rows["route-change/after"]["braid"] > 0
    assert rows["route-change/after"]["baseline"] is None


@pytest.mark.full
def test_streams_come_and_go_while_memory_is_measured(lab):
    hosts = topology.direct(lab, [Cable(200 * MBIT)] * 2)
    with Braid().ready(hosts):
        late, early, stream_count = streams.memory(hosts, Braid(), seconds=10)
    assert min(late, early) > 1
    assert stream_count > 10
