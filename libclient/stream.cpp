#include "libclient/stream.hpp"

#include <cstring>

#include "ipc/failure.hpp"
#include "libclient/last_error.hpp"
#include "libclient/stream_errors.hpp"

namespace braid::client {
namespace {

/// A long copy is announced piece by piece, so that the daemon works alongside it.
constexpr std::size_t piece_bytes = 256 * 1024;

constexpr std::string_view too_much_asked =
    "at_least is more than half the ring: ask for less, or for a larger ring";

}  // namespace

std::unique_ptr<Stream> Stream::begin_connect(std::string_view host, std::uint16_t service,
                                              const Settings& settings) {
    if (host.empty() || host.size() > ipc::max_name_bytes) {
        throw ipc::Failure(EHOSTUNREACH, "unknown host: a host's name has 1 to 63 bytes");
    }
    const auto now = Patience::Clock::now();
    const auto answer_by = now + std::min(settings.connect_timeout, DaemonConnection::answer_timeout);
    const auto daemon = DaemonConnection::to(settings.run_dir, answer_by);
    const ipc::Request request{.kind = ipc::RequestKind::connect,
                               .service = service,
                               .rings = settings.rings,
                               .application = ipc::Name(settings.application),
                               .host = ipc::Name(host)};
    auto stream = std::make_unique<Stream>(daemon, daemon->ask(request, answer_by));
    stream->connect_deadline_ = now + settings.connect_timeout;
    stream->set_timeouts(settings.send_timeout_ms, settings.recv_timeout_ms);
    return stream;
}

Stream::Stream(std::shared_ptr<DaemonConnection> daemon, Delivery grant)
    : braid_socket(Kind::stream, std::move(grant.first), grant.reply.service),
      channel_(std::move(daemon), socket(), grant.second.get(), grant.reply),
      peer_name_(grant.reply.text.view()) {}

int Stream::finish_connect(int flags) {
    Patience patience = (flags & BRAID_DONTWAIT) != 0 ? send_patience(flags) : Patience(connect_deadline_);
    WaitResult result = WaitResult::interrupted;
    while (result == WaitResult::interrupted) result = channel_.await_room(0, 0, patience);

    if (channel_.has(ipc::daemon_flag::open)) return 0;
    if (channel_.error() != ipc::StreamError::none) return fail_with_stream_error();
    if (Patience::Clock::now() < connect_deadline_) return fail_wait(WaitResult::would_block);
    return fail(ETIMEDOUT, {"connecting to ", peer_name_,
                            " timed out: see \"braid status\", or raise braid_options.connect_timeout_ms"});
}

int Stream::pollable_descriptor() {
    channel_.start_mirroring();
    return socket().get();
}

ssize_t Stream::send(std::span<const std::byte> data, int flags) {
    if (channel_.sending_over()) return fail_sending();

    Patience patience = send_patience(flags);
    std::size_t sent = 0;
    while (sent < data.size()) {
        const std::size_t left = data.size() - sent;
        const WaitResult result = channel_.await_room(1, std::min(left, channel_.ample_room()), patience);
        if (result != WaitResult::ready || channel_.sending_over()) {
            if (sent > 0) break;
            return result != WaitResult::ready ? fail_wait(result) : fail_sending();
        }
        const std::span<std::byte> room = channel_.room();
        const std::size_t size = std::min({left, room.size(), piece_bytes});
        std::memcpy(room.data(), &data[sent], size);
        channel_.publish(size);
        sent += size;
    }
    // Ringing may have shown that nobody will ever take these bytes.
    if (channel_.error() == ipc::StreamError::daemon_stopped) return fail_sending();
    return static_cast<ssize_t>(sent);
}

ssize_t Stream::reserve(void*& space, std::size_t at_least, int flags) {
    if (at_least > channel_.rings().send / 2) return fail(EMSGSIZE, too_much_asked);
    at_least = std::max<std::size_t>(at_least, 1);

    Patience patience = send_patience(flags);
    const WaitResult result = channel_.await_room(at_least, at_least, patience);
    if (result != WaitResult::ready) return fail_wait(result);
    if (channel_.sending_over()) return fail_sending();

    const std::span<std::byte> room = channel_.room();
    space = room.data();
    return std::ssize(room);
}

int Stream::commit(std::size_t size) {
    if (channel_.sending_over()) return fail_sending();
    if (size > channel_.room().size() || !channel_.has(ipc::daemon_flag::open)) {
        return fail(EINVAL, "cannot commit more than braid_reserve returned");
    }
    channel_.publish(size);
    return 0;
}

int Stream::shutdown() {
    if (channel_.sending_ended()) return 0;
    // Once the peer has closed, there is nobody left to tell, and a later error changes nothing.
    const bool failed =
        channel_.error() != ipc::StreamError::none && !channel_.has(ipc::daemon_flag::send_refused);
    if (failed) return fail_with_stream_error();
    if (!channel_.has(ipc::daemon_flag::open)) {
        return fail(ENOTCONN, "the stream is still connecting: call braid_finish_connect first");
    }
    channel_.end_sending();
    return 0;
}

ssize_t Stream::recv(std::span<std::byte> buffer, int flags) {
    if (buffer.empty()) return 0;
    const bool wait_for_all = (flags & BRAID_WAITALL) != 0 && (flags & BRAID_DONTWAIT) == 0;

    if ((flags & BRAID_PEEK) != 0) {
        const void* data = nullptr;
        const ssize_t arrived = peek(data, wait_for_all ? buffer.size() : 1, flags);
        if (arrived <= 0) return arrived;
        const std::size_t size = std::min(buffer.size(), static_cast<std::size_t>(arrived));
        std::memcpy(buffer.data(), data, size);
        return static_cast<ssize_t>(size);
    }

    Patience patience = recv_patience(flags);
    std::size_t received = 0;
    do {
        const WaitResult result = channel_.await_data(1, patience);
        const std::span<const std::byte> arrived = channel_.arrived();
        if (arrived.empty()) {
            if (received > 0) break;
            return result != WaitResult::ready ? fail_wait(result) : end_of_data();
        }
        const std::size_t size = std::min({buffer.size() - received, arrived.size(), piece_bytes});
        std::memcpy(&buffer[received], arrived.data(), size);
        channel_.consume(size);
        received += size;
        if (result != WaitResult::ready) break;
    } while (received < buffer.size() && (wait_for_all || !channel_.arrived().empty()));
    return static_cast<ssize_t>(received);
}

ssize_t Stream::peek(const void*& data, std::size_t at_least, int flags) {
    if (at_least > channel_.rings().receive / 2) return fail(EMSGSIZE, too_much_asked);

    Patience patience = recv_patience(flags);
    const WaitResult result = channel_.await_data(std::max<std::size_t>(at_least, 1), patience);
    if (result != WaitResult::ready) return fail_wait(result);

    const std::span<const std::byte> arrived = channel_.arrived();
    data = arrived.data();
    return arrived.empty() ? end_of_data() : std::ssize(arrived);
}

int Stream::release(std::size_t size) {
    if (size > channel_.arrived().size()) return fail(EINVAL, "cannot release more than braid_peek returned");
    channel_.consume(size);
    return 0;
}

int Stream::fail_with_stream_error() const {
    const auto [code, text] = explain(channel_.error());
    return fail(code, {peer_name_, ", service ", std::to_string(service()), ": ", text});
}

int Stream::fail_sending() const {
    if (channel_.sending_ended()) return fail(EPIPE, "cannot send after braid_shutdown");
    if (channel_.has(ipc::daemon_flag::send_refused)) {
        return fail(EPIPE, {"the program on ", peer_name_, " has closed the stream, and reads no more"});
    }
    return fail_with_stream_error();
}

int Stream::end_of_data() const {
    return channel_.has(ipc::daemon_flag::receive_ended) ? 0 : fail_with_stream_error();
}

}  // namespace braid::client
