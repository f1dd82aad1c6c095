"""Cases with equal, healthy cables."""

from dataclasses import replace

from braidlab import topology
from braidlab.bench.experiment import Experiment, Metric
from braidlab.bench.flows import one_stream
from braidlab.bench.transports import Braid
from braidlab.cable import Cable
from braidlab.units import GBIT, MBIT


def _bond(name: str, cable: Cable, count: int, target: float | None = None) -> Experiment:
    return Experiment(
        [Metric(name, "share", target=target)], lambda lab: topology.direct(lab, [cable] * count), one_stream
    )


_GIGABIT = Cable(GBIT, offloads=True)
_BOND = _bond("bond", _GIGABIT, 4, target=0.95)
_OPEN = replace(
    _BOND,
    metrics=[replace(_BOND.metrics[0], name="bond/open")],
    braid=Braid("Braid, open", keyed=False),
)

CASES = {
    "bond": [
        _BOND,
        _OPEN,
        *(_bond(f"bond/{count}", _GIGABIT, count) for count in (1, 2, 3)),
    ],
    "bond-1500": [_bond("bond-1500", Cable(250 * MBIT, mtu=1500, offloads=True), 4, target=0.90)],
}
