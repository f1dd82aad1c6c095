"""The NCCL plugin, driven as NCCL's proxy drives it."""

from braidlab import build, topology
from braidlab.bench.experiment import Experiment, Metric
from braidlab.bench.flows import one_stream
from braidlab.bench.transports import Braid, Tcp
from braidlab.cable import standard_cable
from braidlab.host import Host
from braidlab.lab import Lab
from braidlab.system import Argument
from braidlab.units import GBIT

PROGRAMS = ("braid-nccl-load", "libnccl-net-braid.so")


class NcclPlugin(Braid):
    """The listener leaves its handle in a file, which stands for NCCL's bootstrap."""

    def listen(self, server: Host, service: int) -> list[Argument]:
        handle = server.directory / f"handle-{service}"
        return [*map(build.program, PROGRAMS), handle]

    def connect(self, server: Host, service: int) -> list[Argument]:
        return self.listen(server, service)


def _four_cables(lab: Lab) -> list[Host]:
    return topology.direct(lab, [standard_cable(GBIT)] * 4)


CASES = {
    "nccl-plugin": [
        Experiment(
            [Metric("nccl-plugin", "share", target_ratio=3.6)],
            _four_cables,
            one_stream,
            NcclPlugin("Braid, NCCL plugin"),
            [Tcp()],
        )
    ]
}
