"""The case in which the kernel refuses runs of datagrams, or the NIC ruins them.

A stand-in for sendmmsg() breaks Braid's segmentation offload. The baseline's offloads keep working.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from braidlab import broken_offload, topology
from braidlab.cable import standard_cable
from braidlab.harness.experiment import Experiment, Metric
from braidlab.harness.flows import one_stream
from braidlab.harness.transports import Braid
from braidlab.host import Host
from braidlab.lab import Lab
from braidlab.system import LabError
from braidlab.units import GBIT

ROWS = {
    "broken-offload": "2x1G, UDP offload refused (EINVAL)",
    "broken-offload/drop": "silently dropped",
    "broken-offload/garble": "silently corrupted",
}


@dataclass(frozen=True)
class _BraidWithBrokenOffload(Braid):
    mode: str = "einval"

    @contextmanager
    def ready(self, hosts: Sequence[Host]) -> Iterator[None]:
        with ExitStack() as daemons:
            with broken_offload.preloaded(self.mode):
                daemons.enter_context(super().ready(hosts))
            yield
        if broken_offload.runs_broken(hosts[0]) == 0:
            raise LabError(f"{self.name} sent no run, so nothing was tested")


def _cables(lab: Lab) -> list[Host]:
    return topology.direct(lab, [standard_cable(GBIT)] * 2)


def _experiment(name: str, mode: str) -> Experiment:
    braid = _BraidWithBrokenOffload(f"Braid, {mode}", mode=mode)
    return Experiment([Metric(name, "share")], _cables, one_stream, braid)


CASES = {
    "broken-offload": [
        _experiment("broken-offload", "einval"),
        *(_experiment(f"broken-offload/{mode}", mode) for mode in broken_offload.SILENT),
    ]
}
