"""A client in a container, which shares nothing with its host's daemon but the run directory."""

import json
import signal

import pytest

from braidlab import build, topology
from braidlab.cable import Cable
from braidlab.system import wait_until
from braidlab.units import GBIT, MIB

UID = 54321

# Makes a root that holds the system's programs, Braid's client side and the run directory, all read-only.
ENTER = f"""
root=$1 run_dir=$2 command=$3 library=$4; shift 4
mount -t tmpfs -o mode=755 container "$root"
cd "$root"
mkdir -p usr opt proc run/braid
ln -s usr/bin usr/lib usr/lib64 usr/sbin .
install -m 755 "$command" "$library" opt
mount --bind -o ro /usr usr
mount --bind -o ro "$run_dir" run/braid
mount -t proc proc proc
mount -o remount,ro "$root"
exec env -i PATH=/opt:/usr/bin:/usr/sbin LD_LIBRARY_PATH=/opt chroot . \\
    setpriv --reuid {UID} --regid {UID} --clear-groups --no-new-privs --pdeathsig KILL "$@"
"""

# One process for the whole test, as a training job would be. It listens anew whenever it loses the daemon.
ECHO_SERVER = """
import ctypes, sys, time
from ctypes import c_size_t, c_void_p

braid = ctypes.CDLL("libbraid.so.0")
braid.braid_listen.restype = braid.braid_accept.restype = c_void_p
buffer = ctypes.create_string_buffer(65536)
while True:
    if not (listener := c_void_p(braid.braid_listen(7000, None))):
        time.sleep(0.02)
        continue
    print("listening", file=sys.stderr, flush=True)
    while stream := c_void_p(braid.braid_accept(listener, 0)):
        while (size := braid.braid_recv(stream, buffer, c_size_t(len(buffer)), 0)) > 0:
            braid.braid_send(stream, buffer, c_size_t(size), 0)
        braid.braid_close(stream)
    braid.braid_close(listener)
"""


@pytest.fixture
def hosts(lab):
    hosts = topology.direct(lab, [Cable(GBIT)])
    topology.start_daemons(hosts, paths=1)
    return hosts


def in_container(host, root) -> list:
    namespaces = ["unshare", "--mount", "--pid", "--net", "--ipc", "--uts", "--fork", "--kill-child"]
    library = build.build_dir() / "libclient/libbraid.so.0"
    return [*namespaces, "sh", "-ec", ENTER, "sh", root, host.run_dir, build.program("braid"), library]


def test_a_contained_user_reads_the_status_but_changes_nothing(hosts, tmp_path):
    host, braid = hosts[0], [*in_container(hosts[0], tmp_path), "braid"]
    status = json.loads(host.run(*braid, "status", "--json").stdout)
    assert [peer["name"] for peer in status["peers"]] == ["b"]
    assert "permission denied" in host.run(*braid, "rate", "train", "--weight", "2", check=False).stderr


def test_a_contained_client_works_before_and_after_the_daemon_restarts(hosts, tmp_path):
    a, b = hosts
    server = a.start(*in_container(a, tmp_path), "python3", "-c", ECHO_SERVER)
    text = "".join(f"{number:07}\n" for number in range(MIB))

    def assert_echoes() -> None:
        wait_until(lambda: server.log().count("listening") == len(a.daemons), "the server to listen")
        # Once the new daemon has a path, its peer has forgotten the old one.
        a.wait_for_paths(b, 1)
        b.wait_for_paths(a, 1)
        assert b.run("braid", "cat", "a", 7000, stdin=text).stdout == text

    assert_echoes()
    for number in (signal.SIGTERM, signal.SIGKILL):
        a.stop_daemon(number)
        a.start_daemon()
        assert_echoes()
    server.stop(signal.SIGKILL)
