"""The packaged unit under systemd."""

from pathlib import Path

import pytest

from image import USER
from service import CONFIG, eventually
from transfer import MIB, Transfer, move_file

KEY = "/etc/braid/key"


@pytest.mark.parametrize(
    ("driver", "signal", "verdict"),
    [("af_xdp", "KILL", "signal"), ("pci", "KILL", "signal"), ("pci", "STOP", "watchdog")],
)
def test_a_daemon_that_is_killed_or_frozen_is_started_again(bond, a, b, driver, signal, verdict):
    bond("pci", driver)
    if verdict == "watchdog":
        drop_in = "/run/systemd/system/braid.service.d"
        b.guest.run(f"mkdir -p {drop_in}")
        b.guest.write(f"{drop_in}/watchdog.conf", "[Service]\nWatchdogSec=30\n")
        b.guest.run("systemctl daemon-reload && systemctl restart braid")
        b.guest.run(f"rm -r {drop_in}")
    old, invocation = b.unit("MainPID"), b.unit("InvocationID")
    b.guest.run(f"kill -{signal} {old}")
    eventually(lambda: b.unit("MainPID") not in (old, "0") and b.unit("ActiveState") == "active", "a restart")
    assert f"Failed with result '{verdict}'" in b.guest.run(f"journalctl INVOCATION_ID={invocation}").stdout
    b.wait_for_paths()
    move_file(b.guest, a.guest)


def test_the_daemon_runs_confined_and_any_user_reads_its_status(bond, a):
    bond()
    process = a.process_status()
    assert set(process["Uid"].split()) == {a.guest.run("id -u braid").stdout.strip()}
    assert (process["NoNewPrivs"], process["Seccomp"]) == ("1", "2")
    assert "Peer b" in a.guest.run("braid status", user=USER).stdout


def test_the_daemon_outweighs_jobs_and_its_worker_gets_ahead_of_busy_processes(bond, a, b):
    bond()
    assert a.guest.run("cat /sys/fs/cgroup/braid.service/cpu.weight").stdout.strip() == "1000"
    # Weighty enough to keep a worker waiting.
    a.guest.run(
        "systemd-run --unit hog --slice=-.slice -p CPUWeight=5000 timeout 180 sh -c 'while :; do :; done'"
    )
    try:
        names = a.guest.run(f"grep -ls braid-worker-0 /proc/{a.unit('MainPID')}/task/*/comm", check=False)
        worker = Path(names.stdout.strip()).parent.name
        transfer = Transfer(b.guest, a.guest, 8 * MIB)
        eventually(lambda: "SCHED_RR" in a.guest.run(f"chrt --pid {worker}").stdout, "a real-time worker")
    finally:
        a.guest.run("systemctl stop hog", check=False)
    transfer.finish()


def test_a_reload_applies_the_file_and_fails_on_a_mistake(bond, a):
    bond()
    daemon = a.unit("MainPID")
    original = a.guest.run(f"cat {CONFIG}").stdout
    try:
        a.guest.write(CONFIG, original + "apps: {train: {weight: 4}}\n")
        a.guest.run("systemctl reload braid")
        a.guest.write(CONFIG, original + "apps: {train: {wieght: 5}}\n")
        assert a.guest.run("systemctl reload braid", check=False).returncode != 0
    finally:
        a.guest.write(CONFIG, original)
    assert {app["name"]: app["weight"] for app in a.status()["apps"]}["train"] == 4
    assert a.unit("MainPID") == daemon


def test_the_unit_keeps_its_own_key_privately_and_over_a_restart(bond, a, b):
    bond()
    assert a.guest.run("cat /var/lib/braid/key", user=USER, check=False).returncode != 0
    assert "permission denied" in a.guest.run("braid invite", user=USER, check=False).stderr
    old = a.status()["key_ids"]
    a.guest.run("braid rekey")
    b.guest.run("systemctl restart braid")
    b.wait_for_paths()
    assert a.status()["key_ids"] == b.status()["key_ids"] != old


def test_a_key_installed_as_the_manual_says_is_read_at_the_start_and_at_a_reload(bond, a, b):
    def make_and_copy(name: str) -> str:
        """Returns the key's id."""
        line = a.guest.run(f"braid keygen {name} >/dev/null && cat {name}").stdout
        b.guest.run(f"umask 077 && cat >{name}", stdin=line)
        return line.split()[-1]

    def on_both(script: str) -> None:
        for service in (a, b):
            service.guest.run(script)

    bond("pci", "af_packet")
    try:
        old, new = make_and_copy("cluster.key"), make_and_copy("new.key")
        on_both(
            f"install -o braid -m 600 cluster.key {KEY} && echo 'key_file: {KEY}' >>{CONFIG}"
            " && systemctl restart braid"
        )
        assert a.status()["key_ids"] == [old]
        assert a.guest.run(f"cat {KEY}", user=USER, check=False).returncode != 0
        assert "braid.service cannot read" not in a.guest.run("braid doctor", check=False).stdout
        daemon = a.unit("MainPID")

        on_both(f"cat new.key >>{KEY} && systemctl reload braid")
        assert a.status()["key_ids"] == [old, new]
        on_both(f"install -o braid -m 600 new.key {KEY} && systemctl reload braid")
        assert a.status()["key_ids"] == [new]

        a.guest.run(f"chown root {KEY}")
        assert a.guest.run("systemctl reload braid", check=False).returncode != 0
        assert f"run: sudo chown braid {KEY}" in a.guest.run("braid doctor", check=False).stdout
        assert a.unit("MainPID") == daemon
        for service in (a, b):
            service.wait_for_paths()
        move_file(a.guest, b.guest)
    finally:
        for service in (a, b):
            service.stop()
            service.guest.run(f"rm -f cluster.key new.key {KEY} && sed -i /^key_file:/d {CONFIG}")


def test_the_tunnels_unit_carries_ping_and_outlives_a_restart_of_the_daemon(bond, a, b):
    bond()
    show_process = "systemctl show braid-tun --property MainPID"
    try:
        for number, service in enumerate((a, b), 1):
            service.guest.write("/etc/braid/tun.env", f"ADDRESS=10.99.0.{number}/24\n")
            service.guest.run("systemctl start braid-tun")
        eventually(lambda: a.guest.run("ping -c 1 10.99.0.2", check=False).returncode == 0, "a reply")
        tunnel = b.guest.run(show_process).stdout
        b.guest.run("systemctl restart braid")
        eventually(lambda: a.guest.run("ping -c 1 10.99.0.2", check=False).returncode == 0, "a reply")
        assert b.guest.run(show_process).stdout == tunnel
    finally:
        for service in (a, b):
            service.guest.run("systemctl stop braid-tun")


def test_a_daemon_with_a_faulty_file_is_not_started_again(a):
    a.stop()
    a.guest.write(CONFIG, "prots: [rail1]\n")
    assert a.guest.run("systemctl start braid", check=False).returncode != 0
    assert (a.unit("ActiveState"), a.unit("ExecMainStatus")) == ("failed", "78")
