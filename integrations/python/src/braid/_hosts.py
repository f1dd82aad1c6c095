"""This host and its peers, as the daemon knows them."""

from dataclasses import dataclass

from braid import _arguments
from braid._libbraid import HostRecord, calls, text


@dataclass(frozen=True, kw_only=True)
class Peer:
    name: str
    addresses: tuple[str, ...]
    bits_per_second: int
    """Of all paths: measured where traffic has shown it, else as the NICs report."""
    round_trip_ns: int
    """Of the quickest path."""
    links_up: int
    """Working paths."""
    relays: int
    """The hosts on the shortest way to it. 0 if it is reached directly."""


@dataclass(frozen=True, kw_only=True)
class Host:
    name: str
    addresses: tuple[str, ...]
    bits_per_second: int
    links_up: int
    """Working ports."""
    peers: tuple[Peer, ...]


def query(*, run_dir: _arguments.RunDir | None = None) -> Host:
    """A snapshot of this host and its peers."""
    pointer = calls().query(_arguments.options(run_dir=run_dir))
    try:
        record = pointer.contents
        return Host(
            name=text(record.name),
            addresses=_addresses(record),
            bits_per_second=record.bits_per_second,
            links_up=record.links_up,
            peers=tuple(_peer(record.peers[index].contents) for index in range(record.peer_count)),
        )
    finally:
        calls().free_host(pointer)


def _peer(record: HostRecord) -> Peer:
    return Peer(
        name=text(record.name),
        addresses=_addresses(record),
        bits_per_second=record.bits_per_second,
        round_trip_ns=record.round_trip_ns,
        links_up=record.links_up,
        relays=record.relays,
    )


def _addresses(record: HostRecord) -> tuple[str, ...]:
    return tuple(text(record.addresses[index]) for index in range(record.address_count))
