"""Collectives and training through PyTorch, beside Gloo."""

from collections.abc import Sequence
from functools import partial

from braidlab import topology
from braidlab.bench.experiment import Experiment, Metric
from braidlab.bench.flows import line_rate
from braidlab.bench.ranks import Gloo, run_ranks
from braidlab.bench.timeline import Figure, Window, share_of
from braidlab.bench.transports import Braid, Transport
from braidlab.cable import standard_cable
from braidlab.host import Host, Json
from braidlab.lab import Lab
from braidlab.units import KIB, MBIT, MIB

_GLOO_ON_ONE = Gloo(nic_count=1)
_GLOO_ON_THREE = Gloo(nic_count=3)
_GLOO_ON_FOUR = Gloo(nic_count=4)
_IN_TURN = Braid("Braid in turn (sleep as GPU time)")


def _equal_cables(lab: Lab) -> list[Host]:
    return topology.direct(lab, [standard_cable(500 * MBIT)] * 4)


def _unequal_cables(lab: Lab) -> list[Host]:
    return topology.direct(lab, [standard_cable(rate * MBIT) for rate in (1250, 500, 500, 50)])


def _four_hosts(lab: Lab) -> list[Host]:
    return topology.rails(lab, [[standard_cable(250 * MBIT)] * 4] * 4)


def _slowest_s(results: Sequence[Json]) -> float:
    return max(float(result["seconds"]) for result in results)


def all_reduce_share(hosts: Sequence[Host], transport: Transport, *, size: int, count: int) -> list[Figure]:
    """`count` must let Gloo use each of its NICs equally often."""
    results = run_ranks(hosts, transport, "all_reduces", size=size, count=count, warm_up_count=8)
    slowest = max((Window(**result["window"]) for result in results), key=lambda window: window.seconds)
    # The least that the ranks of an all-reduce must receive between them.
    payload_bytes = count * 2 * (len(hosts) - 1) * size
    return [share_of(payload_bytes, slowest, sum(map(line_rate, hosts)))]


def _small_all_reduce_us(hosts: Sequence[Host], transport: Transport) -> list[Figure]:
    results = run_ranks(hosts, transport, "all_reduces", size=4 * KIB, count=500, warm_up_count=100)
    return [_slowest_s(results) * 1e6]


def _ddp_step_ms(hosts: Sequence[Host], transport: Transport) -> list[Figure]:
    return [_slowest_s(run_ranks(hosts, transport, "ddp", steps=3)) * 1e3]


def _overlap_step_ms(hosts: Sequence[Host], transport: Transport) -> list[Figure]:
    in_turn = transport is _IN_TURN
    results = run_ranks(
        hosts, transport, "overlap", bucket_size=4 * MIB, buckets=16, steps=3, in_turn=in_turn
    )
    return [_slowest_s(results) * 1e3]


def _ddp(name: str, gloo: Gloo, target_ratio: float) -> Experiment:
    metric = Metric(name, "ms", higher_is_better=False, target_ratio=target_ratio)
    return Experiment([metric], _equal_cables, _ddp_step_ms, baselines=[gloo])


CASES = {
    "allreduce": [
        Experiment(
            [Metric("allreduce", "share", target_ratio=3.4)],
            _equal_cables,
            partial(all_reduce_share, size=100 * MIB, count=4),
            baselines=[_GLOO_ON_FOUR],
        ),
        Experiment(
            [Metric("allreduce/four", "share")],
            _four_hosts,
            partial(all_reduce_share, size=16 * MIB, count=4),
            baselines=[_GLOO_ON_FOUR],
        ),
    ],
    "allreduce-unequal": [
        Experiment(
            [Metric("allreduce-unequal", "share", target_ratio=1.6)],
            _unequal_cables,
            partial(all_reduce_share, size=100 * MIB, count=3),
            # With the 50M cable as well, every fourth all-reduce would take 17 s.
            baselines=[_GLOO_ON_ONE, _GLOO_ON_THREE],
        )
    ],
    "allreduce-small": [
        Experiment(
            [Metric("allreduce-small", "us", higher_is_better=False)],
            _equal_cables,
            _small_all_reduce_us,
            baselines=[_GLOO_ON_ONE, _GLOO_ON_FOUR],
        )
    ],
    "ddp": [
        _ddp("ddp", _GLOO_ON_ONE, target_ratio=3),
        _ddp("ddp/four-nics", _GLOO_ON_FOUR, target_ratio=0.91),
    ],
    "overlap": [
        Experiment(
            [Metric("overlap", "ms", higher_is_better=False, target_ratio=1.6)],
            _equal_cables,
            _overlap_step_ms,
            baselines=[_IN_TURN],
        )
    ],
}
