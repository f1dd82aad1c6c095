"""Uses of the Python package, each run in a process of its own: SCENARIO FAR_RUN_DIR.

The process is on host a, and reaches b's daemon by its run_dir, so it holds both ends of a stream.
"""

import array
import dataclasses
import errno
import gc
import os
import random
import select
import signal
import socket
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pytest

import braid
from braidlab.system import PATIENCE_S, wait_until

SCENARIO, FAR = sys.argv[1:]
SMALL_RINGS = {"send_ring_bytes": 1 << 16, "recv_ring_bytes": 1 << 16}
MORE_THAN_THE_RINGS = 8 << 20

threads = ThreadPoolExecutor(max_workers=8)


def connected(**options) -> tuple[braid.Stream, braid.Stream]:
    with braid.listen(run_dir=FAR, **options) as listener:
        return braid.connect("b", listener.service, **options), listener.accept()


def multicasting(count: int, **options) -> tuple[braid.multicast.Sender, list[braid.multicast.Receiver]]:
    listeners = [braid.listen(run_dir=FAR) for _ in range(count)]
    accepting = [threads.submit(braid.multicast.accept, listener) for listener in listeners]
    sender = braid.multicast.connect([("b", listener.service) for listener in listeners], **options)
    return sender, [each.result() for each in accepting]


def read_all(stream: braid.Stream) -> bytes:
    return b"".join(iter(lambda: stream.recv(1 << 20), b""))


def wait_until_blocked(thread: threading.Thread) -> None:
    place = Path(f"/proc/self/task/{thread.native_id}/wchan")
    wait_until(lambda: "poll" in place.read_text(), "the call to block", interval_s=0.002)


def blocked_in(call, *arguments) -> Future:
    started = Future()

    def run():
        started.set_result(threading.current_thread())
        return call(*arguments)

    outcome = threads.submit(run)
    wait_until_blocked(started.result())
    return outcome


def fails_with(code: int, match: str | None = None):
    return pytest.raises(OSError, match=match, check=lambda error: error.errno == code)


def what_follows_the_greeting_of(program: str) -> bytes:
    with braid.listen(run_dir=FAR) as listener:
        opening = f"import braid; s = braid.connect('b', {listener.service}); s.sendall(b'hi'); s.recv(1)\n"
        with subprocess.Popen([sys.executable, "-c", opening + program], stderr=subprocess.PIPE) as child:
            stream = listener.accept()
            assert stream.makefile("rb").read(2) == b"hi"
            stream.sendall(b"!")
            assert child.communicate()[1] == b""
        return read_all(stream)


def scenario_bytes_cross_both_ways_at_once():
    near, far = connected(**SMALL_RINGS)
    out, back = (random.Random(seed).randbytes(MORE_THAN_THE_RINGS + seed) for seed in (1, 2))
    arrivals = [threads.submit(read_all, end) for end in (far, near)]
    sending_back = threads.submit(far.sendall, back)
    near.sendall(out)
    near.shutdown(socket.SHUT_WR)
    sending_back.result()
    far.shutdown()
    assert [arrival.result() for arrival in arrivals] == [out, back]
    assert (near.peer_name, far.peer_name, near.service) == ("b", "a", far.service)


def scenario_any_contiguous_buffer_is_counted_in_bytes():
    near, far = connected()
    numbers = array.array("d", [1.5, 2.5])
    assert [near.send(data) for data in (b"", bytearray(b"ab"), memoryview(b"-cd")[1:])] == [0, 2, 2]
    near.sendall(numbers)
    assert far.recv(0) == b""
    assert far.recv_into(bytearray()) == 0
    letters = bytearray(b"....")
    assert far.recv_into(letters, 1) == 1
    assert far.recv_into(memoryview(letters)[2:], 1) == 1
    assert letters == b"a.b."
    letters.clear()  # Fails if the buffer is still pinned.
    near.close()
    assert read_all(far) == b"cd" + numbers.tobytes()


def scenario_buffers_are_not_copied():
    near, far = connected()
    data, room = b"x" * MORE_THAN_THE_RINGS, bytearray(MORE_THAN_THE_RINGS)
    tracemalloc.start()
    sending = threads.submit(near.sendall, data)
    left = memoryview(room)
    while left:
        left = left[far.recv_into(left) :]
    sending.result()
    assert tracemalloc.get_traced_memory()[1] < len(data) // 16
    assert room == data


def scenario_threads_may_share_a_direction():
    near, far = connected(**SMALL_RINGS)
    readers = [threads.submit(read_all, far) for _ in range(2)]
    for sender in [threads.submit(near.sendall, bytes([letter]) * 1_000_000) for letter in b"xyz"]:
        sender.result()
    near.close()
    arrived = b"".join(reader.result() for reader in readers)
    assert [arrived.count(letter) for letter in b"xyz"] == [1_000_000] * 3


def scenario_files_carry_text_and_bytes_without_a_flush():
    near, far = connected()
    with near.makefile("w", encoding="utf-8") as text:
        text.write("größe\n")
    assert far.makefile(encoding="utf-8").readline() == "größe\n"
    both, writer = far.makefile("rwb"), near.makefile("wb")
    both.write(b"?")
    assert near.recv(1) == b"?"
    writer.write(b"one\ntwo")
    near.close()
    assert list(both) == [b"one\n", b"two"]


def scenario_messages_keep_their_bounds_and_tags():
    noise = random.Random(0).randbytes(MORE_THAN_THE_RINGS + 1)
    messages = [(b"", 1), (b"x", 0), (noise, (1 << 64) - 1), (bytes(MORE_THAN_THE_RINGS), 2), (b"", 3)]
    for compression in ("off", "on", "auto"):
        near, far = connected(compression=compression, **SMALL_RINGS)
        arriving = threads.submit(list, iter(far.recv_message, None))
        for body, tag in messages:
            near.send_message(body, tag)
        near.close()
        assert arriving.result() == messages


def scenario_a_message_may_go_and_come_in_pieces():
    near, far = connected()
    near.begin_message(4, tag=7)
    near.sendall(b"ab")
    with fails_with(errno.EMSGSIZE):
        near.sendall(b"cde")
    near.sendall(b"cd")
    near.send_message(b"next")
    near.close()
    assert far.next_message() == (4, 7)
    assert read_all(far) == b"abcd"
    assert far.recv_message() == (b"next", 0)
    assert far.next_message() is None


def scenario_a_time_out_within_a_message_loses_none_of_it():
    near, far = connected()
    near.begin_message(4)
    near.sendall(b"ab")
    assert select.select([far], [], [], PATIENCE_S)[0] == [far]
    far.settimeout(0.01)
    with pytest.raises(TimeoutError):
        far.recv_message()
    near.sendall(b"cd")
    far.settimeout(None)
    assert far.recv_message() == (b"abcd", 0)


def scenario_a_message_that_has_lost_a_part_to_another_read_is_an_error():
    near, far = connected()
    near.begin_message(4)
    near.sendall(b"ab")
    assert select.select([far], [], [], PATIENCE_S)[0] == [far]
    far.settimeout(0.01)
    with pytest.raises(TimeoutError):
        far.recv_message()
    near.sendall(b"cd")
    far.settimeout(None)
    assert far.recv(1) == b"c"
    with pytest.raises(OSError, match="got 3 of a message's 4 bytes"):
        far.recv_message()


def scenario_a_stream_that_ends_within_a_message_is_reset():
    near, far = connected()
    near.begin_message(1 << 60)
    near.sendall(b"ab")
    near.close()
    with pytest.raises(ConnectionResetError):
        far.recv_message()


def scenario_a_coflow_of_the_wrong_size_loses_nothing():
    near, far = connected(**SMALL_RINGS)
    arriving = threads.submit(read_all, far)
    sizes = [0, 1, 100_000, 1 << 40, (1 << 64) - 1] * 4
    pieces = [random.Random(seed).randbytes(100_000) for seed in range(len(sizes))]
    for id, (size, piece) in enumerate(zip(sizes, pieces, strict=True), 1):
        near.set_coflow(id, size)
        near.sendall(piece)
    near.close()
    assert arriving.result() == b"".join(pieces)


def scenario_a_time_out_leaves_the_socket_usable():
    with braid.listen(timeout=0.01) as listener, pytest.raises(TimeoutError):
        listener.accept()
    near, far = connected(**SMALL_RINGS)
    near.settimeout(0.01)
    with pytest.raises(TimeoutError, match=r"after 0\.01 s"):
        near.recv(1)
    with pytest.raises(TimeoutError):
        near.sendall(bytes(MORE_THAN_THE_RINGS))
    near.settimeout(1e12)
    receiving = blocked_in(near.recv, 1)
    far.sendall(b"x")
    assert receiving.result() == b"x"


def scenario_non_blocking_sockets_work_with_select():
    listener = braid.listen(run_dir=FAR, timeout=0)
    with pytest.raises(BlockingIOError):
        listener.accept()
    near = braid.connect("b", listener.service, timeout=PATIENCE_S)
    assert select.select([listener], [], [], PATIENCE_S)[0] == [listener]
    far = listener.accept()
    assert (near.gettimeout(), far.gettimeout()) == (PATIENCE_S, None)
    far.setblocking(False)
    with pytest.raises(BlockingIOError):
        far.recv(1)
    near.sendall(b"x")
    assert select.select([far], [], [], PATIENCE_S)[0] == [far]
    assert far.recv(1) == b"x"


def scenario_ctrl_c_interrupts_blocked_calls():
    main = threading.main_thread()
    noticed = threading.Event()

    def interrupt_once(*_):
        if not noticed.is_set():
            noticed.set()
            raise KeyboardInterrupt

    def press_ctrl_c():
        wait_until_blocked(main)
        # As with any call in Python, a signal that comes just before poll() does not end it.
        while not noticed.wait(0.01):
            signal.pthread_kill(main.ident, signal.SIGINT)

    signal.signal(signal.SIGINT, interrupt_once)
    near, far = connected(**SMALL_RINGS)
    listener = braid.listen()
    for call in (listener.accept, lambda: near.recv(1), lambda: near.sendall(bytes(MORE_THAN_THE_RINGS))):
        noticed.clear()
        pressing = threads.submit(press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            call()
        pressing.result()
    far.sendall(b"x")
    assert near.recv(1) == b"x"


def scenario_a_call_goes_on_after_other_signals():
    near, far = connected()
    handled = threading.Semaphore(0)
    signal.signal(signal.SIGUSR1, lambda *_: handled.release())
    main = threading.main_thread()

    def signal_then_send():
        for _ in range(3):
            wait_until_blocked(main)
            signal.pthread_kill(main.ident, signal.SIGUSR1)
            handled.acquire()
        far.sendall(b"x")

    threads.submit(signal_then_send)
    assert near.recv(1) == b"x"


def scenario_close_ends_calls_blocked_in_other_threads():
    descriptors = len(os.listdir("/proc/self/fd"))
    near, far = connected(**SMALL_RINGS)
    listener = braid.listen()
    blocked = [
        blocked_in(listener.accept),
        blocked_in(near.recv, 1),
        blocked_in(near.makefile("rb").readline),
        blocked_in(near.sendall, bytes(MORE_THAN_THE_RINGS)),
    ]
    listener.close()
    near.close()
    assert [call.exception().errno for call in blocked] == [errno.EBADF] * 4
    assert len(read_all(far)) < MORE_THAN_THE_RINGS
    far.close()
    assert len(os.listdir("/proc/self/fd")) == descriptors


def scenario_close_is_safe_while_other_threads_copy():
    def send_until_closed(stream):
        for _ in range(1000):
            stream.sendall(bytes(1 << 20))

    for _ in range(20):
        near, far = connected()
        sending = threads.submit(send_until_closed, near)
        far.recv(1)
        receiving = threads.submit(read_all, far)
        near.close()
        far.close()
        assert sending.exception().errno in (errno.EBADF, errno.EPIPE)
        assert receiving.exception() is None or receiving.exception().errno == errno.EBADF


def scenario_failures_have_their_class_and_the_librarys_sentence():
    with braid.listen() as listener:
        with fails_with(errno.EADDRINUSE, f"cannot listen on service {listener.service}"):
            braid.listen(listener.service)
        with fails_with(errno.ENETDOWN):
            braid.query(run_dir=Path(FAR) / "missing")
    with pytest.raises(ConnectionRefusedError, match="there is no listener"):
        braid.connect("b", 7001)
    with fails_with(errno.EHOSTUNREACH, "unknown host"):
        braid.connect("nobody", 7001)
    near, _far = connected()
    near.shutdown()
    with pytest.raises(BrokenPipeError, match="cannot send after"):
        near.send(b"x")


def scenario_bad_arguments_are_named():
    near, _far = connected()
    for kind, complaint, call in [
        (ValueError, "service must be from 0 to 65535", lambda: braid.listen(65536)),
        (ValueError, "service must be from 0 to 65535", lambda: braid.connect("b", -1)),
        (TypeError, "service must be an integer", lambda: braid.connect("b", "7000")),
        (TypeError, "host must be a str", lambda: braid.connect(("b", 7000), 7000)),
        (ValueError, "null character", lambda: braid.connect("b\0c", 7000)),
        (ValueError, "a connect must wait", lambda: braid.connect("b", 7000, timeout=0)),
        (ValueError, "send_ring_bytes", lambda: braid.listen(send_ring_bytes=1 << 32)),
        (OSError, "printable ASCII", lambda: braid.listen(app="x" * 64)),
        (ValueError, "timeout", lambda: near.settimeout(-1)),
        (ValueError, "timeout", lambda: near.settimeout(float("nan"))),
        (TypeError, "timeout", lambda: near.settimeout("1")),
        (TypeError, "bytes-like object is required, not 'str'", lambda: near.sendall("text")),
        (TypeError, "bytes-like", lambda: near.send(None)),
        (BufferError, "contiguous", lambda: near.send(memoryview(b"abcd")[::2])),
        (TypeError, "writable", lambda: near.recv_into(b"fixed")),
        (ValueError, "nbytes must be from 0 to 1", lambda: near.recv_into(bytearray(1), 2)),
        (ValueError, "bufsize", lambda: near.recv(-1)),
        (ValueError, "compression must be 'off', 'on', 'auto'", lambda: braid.listen(compression=True)),
        (ValueError, "tag must be from 0", lambda: near.send_message(b"", -1)),
        (ValueError, "size must be from 0", lambda: near.begin_message(1 << 64)),
        (ValueError, "id must be from 1", lambda: near.set_coflow(0, 1)),
        (ValueError, "multicast must be 'off', 'auto'", lambda: braid.multicast.connect([], multicast="on")),
        (ValueError, "send_timeout must be above 0", lambda: braid.multicast.connect([], send_timeout=0)),
        (TypeError, "listener must come from braid.listen", lambda: braid.multicast.accept(near)),
        (ValueError, "only sending", lambda: near.shutdown(socket.SHUT_RD)),
        (ValueError, "mode", lambda: near.makefile("a")),
    ]:
        with pytest.raises(kind, match=complaint):
            call()


def scenario_a_closed_socket_says_so():
    near, _far = connected()
    near.close()
    near.close()
    assert near.fileno() == -1
    for call in (lambda: near.send(b""), lambda: near.recv(0), near.shutdown, near.makefile):
        with fails_with(errno.EBADF, "the socket is closed"):
            call()


def scenario_an_exception_in_a_with_block_closes():
    near, far = connected()
    near.sendall(b"so far")
    with pytest.raises(KeyError), near:
        raise KeyError
    assert read_all(far) == b"so far"


def scenario_garbage_collection_closes_and_warns():
    near, far = connected()
    near.sendall(b"so far")
    with pytest.warns(ResourceWarning, match="unclosed <braid.Stream"):  # noqa: PT031
        del near
        gc.collect()
    assert read_all(far) == b"so far"


def scenario_exit_delivers_even_while_a_daemon_thread_receives():
    program = "import threading; threading.Thread(target=s.recv, args=[1], daemon=True).start()\n"
    assert what_follows_the_greeting_of(program + "s.sendall(b'x' * 1_000_000)") == b"x" * 1_000_000


def scenario_a_killed_program_resets_its_streams():
    with pytest.raises(ConnectionResetError, match="went away"):
        what_follows_the_greeting_of("import os; os.kill(os.getpid(), 9)")


def scenario_a_forked_child_leaves_its_parents_streams_alone():
    near, far = connected()
    if (child := os.fork()) == 0:
        with fails_with(errno.EBADF, "parent process"):
            near.send(b"child")
        far.close()
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
    near.sendall(b"parent")
    near.close()
    assert read_all(far) == b"parent"


def scenario_multicast_buffers_keep_their_bounds_and_tags():
    buffers = [(b"", 1), (random.Random(0).randbytes(MORE_THAN_THE_RINGS + 1), (1 << 64) - 1), (b"x", 0)]
    for options in ({"multicast": "auto"}, {"multicast": "off"}, {"compression": "on"}):
        sender, receivers = multicasting(2, **options)
        arrivals = [threads.submit(list, receiver) for receiver in receivers]
        with sender:
            assert [sender.send(data, tag) for data, tag in buffers] == [2, 2, 2]
        assert [arrival.result() for arrival in arrivals] == [buffers] * 2
        assert sender.dropped == {}
        assert sender.chained or options != {"multicast": "off"}
        with fails_with(errno.EBADF, "the sender is closed"):
            sender.send(b"x")


def scenario_a_multicast_receiver_may_time_out_peek_and_try_again():
    with braid.listen(timeout=0.01) as listener, pytest.raises(TimeoutError):
        braid.multicast.accept(listener)
    sender, [receiver] = multicasting(1)
    receiver.settimeout(0.01)
    with pytest.raises(TimeoutError):
        receiver.recv()
    receiver.settimeout(None)
    sending = threads.submit(sender.send, b"abc", 7)
    assert receiver.peek() == receiver.peek() == (3, 7)
    with pytest.raises(ValueError, match="has 3 bytes, and there is room for 2"):
        receiver.recv_into(bytearray(2))
    room = bytearray(b"....")
    assert receiver.recv_into(room) == (3, 7)
    assert (room, sending.result()) == (b"abc.", 1)


def scenario_multicast_receivers_that_are_absent_or_give_up_are_dropped():
    with braid.listen(run_dir=FAR) as listener:
        present, absent = ("b", listener.service), ("b", 7002)
        accepting = threads.submit(braid.multicast.accept, listener)
        sender = braid.multicast.connect([present, absent])
    assert list(sender.dropped) == [absent]
    accepting.result().abort("the disk is full")
    with fails_with(errno.ENOTCONN):
        sender.send(b"x")
    assert "the disk is full" in sender.dropped[present]


def scenario_an_exception_in_a_multicast_senders_block_is_no_clean_end():
    sender, [receiver] = multicasting(1)
    with pytest.raises(KeyError), sender:
        raise KeyError
    with fails_with(errno.ECANCELED, "it raised KeyError"):
        receiver.recv()


def scenario_ctrl_c_interrupts_a_multicast_receiver_and_close_ends_an_accept():
    sender, [receiver] = multicasting(1)
    interrupted = threading.Event()

    def interrupt_once(*_):
        if not interrupted.is_set():
            interrupted.set()
            raise KeyboardInterrupt

    def wait_for_ctrl_c():
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        receiver.recv()

    signal.signal(signal.SIGALRM, interrupt_once)
    with pytest.raises(KeyboardInterrupt):
        wait_for_ctrl_c()
    threading.Timer(0.2, sender.send, [b"after more signals"]).start()
    assert receiver.recv() == (b"after more signals", 0)
    signal.setitimer(signal.ITIMER_REAL, 0)

    listener = braid.listen()
    accepting = blocked_in(braid.multicast.accept, listener)
    listener.close()
    assert accepting.exception().errno == errno.EBADF


def scenario_the_daemon_knows_the_application():
    _ends = connected(app="loader")
    wait_until(lambda: b'"loader"' in subprocess.check_output(["braid", "status", "--json"]), "its name")


def scenario_query_describes_both_hosts():
    near, far = braid.query(), braid.query(run_dir=FAR)
    (peer,) = near.peers
    assert (near.name, near.links_up, peer.name, peer.links_up) == ("a", 4, "b", 4)
    assert sorted(peer.addresses) == sorted(far.addresses)
    assert len(peer.addresses) == 4
    assert min(near.bits_per_second, peer.bits_per_second, peer.round_trip_ns) > 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        peer.name = "c"


def scenario_pytorch_is_not_imported():
    braid.query()
    assert "torch" not in sys.modules


globals()[f"scenario_{SCENARIO}"]()
