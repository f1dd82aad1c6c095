#include "daemon/clients/shared_stream.hpp"

#include <memory>

#include "ipc/unix_socket.hpp"

namespace braid::clients {

SharedStream::SharedStream(ipc::Descriptor socket, int file, ipc::RingSizes rings,
                           const NodePreference& nodes, Charge stream, Charge ring_bytes)
    : stream_charge_(std::move(stream)),
      ring_charge_(std::move(ring_bytes)),
      socket_(std::move(socket)),
      mapping_(file, rings) {
    nodes.apply_to(mapping_.whole());
    // The socket must turn readable with the first byte, even if the client has made no call by then.
    std::construct_at(&mapping_.header())->receive.written.wake_beyond(0);
}

bool SharedStream::accepted() const {
    return (mapping_.header().client_flags.load() & ipc::client_flag::accepted) != 0;
}

transport::StreamMemory SharedStream::memory() {
    return {.header = &mapping_.header(),
            .send = {mapping_.send_ring(), mapping_.rings().send},
            .receive = {mapping_.receive_ring(), mapping_.rings().receive}};
}

void SharedStream::wake_reader() {
    ipc::RingCursors& ring = mapping_.header().receive;
    if (wait_is_over(ring.written, ring.consumed.position(), ipc::daemon_flag::receive_ended)) {
        const std::byte token{};
        ::send(socket(), &token, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    }
}

void SharedStream::wake_writer() {
    ipc::RingCursors& ring = mapping_.header().send;
    const std::uint64_t written = ring.written.position();
    const std::uint64_t size = mapping_.rings().send;
    if (written < size || wait_is_over(ring.consumed, written - size, ipc::daemon_flag::send_refused)) {
        ipc::unplug(socket());
    }
}

/// The engine ends both waits on any change of flags, but poll() should report only a direction that can
/// go on. If this one cannot, its wait is put back. A client that lies here loses only its own wake-up.
bool SharedStream::wait_is_over(ipc::Cursor& cursor, std::uint64_t stuck_at,
                                std::uint32_t ending_flag) const {
    const ipc::StreamHeader& header = mapping_.header();
    const auto can_go_on = [&] {
        return cursor.position() > stuck_at || (header.daemon_flags.load() & ending_flag) != 0 ||
               header.error.load() != ipc::StreamError::none;
    };
    if (can_go_on()) return true;
    cursor.wake_beyond(stuck_at);
    return can_go_on() && cursor.take_waiter();
}

}  // namespace braid::clients
