"""Cases with small messages: how soon they are answered, and how many pass."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from braidlab import topology
from braidlab.bench.experiment import Experiment, Metric
from braidlab.bench.flows import Flow, Stopwatch, answer_times, let_run, line_rate, warm_up
from braidlab.bench.timeline import Figure
from braidlab.bench.transports import POLLING, UDP, Tcp, Transport
from braidlab.cable import Cable
from braidlab.host import Host
from braidlab.lab import Lab
from braidlab.units import GBIT, KIB, MBIT

_SMALL_BYTES = 64
_PAUSE_US = 1000
_STREAMING_S = 1.0


def _four_cables(lab: Lab) -> list[Host]:
    return topology.direct(lab, [Cable(500 * MBIT, offloads=True)] * 4)


def two_unshaped_cables(lab: Lab) -> list[Host]:
    return topology.direct(lab, [Cable(offloads=True)] * 2)


def _round_trips_us(hosts: Sequence[Host], transport: Transport, count: int, pause_us: int) -> list[float]:
    """Of at most `count` messages in at most 2 s. The first tenth only warm up."""
    client, server = hosts
    sizes = ["--bytes", str(_SMALL_BYTES), "--answer-bytes", str(_SMALL_BYTES)]
    pace = ["--count", str(count), "--pause-us", str(pause_us), "--seconds", "2"]
    times = answer_times(transport, client, server, sizes, pace)
    return [time * 1e6 for time in times[len(times) // 10 :]]


def percentile_99(figures: Sequence[float]) -> float:
    """The lowest figure that 99% of them do not exceed."""
    return sorted(figures)[-1 - len(figures) // 100]


def _loaded(hosts: Sequence[Host], transport: Transport) -> list[Figure]:
    sender, receiver = hosts
    flow = Flow(transport, sender, receiver)
    warm_up()
    stopwatch = Stopwatch(hosts)
    times = _round_trips_us(hosts, transport, 1000, _PAUSE_US)
    window = stopwatch.stop()
    timeline, shaped = flow.finish(), line_rate(receiver)
    bulk = timeline.share(window, shaped) if shaped else timeline.rate(window, unit_bits=GBIT)
    return [statistics.median(times), percentile_99(times), bulk]


def _idle(hosts: Sequence[Host], transport: Transport) -> list[Figure]:
    return [
        statistics.median(_round_trips_us(hosts, transport, count, pause_us))
        for count, pause_us in ((300, _PAUSE_US), (2000, 0))
    ]


def _messages_per_second(hosts: Sequence[Host], transport: Transport) -> list[Figure]:
    sender, receiver = hosts
    rates: list[Figure] = []
    for size in (_SMALL_BYTES, 4 * KIB):
        flow = Flow(transport, sender, receiver, message_bytes=size)
        let_run(_STREAMING_S / 4)
        window = let_run(_STREAMING_S, hosts)
        rates.append(flow.finish().rate(window, unit_bits=8 * size))
    return rates


def _microseconds(name: str, target_ratio: float | None = None) -> Metric:
    return Metric(name, "us", higher_is_better=False, target_ratio=target_ratio)


def _variant(experiment: Experiment, name: str, braid: Transport) -> Experiment:
    """With no targets. The row `case` becomes `case/name`, and `case/row` becomes `case/name-row`."""
    metrics = []
    for metric in experiment.metrics:
        case, *row = metric.name.split("/")
        metrics.append(replace(metric, name=f"{case}/{'-'.join([name, *row])}", target_ratio=None))
    return replace(experiment, metrics=metrics, braid=braid)


LOADED = Experiment(
    [
        _microseconds("latency-loaded", target_ratio=2),
        _microseconds("latency-loaded/p99", target_ratio=1),
        Metric("latency-loaded/bulk", "share"),
    ],
    _four_cables,
    _loaded,
)
IDLE = Experiment(
    [_microseconds("latency-idle"), _microseconds("latency-idle/back-to-back")],
    two_unshaped_cables,
    _idle,
    baselines=[Tcp()],
)
SMALL = Experiment(
    [Metric("small-messages", "messages/s", target_ratio=2), Metric("small-messages/4k", "messages/s")],
    two_unshaped_cables,
    _messages_per_second,
    baselines=[Tcp()],
)

CASES = {
    "latency-loaded": [LOADED, _variant(LOADED, "udp", UDP)],
    "latency-idle": [IDLE, _variant(IDLE, "poll", POLLING), _variant(IDLE, "udp", UDP)],
    "small-messages": [SMALL, _variant(SMALL, "udp", UDP)],
}
