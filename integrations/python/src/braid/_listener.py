"""Waiting for streams."""

import select

from braid import _arguments
from braid._handle import Handle
from braid._libbraid import DONTWAIT, Options, calls
from braid._socket import Socket
from braid._stream import Stream, adopt


class Listener(Socket):
    """Made by `braid.listen`."""

    def __init__(self, handle: Handle, timeout: float | None, options: Options) -> None:
        super().__init__(handle, timeout)
        self._options = options

    def accept(self) -> Stream:
        """The next stream. It has the listener's options, but no time-out."""
        return self._handle.call(
            lambda listener: adopt(calls().accept(listener, DONTWAIT), None), select.POLLIN, self._deadline()
        )


def listen(
    service: int = 0,
    *,
    timeout: float | None = None,
    backlog: int | None = None,
    app: str | None = None,
    run_dir: _arguments.RunDir | None = None,
    send_ring_bytes: int | None = None,
    recv_ring_bytes: int | None = None,
    compression: _arguments.Compression | None = None,
) -> Listener:
    """Service 0 picks a free one: see `Listener.service`. `timeout` is that of `accept`."""
    service = _arguments.service(service)
    timeout = _arguments.timeout(timeout)
    options = _arguments.options(
        app=app,
        run_dir=run_dir,
        send_ring_bytes=send_ring_bytes,
        recv_ring_bytes=recv_ring_bytes,
        backlog=backlog,
        compression=compression,
    )
    return Listener(Handle(calls().listen(service, options)), timeout, options)
