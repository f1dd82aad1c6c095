"""braid doctor, init, bind and unbind on a real kernel."""

import json

import pytest

from guest import BRIDGED, RAILS, SLOTS, UPLINK
from image import USER
from service import CONFIG, RAIL_ADDRESSES, eventually, kernel_driver
from transfer import move_file


def host_state(guest) -> str:
    """All that binding changes. Not the carrier, which a NIC gains in its own time."""
    return guest.run(
        "cd /sys/bus/pci/devices && grep -H . */driver_override && readlink */driver"
        " && cut -d ' ' -f 1 /proc/modules && ls -R /etc/udev /dev/vfio"
        " && ip -oneline -4 address && ip -brief link show up | cut -d ' ' -f 1"
    ).stdout


def diagnosis(guest, user="root"):
    return json.loads(guest.run("braid doctor --json", user=user, check=False).stdout)


def refusal(guest, arguments) -> str:
    before = host_state(guest)
    result = guest.run(f"braid bind {arguments}", check=False)
    assert result.returncode == 1
    assert host_state(guest) == before
    return result.stderr


@pytest.fixture
def unbound(a):
    """Guest a, with its rails up under the kernel's drivers and no service."""
    a.give_rails_to_kernel()
    return a.guest


def test_doctor_shows_an_ordinary_user_the_nics_and_the_iommu(unbound):
    found = diagnosis(unbound, USER)
    assert found["iommu"]
    nics = {nic["interface"]: nic for nic in found["nics"]}
    assert {name: (nic["pci_address"], nic["kernel_driver"]) for name, nic in nics.items()} == {
        slot.name: (slot.pci, slot.model) for slot in SLOTS
    }
    assert [name for name, nic in nics.items() if nic["default_route"]] == [UPLINK.name]
    assert nics[UPLINK.name]["link_speed_bps"] == 10**9
    assert "pci" not in nics[UPLINK.name]["drivers"]
    assert all("pci" in nics[slot.name]["drivers"] for slot in RAILS)
    assert len({nics[slot.name]["iommu_group"] for slot in BRIDGED}) == 1
    assert len({nic["iommu_group"] for nic in nics.values()}) == len(SLOTS) - 1


def test_a_dry_run_of_bind_changes_nothing(unbound):
    before = host_state(unbound)
    output = unbound.run(f"braid bind --dry-run --force {RAIL_ADDRESSES}").stdout
    assert all(f"from {slot.model} to vfio-pci" in output for slot in RAILS)
    assert host_state(unbound) == before


def test_bind_refuses_the_nic_with_the_default_route_even_by_force(a):
    assert "default route" in refusal(a.guest, f"--force {UPLINK.name}")


def test_bind_refuses_a_nic_whose_iommu_group_holds_another_in_use(a):
    spare, used = BRIDGED
    a.guest.run(f"ip link set {used.name} up && ip address replace {a.guest.ip(used)}/24 dev {used.name}")
    message = refusal(a.guest, f"--force {spare.name}")
    assert "IOMMU group" in message
    assert used.name in message
    a.guest.run(f"ip address flush dev {used.name} && ip link set {used.name} down")


def test_the_configuration_from_init_starts_on_bound_nics(unbound, a, b):
    b.serve("pci")
    unbound.run(f"braid bind --force {' '.join(slot.name for slot in RAILS)}")
    unbound.run(f"rm -f {CONFIG} && braid init {RAIL_ADDRESSES} && systemctl start braid")
    b.join(a)
    a.wait_for_paths()
    assert [(port["driver"], port["address"]) for port in a.status()["ports"]] == [
        ("pci", unbound.ip(slot)) for slot in RAILS
    ]
    assert [finding for finding in diagnosis(unbound)["findings"] if finding["severity"] != "note"] == []


def test_unbind_waits_for_the_daemon_to_stop_and_then_gives_the_nics_back(a):
    a.serve("pci")
    refused = a.guest.run(f"braid unbind {RAIL_ADDRESSES}", check=False)
    assert refused.returncode == 1
    assert "systemctl stop braid" in refused.stderr

    a.give_rails_to_kernel()
    assert a.guest.run("ls /etc/udev/rules.d").stdout == ""
    for slot in RAILS:
        assert kernel_driver(a.guest, slot) == slot.model
        ping = f"ping -c 1 -W 2 -I {slot.name} {slot.switch_ip}"
        eventually(
            lambda ping=ping: a.guest.run(ping, check=False).returncode == 0, f"an answer on {slot.name}"
        )


def test_after_a_reboot_the_nics_are_bound_and_the_service_runs(bond, a, b):
    bond()
    a.guest.run("systemctl enable braid")
    a.guest.reboot()
    assert [kernel_driver(a.guest, slot) for slot in (UPLINK, *RAILS)] == ["e1000", "vfio-pci", "vfio-pci"]
    assert (a.unit("ActiveState"), a.unit("NRestarts")) == ("active", "0")
    a.wait_for_paths()
    move_file(a.guest, b.guest)
