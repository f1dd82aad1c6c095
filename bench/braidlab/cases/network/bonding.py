"""Cases with equal, healthy cables.

At MTU 1500 the target is 97% of what the headers leave. `bond-1500` has slower cables, since af_packet has
the kernel handle every packet by itself. `cpu-per-byte` is the whole machine's cost in the runs of `bond`.
"""

from collections.abc import Sequence
from functools import partial

from braidlab import topology
from braidlab.cable import Cable
from braidlab.harness.experiment import Experiment, Metric
from braidlab.harness.flows import one_stream
from braidlab.harness.timeline import Figure, Rate
from braidlab.harness.transports import AF_PACKET, OPEN, Braid, Transport
from braidlab.host import Host
from braidlab.lab import Lab
from braidlab.system import LabError
from braidlab.units import GBIT, MBIT

ROWS = {
    "bond": "one stream on 4x1G",
    "bond/open": "unencrypted",
    "bond/1": "on 1x1G",
    "bond/9000": "MTU 9000",
    "bond/9000-open": "MTU 9000, unencrypted",
    "bond/af_packet": "MTU 9000, af_packet",
    "bond/af_packet-open": "MTU 9000, af_packet, unencrypted",
    "bond-1500": "one stream on 4x250M, af_packet",
    "cpu-per-byte": "CPU per byte on 4x1G",
    "cpu-per-byte/open": "unencrypted",
}

# Payload over the frame that a token bucket counts, at MTU 1500.
_KEYED_LIMIT = 1420 / 1514
_OPEN_LIMIT = 1432 / 1514


def _cables(lab: Lab, count: int = 4, mtu: int = 1500, rate: int = GBIT) -> list[Host]:
    return topology.direct(lab, [Cable(rate, mtu=mtu, offloads=True)] * count)


_JUMBO = partial(_cables, mtu=9000)


def _share_and_cost(hosts: Sequence[Host], transport: Transport) -> list[Figure]:
    (share,) = one_stream(hosts, transport)
    if not isinstance(share, Rate) or share.cpu_s_per_gb is None:
        raise LabError(f"{transport.name} delivered nothing")
    return [share, share.cpu_s_per_gb]


def _standard(name: str, braid: Braid, limit: float) -> Experiment:
    return Experiment([Metric(name, "share", target=round(0.97 * limit, 3))], _cables, _share_and_cost, braid)


def _jumbo(name: str, braid: Braid) -> Experiment:
    return Experiment([Metric(name, "share", target=0.95)], _JUMBO, one_stream, braid)


def _cost(name: str, braid: Braid, most_times: float) -> Experiment:
    metric = Metric(name, "s/GB", higher_is_better=False, target_ratio=1 / most_times)
    return Experiment([metric], _cables, _share_and_cost, braid, first_figure=1)


CASES = {
    "bond": [
        _standard("bond", Braid(), _KEYED_LIMIT),
        _standard("bond/open", OPEN, _OPEN_LIMIT),
        Experiment([Metric("bond/1", "share")], partial(_cables, count=1), one_stream),
        _jumbo("bond/9000", Braid()),
        _jumbo("bond/9000-open", OPEN),
        _jumbo("bond/af_packet", AF_PACKET),
        _jumbo("bond/af_packet-open", Braid("Braid, af_packet, open", driver="af_packet", keyed=False)),
    ],
    "bond-1500": [
        Experiment(
            [Metric("bond-1500", "share", target=0.90)],
            partial(_cables, rate=250 * MBIT),
            one_stream,
            AF_PACKET,
        )
    ],
    "cpu-per-byte": [_cost("cpu-per-byte", Braid(), 1.8), _cost("cpu-per-byte/open", OPEN, 1.5)],
}
