"""Reliable streams over all of a host's NICs. The PyTorch backend is `braid.torch`."""

from braid import multicast
from braid._hosts import Host, Peer, query
from braid._listener import Listener, listen
from braid._stream import Stream, connect

__all__ = ["Host", "Listener", "Peer", "Stream", "connect", "listen", "multicast", "query"]
