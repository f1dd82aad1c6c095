"""Cases with small messages: how soon they are answered, and how many pass.

TCP and MPTCP have TCP_NODELAY. In `latency-loaded`, both streams belong to one application and use the same
transport. In `small-messages`, each message has its own send call and its own receive call.
"""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import partial

from braidlab import build
from braidlab.harness.cabling import four_500m_cables, two_unshaped_cables
from braidlab.harness.experiment import Experiment, Metric
from braidlab.harness.flows import Flow, Stopwatch, answer_times, let_run, line_rate, warm_up
from braidlab.harness.summaries import percentile_99
from braidlab.harness.timeline import Figure
from braidlab.harness.transports import Braid, Tcp, Transport
from braidlab.host import Host
from braidlab.system import LabError
from braidlab.units import GBIT, KIB

ROWS = {
    "latency-loaded": "a round trip beside a bulk stream",
    "latency-loaded/p99": "99th percentile",
    "latency-loaded/bulk": "the bulk stream",
    "latency-loaded/9000": "MTU 9000",
    "latency-loaded/9000-p99": "99th percentile",
    "status-under-load": "tail latency while braid status runs",
    "status-under-load/daemon": "the daemon's part in it",
    "latency-idle": "a 64-byte round trip, idle hosts",
    "latency-idle/p99": "99th percentile",
    "latency-idle/16k": "16 KiB",
    "latency-idle/16k-p99": "99th percentile",
    "latency-idle/after-silence": "after 10 ms of silence",
    "small-messages": "a stream of 64-byte messages",
    "small-messages/4k": "4 KiB",
}

_SMALL_BYTES = 64
_PAUSE_US = 1000
_SILENCE_US = 10_000
_STREAMING_S = 1.0
_STATUSES_PER_S = 10


@dataclass(frozen=True)
class _Watched(Braid):
    """An operator asks the sending host for its status all the while."""

    name: str = "Braid, watched"
    command: str = "status"

    def ready(self, hosts: Sequence[Host]) -> AbstractContextManager[None]:
        return self._watching(hosts)

    @contextmanager
    def _watching(self, hosts: Sequence[Host]) -> Iterator[None]:
        loop = f'for _ in $(seq 300); do "$0" {self.command} & sleep {1 / _STATUSES_PER_S}; done'
        with super().ready(hosts):
            operator = hosts[0].start("sh", "-c", loop, build.program("braid"))
            yield
            operator.stop()
            expected = hosts[0].nics[0].ip if self.command == "status" else "braid"
            if operator.output().count(expected) < _STATUSES_PER_S:
                raise LabError(f'"braid {self.command}" did not keep running:\n{operator.log()}')


def round_trips_us(
    hosts: Sequence[Host], transport: Transport, count: int, pause_us: int, size: int = _SMALL_BYTES
) -> list[float]:
    """Of at most `count` messages in at most 2 s. The first tenth only warm up."""
    client, server = hosts
    sizes = ["--bytes", str(size), "--answer-bytes", str(size)]
    pace = ["--count", str(count), "--pause-us", str(pause_us), "--seconds", "2"]
    times = answer_times(transport, client, server, sizes, pace)
    return [time * 1e6 for time in times[len(times) // 10 :]]


def _loaded(hosts: Sequence[Host], transport: Transport) -> list[Figure]:
    sender, receiver = hosts
    flow = Flow(transport, sender, receiver)
    warm_up()
    stopwatch = Stopwatch(hosts)
    times = round_trips_us(hosts, transport, 1000, _PAUSE_US)
    window = stopwatch.stop()
    timeline, shaped = flow.finish(), line_rate(receiver)
    bulk = timeline.share(window, shaped) if shaped else timeline.rate(window, unit_bits=GBIT)
    return [statistics.median(times), percentile_99(times), bulk]


def _idle(hosts: Sequence[Host], transport: Transport) -> list[Figure]:
    figures: list[Figure] = []
    for size in (_SMALL_BYTES, 16 * KIB):
        times = round_trips_us(hosts, transport, 10_000, 0, size)
        figures += [statistics.median(times), percentile_99(times)]
    return [*figures, statistics.median(round_trips_us(hosts, transport, 100, _SILENCE_US))]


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


LOADED = Experiment(
    [
        _microseconds("latency-loaded", target_ratio=2),
        _microseconds("latency-loaded/p99", target_ratio=1),
        Metric("latency-loaded/bulk", "share"),
    ],
    four_500m_cables,
    _loaded,
)
IDLE = Experiment(
    [
        _microseconds("latency-idle", target_ratio=1 / 1.25),
        _microseconds("latency-idle/p99", target_ratio=1 / 2),
        _microseconds("latency-idle/16k", target_ratio=1 / 1.25),
        _microseconds("latency-idle/16k-p99", target_ratio=1 / 2),
        _microseconds("latency-idle/after-silence", target_ratio=1 / 2.5),
    ],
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

_LOADED_JUMBO = Experiment(
    [
        _microseconds("latency-loaded/9000", target_ratio=2),
        _microseconds("latency-loaded/9000-p99", target_ratio=1),
    ],
    partial(four_500m_cables, mtu=9000),
    _loaded,
)
_WATCHED = Experiment(
    [_microseconds("status-under-load", target_ratio=1 / 1.25)],
    four_500m_cables,
    _loaded,
    _Watched(),
    [Braid()],
    first_figure=1,
)
# Starting the command takes CPU whatever it asks, and this leaves that out.
_WATCHED_BESIDE_CONTROL = replace(
    _WATCHED,
    metrics=[_microseconds("status-under-load/daemon")],
    baselines=[_Watched("Braid, beside braid --version", command="--version")],
)

CASES = {
    "latency-loaded": [LOADED, _LOADED_JUMBO],
    "status-under-load": [_WATCHED, _WATCHED_BESIDE_CONTROL],
    "latency-idle": [IDLE],
    "small-messages": [SMALL],
}
