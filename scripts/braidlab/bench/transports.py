"""The contestants, and how each is made ready on a lab's hosts."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Protocol

from braidlab.host import Host, Json, af_packet_ports
from braidlab.system import LabError

_MAX_SUBFLOWS = 8
_FIRST_ROUTING_TABLE = 100


class Transport(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def protocol(self) -> str:
        """As braid-load calls it."""

    def address(self, host: Host) -> str: ...

    def ready(self, hosts: Sequence[Host]) -> AbstractContextManager[None]:
        """Lasts for one run. The last of `hosts` is the one that listens."""

    def check_cables_used(self, host: Host, bytes_by_device: dict[str, int]) -> None:
        """Fails if a run says nothing about this transport because it was set up wrongly."""


@dataclass(frozen=True)
class Braid:
    name: str = "Braid"
    protocol: str = "braid"
    nic_count: int | None = None  # Configures only each host's first NICs.
    settings: Json = field(default_factory=dict)  # Added to every host's configuration.
    last_host_settings: Json = field(default_factory=dict)

    def address(self, host: Host) -> str:
        return host.name

    @contextmanager
    def ready(self, hosts: Sequence[Host]) -> Iterator[None]:
        # Daemons last one run: each run starts cold, and no af_packet socket taxes the baseline's frames.
        *clients, server = hosts
        for host in hosts:
            settings = self.settings | (self.last_host_settings if host is server else {})
            host.start_daemon(ports=af_packet_ports(host.nics[: self.nic_count]), **settings)
        for client in clients:
            paths = self.nic_count or max(len(client.nics), len(server.nics))
            client.wait_for_paths(server, paths)
            server.wait_for_paths(client, paths)
        yield
        for host in hosts:
            if host.stop_daemon() != 0:
                raise LabError(f"{host.daemon.label} failed:\n{host.daemon.log()}")

    def check_cables_used(self, host: Host, bytes_by_device: dict[str, int]) -> None:
        """Every path was up before the run, so an idle cable is Braid's own choice."""


class Tcp:
    name = "TCP"
    protocol = "tcp"

    def address(self, host: Host) -> str:
        return host.nics[0].ip

    def ready(self, hosts: Sequence[Host]) -> AbstractContextManager[None]:
        return nullcontext()

    def check_cables_used(self, host: Host, bytes_by_device: dict[str, int]) -> None:
        """It uses one cable by nature."""


class Mptcp(Tcp):
    """The kernel's defaults, with one subflow per cable: the server announces its other addresses."""

    name = "MPTCP"
    protocol = "mptcp"

    @contextmanager
    def ready(self, hosts: Sequence[Host]) -> Iterator[None]:
        server = hosts[-1]
        for host in hosts:
            host.sysctl("net.mptcp.enabled=1", "net.mptcp.add_addr_timeout=1")
            host.ip(f"mptcp limits set subflows {_MAX_SUBFLOWS} add_addr_accepted {_MAX_SUBFLOWS}")
        # Where NICs share a subnet, Linux would otherwise answer ARP and send for all of them on the first.
        server.sysctl("net.ipv4.conf.all.arp_ignore=1", "net.ipv4.conf.all.arp_announce=2")
        rules = []
        for table, nic in enumerate(server.nics, _FIRST_ROUTING_TABLE):
            server.ip(f"route replace default dev {nic.device} table {table}")
            rules.append(f"from {nic.ip} table {table}")
        server.ip(*(f"rule add {rule}" for rule in rules))
        server.ip(*(f"mptcp endpoint add {nic.ip} signal" for nic in server.nics[1:]))
        yield
        server.ip("mptcp endpoint flush", *(f"rule delete {rule}" for rule in rules))

    def check_cables_used(self, host: Host, bytes_by_device: dict[str, int]) -> None:
        # More than a handshake, and less than the first window of a subflow that is then starved.
        subflow_bytes = 8_000
        if idle := [device for device, count in bytes_by_device.items() if count < subflow_bytes]:
            raise LabError(
                f"MPTCP did not use {', '.join(idle)} of host {host.name}, so it is no fair baseline"
            )
