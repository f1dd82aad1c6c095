"""Cases in which only the CPU limits one stream."""

from collections.abc import Sequence

from braidlab import topology
from braidlab.bench.experiment import Experiment, Metric
from braidlab.bench.flows import BRIEFLY_MEASURED_S, Flow, let_run, warm_up
from braidlab.bench.timeline import Figure
from braidlab.bench.transports import UDP, BareLoop, Braid, Mptcp, Tcp, Transport
from braidlab.cable import Cable
from braidlab.host import Host
from braidlab.lab import Lab
from braidlab.units import GBIT

_KERNEL = (Tcp(), Mptcp())
_MEMIF = Braid("Braid, memif", driver="memif")
_OPEN = Braid("Braid, memif, open", driver="memif", keyed=False)
_ZERO_COPY = Braid("Braid, memif, zero-copy", protocol="braid-zero-copy", driver="memif")


def _two_cables(lab: Lab) -> list[Host]:
    return topology.direct(lab, [Cable(mtu=1500, offloads=True)] * 2)


def gigabits(hosts: Sequence[Host], transport: Transport) -> list[Figure]:
    sender, receiver = hosts
    flow = Flow(transport, sender, receiver)
    warm_up()
    window = let_run(BRIEFLY_MEASURED_S, hosts)
    return [flow.finish().rate(window, unit_bits=GBIT)]


def _peak(name: str, target_ratio: float, braid: Braid, baselines: Sequence[Transport]) -> list[Experiment]:
    metric = Metric(name, "Gbit/s", target_ratio=target_ratio)
    return [Experiment([metric], _two_cables, gigabits, braid, baselines, cpu_count=2)]


CASES = {
    "peak-dpdk": _peak("peak-dpdk", 1.0, _MEMIF, _KERNEL),
    "peak-encrypted": _peak("peak-encrypted", 0.5, _MEMIF, [_OPEN]),
    "peak-zero-copy": _peak("peak-zero-copy", 1.4, _ZERO_COPY, _KERNEL),
    "ceiling": _peak("ceiling", 0.4, _ZERO_COPY, [BareLoop()]),
    "peak-udp": _peak("peak-udp", 0.6, UDP, _KERNEL),
}
