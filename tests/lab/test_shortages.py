"""A user at a limit, or a daemon that runs short, fails a request and nothing else."""

import errno
import json
import re
import resource
from contextlib import contextmanager
from pathlib import Path

import pytest

from braidlab import topology
from braidlab.cable import Cable
from braidlab.system import wait_until
from braidlab.units import KIB, MBIT, MIB
from clients import assert_rests, leaving_nothing, raw_client
from traffic import End, assert_delivers, connect, flowing, listen, new_service

RATE = 400 * MBIT
GREEDY_USERS = (60001, 60002)


def two_hosts(lab, driver="af_packet"):
    hosts = topology.direct(lab, [Cable(RATE, mtu=1500)])
    for host in hosts:
        host.driver = driver
    topology.start_daemons(hosts, paths=1)
    return hosts


@contextmanager
def limited(host, kind, soft):
    before = resource.prlimit(host.daemon.pid, kind)
    resource.prlimit(host.daemon.pid, kind, (soft, before[1]))
    try:
        yield
    finally:
        resource.prlimit(host.daemon.pid, kind, before)


def test_greedy_users_leave_descriptors_for_the_others(lab):
    a, b = two_hosts(lab)
    service = new_service()
    with limited(a, resource.RLIMIT_NOFILE, 1024), raw_client(b, "never_accepts", "a", service):
        for deed in ("hoards_connections", "hoards_listeners", "hoards_streams"):
            with (
                leaving_nothing(a),
                raw_client(a, deed, "b", service, GREEDY_USERS[0]) as (count, error, text),
                raw_client(a, deed, "b", service, GREEDY_USERS[1]) as (next_count, _, _),
            ):
                assert error == errno.EMFILE
                assert "user 60001 has reached the limit of 576 of braidd's descriptors" in text
                assert count > next_count > 20
                assert_delivers(a, b, MIB)


@pytest.mark.parametrize(
    ("deed", "words"),
    [
        pytest.param("hoards_connections", "4096 processes", marks=pytest.mark.full),
        ("hoards_listeners", "4096 listeners"),
        pytest.param("hoards_streams", "8192 streams", marks=pytest.mark.full),
    ],
)
def test_a_user_reaches_each_stated_limit_and_is_told_so(lab, deed, words):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 17_000:
        pytest.skip("the limit on open files comes first")
    a, b = two_hosts(lab)
    service = new_service()
    with (
        raw_client(b, "never_accepts", "a", service),
        leaving_nothing(a),
        raw_client(a, deed, "b", service, GREEDY_USERS[0]) as (_, error, text),
    ):
        assert error == errno.EDQUOT
        assert f"limit of {words}" in text
        assert_delivers(a, b, MIB)


@pytest.mark.parametrize("driver", ["af_packet", "udp"])
def test_with_no_descriptor_left_requests_fail_and_streams_go_on(lab, driver):
    a, b = two_hosts(lab, driver)
    listening = listen(a, service := new_service())
    # Fewer than it has open, so it can open none.
    with flowing(a, b) as receiving, limited(a, resource.RLIMIT_NOFILE, 6):
        assert connect(b, a.name, service).outcome().error == "ECONNREFUSED"
        a.ip("link set eth0 alias changed")  # The daemon looks at the NIC again.
        receiving.wait_for_more()
    with limited(a, resource.RLIMIT_NOFILE, 6):
        queued = End(a, "listen", new_service())
        assert_rests(a)
        assert queued.process.log() == ""
    queued.process.wait_for_log("listening")
    assert connect(b, a.name, service, "--send", MIB).outcome().sent == MIB
    assert listening.outcome().received == MIB
    assert "is down" not in a.daemon.log()


def test_short_of_address_space_requests_fail_and_streams_go_on(lab):
    a, b = two_hosts(lab)
    a.status()  # The control service starts its threads.
    with flowing(a, b) as receiving, leaving_nothing(a, b):
        used = KIB * int(re.search(r"VmSize:\s+(\d+)", Path(f"/proc/{a.daemon.pid}/status").read_text())[1])
        service = new_service()
        with (
            limited(a, resource.RLIMIT_AS, used + 200 * MIB),
            raw_client(b, "never_accepts", "a", service),
            raw_client(a, "hoards_streams", "b", service) as (_, error, text),
        ):
            assert error == errno.ENOMEM
            assert "address space" in text
            receiving.wait_for_more()
            assert a.status()["name"] == a.name
    assert_delivers(a, b, MIB)


@pytest.mark.parametrize("driver", ["af_packet", "udp"])
def test_a_kernel_with_no_buffer_for_packets_only_delays_them(lab, driver):
    a, b = two_hosts(lab, driver)
    with flowing(a, b) as receiving:
        a.run("tc", "qdisc", "replace", "dev", "eth0", "root", "pfifo", "limit", 0)

        def drops():
            return json.loads(a.run("tc", "-json", "-statistics", "qdisc", "show", "dev", "eth0").stdout)[0][
                "drops"
            ]

        wait_until(drops, "the queue to refuse packets")
        assert_rests(a)
        a.nics[0].end.shape(RATE)
        receiving.wait_for_more()
