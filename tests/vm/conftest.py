"""Two guests, booted once. A failed test's report carries their journals."""

import os
import signal
from collections.abc import Callable, Iterator

import pytest

pytest.register_assert_rewrite("transfer")

from braidlab.lab import Lab  # noqa: E402
from cluster import at_once, boot_guests  # noqa: E402
from guest import Guest  # noqa: E402
from service import Service  # noqa: E402

_running_guests: list[Guest] = []


def pytest_configure():
    # As with Ctrl-C, pytest then tears its fixtures down, which ends the guests.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.failed:
        report.sections += [(f"journal of {guest.name}", guest.journal()) for guest in _running_guests]
    return report


@pytest.fixture(scope="session")
def services() -> Iterator[list[Service]]:
    if os.geteuid() != 0:
        pytest.skip("network namespaces need root")
    with Lab() as lab:
        _running_guests.extend(boot_guests(lab))
        yield [Service(guest) for guest in _running_guests]
        _running_guests.clear()


@pytest.fixture
def a(services) -> Service:
    return services[0]


@pytest.fixture
def b(services) -> Service:
    return services[1]


@pytest.fixture
def bond(a, b) -> Callable[..., None]:
    """Runs each guest's service with the driver given for it, joins them once, and waits for both paths."""

    def start(driver_of_a: str = "pci", driver_of_b: str = "pci", mtu: int = 1500) -> None:
        drivers = {a: driver_of_a, b: driver_of_b}
        at_once(lambda service: service.serve(drivers[service], mtu), drivers)
        b.join(a)
        at_once(Service.wait_for_paths, drivers)

    return start
