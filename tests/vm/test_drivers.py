"""Files crossing the emulated NICs, under each driver and the packaged unit."""

from contextlib import ExitStack

import pytest

from braidlab.units import MBIT
from guest import JUMBO_MTU, RAIL_RATE, RAILS
from service import eventually
from transfer import MIB, Transfer, move_file

ICMP_AND_IP_HEADER_BYTES = 28


def ping_rails(guest, mtu=1500):
    """From the namespace, which must first learn each NIC's MAC by ARP."""
    for slot in RAILS:
        guest.switch.ip(f"neighbour flush dev {slot.name}")
        size = mtu - ICMP_AND_IP_HEADER_BYTES
        guest.switch.run("ping", "-c", 2, "-i", 0.2, "-w", 20, "-M", "do", "-s", size, guest.ip(slot))
        assert guest.mac(slot) in guest.switch.run("ip", "neighbour", "show", guest.ip(slot)).stdout


def drivers(service):
    return [port["driver"] for port in service.status()["ports"]]


@pytest.mark.parametrize("pulled", RAILS, ids=lambda slot: slot.model)
def test_a_file_crosses_both_bound_nics_exactly_while_one_link_is_pulled(bond, a, b, pulled):
    bond()
    assert drivers(a) == drivers(b) == ["pci", "pci"]
    with ExitStack() as undo:
        # Slow enough that the pull comes in mid-transfer on any machine.
        for slot in RAILS:
            b.guest.shape(slot, 4 * MBIT)
            undo.callback(b.guest.shape, slot, RAIL_RATE)
        transfer = Transfer(a.guest, b.guest, 6 * MIB)
        transfer.wait_until_each_rail_carried(MIB // 2)
        a.guest.set_carrier(pulled, False)
        undo.callback(a.guest.set_carrier, pulled, True)
        assert transfer.unfinished()
        sent_until_pull = a.guest.traffic(pulled).tx_bytes

        transfer.finish()
        assert a.guest.traffic(pulled).tx_bytes == sent_until_pull
        states = {port["device"]: port["state"] for port in a.status()["ports"]}
        assert states == {slot.pci: "down" if slot == pulled else "up" for slot in RAILS}
    a.wait_for_paths()


def test_pci_ports_answer_arp_and_ping(bond, a):
    bond()
    ping_rails(a.guest)


def test_pci_ports_run_with_hugepages_and_without(bond, a, b):
    a.stop()
    a.guest.run("sysctl vm.nr_hugepages=256")
    try:
        bond()
        assert a.process_status()["HugetlbPages"] != "0 kB"
        assert b.process_status()["HugetlbPages"] == "0 kB"
        move_file(a.guest, b.guest)
        move_file(b.guest, a.guest)
    finally:
        a.stop()
        a.guest.run("sysctl vm.nr_hugepages=0")


def test_pci_ports_carry_jumbo_frames(bond, a, b):
    bond(mtu=JUMBO_MTU)
    ping_rails(a.guest, JUMBO_MTU)
    eventually(lambda: [path["mtu"] for path in a.working_paths()] == [JUMBO_MTU] * 2, "jumbo paths")
    move_file(a.guest, b.guest, 12 * MIB)  # Enough for the NICs' rings to wrap.


@pytest.mark.parametrize("driver", ["udp", "af_packet", "af_xdp"])
def test_pci_ports_face_nics_that_stay_with_the_kernel(bond, a, b, driver):
    bond("pci", driver)
    assert drivers(b) == [driver, driver]
    # Only the kernel's side checks the checksums that a pci port or its NIC fills in.
    move_file(a.guest, b.guest)
    move_file(b.guest, a.guest)
    ping_rails(b.guest)
