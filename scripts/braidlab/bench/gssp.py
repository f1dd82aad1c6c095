"""A parameter server whose four workers take turns in two groups, beside the same with all in one."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from braidlab import topology
from braidlab.bench.experiment import Experiment, Metric
from braidlab.bench.ranks import run_ranks
from braidlab.bench.timeline import Figure
from braidlab.bench.transports import Braid, Transport
from braidlab.cable import standard_cable
from braidlab.host import Host, Json
from braidlab.lab import Lab
from braidlab.units import MBIT, MIB

_SYNCHRONOUS = Braid("Braid synchronous (sleep as GPU time)")
_EXAMPLES_ADAM = {"lr": 3e-3}
# Each side's best on other seeds, of rates 0.003, 0.005, 0.01 and 0.02 and first betas 0, 0.5, 0.7 and 0.9.
_BEST_SYNCHRONOUS_ADAM = {"lr": 1e-2, "betas": (0.7, 0.999)}
_BEST_STALE_ADAM = {"lr": 3e-3, "betas": (0.7, 0.999)}

# The steps to an accuracy vary with the seed, so each run has a new one, and both sides get the same.
_seeds: dict[str, Iterator[int]] = defaultdict(itertools.count)


def _five_hosts(lab: Lab) -> list[Host]:
    return topology.rails(lab, [[standard_cable(250 * MBIT)] * 2] * 5)


def _measure(hosts: Sequence[Host], transport: Transport) -> list[Figure]:
    synchronous = transport is _SYNCHRONOUS
    mode = {"group_size": 4, "staleness": 0} if synchronous else {"group_size": 2, "staleness": 1}
    seed = next(_seeds[transport.name])

    def digits_s(adam: Json) -> float:
        server, *_ = run_ranks(
            hosts,
            transport,
            "gssp_workloads.time_to_accuracy",
            accuracy=0.95,
            adam=adam,
            seed=seed,
            steps=80 if synchronous else 110,
            mode=mode,
        )
        return float(server["seconds"])

    _, *workers = run_ranks(hosts, transport, "gssp_workloads.pace", size=2 * MIB, steps=8, mode=mode)
    return [
        statistics.mean(float(each["steps_per_s"]) for each in workers),
        digits_s(_EXAMPLES_ADAM),
        digits_s(_BEST_SYNCHRONOUS_ADAM if synchronous else _BEST_STALE_ADAM),
    ]


CASES = {
    "gssp": [
        Experiment(
            [
                Metric("gssp", "steps/s", target_ratio=1.3),
                Metric("gssp/digits", "s", higher_is_better=False),
                Metric("gssp/digits-tuned", "s", higher_is_better=False),
            ],
            _five_hosts,
            _measure,
            baselines=[_SYNCHRONOUS],
        )
    ]
}
