#include "cli/cat.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <braid/braid.hpp>
#include <csignal>
#include <cstdlib>
#include <future>
#include <system_error>

#include "base/rate.hpp"
#include "cli/console.hpp"
#include "ipc/descriptor.hpp"

namespace braid::cli {
namespace {

/// A piece of the ring rather than all there is, so that the daemon works on the rest meanwhile.
constexpr std::size_t chunk_bytes = 256 * kibibyte;

/// Exits without closing the stream, so that the peer sees a reset and not a clean end.
[[noreturn]] void abandon(const std::exception& failure) {
    complain(failure.what());
    std::_Exit(exit_failed);
}

[[noreturn]] void throw_errno(const char* action) {
    throw std::system_error(errno, std::generic_category(), action);
}

/// Were one closed, the library's next descriptor would take its number.
void require_standard_descriptors() {
    if (::fcntl(STDIN_FILENO, F_GETFD) < 0) throw_errno("cannot read standard input");
    if (::fcntl(STDOUT_FILENO, F_GETFD) < 0) throw_errno("cannot write to standard output");
}

/// Looks at the stream now and then: once the peer has finished sending, nothing else would see it fail.
void wait_for_input(Stream& stream) {
    constexpr int look_every_ms = 200;
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    while (::poll(&input, 1, look_every_ms) <= 0) {
        void* space = nullptr;
        const bool failed = braid_reserve(stream.get(), &space, 1, BRAID_DONTWAIT) < 0;
        // A peer that has closed is a failure only if there turns out to be more to send.
        if (failed && errno != EAGAIN && errno != EPIPE) throw Error();
    }
}

bool input_has_ended() {
    std::byte next{};
    return ::read(STDIN_FILENO, &next, 1) == 0;
}

void send_input(Stream& stream) {
    while (true) {
        wait_for_input(stream);
        std::span<std::byte> space;
        try {
            space = stream.reserve(chunk_bytes);
        } catch (const Error& error) {
            if (error.code() == EPIPE && input_has_ended()) return;
            throw;
        }
        const ssize_t size = ::read(STDIN_FILENO, space.data(), std::min(space.size(), chunk_bytes));
        if (size == 0) break;
        if (size > 0) {
            stream.commit(static_cast<std::size_t>(size));
        } else if (errno != EAGAIN && errno != EINTR) {
            throw_errno("cannot read standard input");
        }
    }
    stream.shutdown();
}

/// Gives the next program in a pipeline its end of file, while we may still be sending.
void end_output() {
    // Some file systems report a failed write only on close.
    if (::close(::dup(STDOUT_FILENO)) != 0) throw_errno("cannot write to standard output");
    const ipc::Descriptor nowhere{::open("/dev/null", O_WRONLY | O_CLOEXEC)};
    if (nowhere) ::dup2(nowhere.get(), STDOUT_FILENO);
}

void receive_output(Stream& stream) {
    try {
        for (auto arrived = stream.peek(); !arrived.empty(); arrived = stream.peek()) {
            const std::size_t size = std::min(arrived.size(), chunk_bytes);
            print({reinterpret_cast<const char*>(arrived.data()), size});
            stream.release(size);
        }
        end_output();
    } catch (const std::exception& failure) {
        abandon(failure);
    }
}

void join_both_ways(Stream stream) {
    std::signal(SIGPIPE, SIG_IGN);
    std::future<void> receiving;
    try {
        receiving = std::async(std::launch::async, receive_output, std::ref(stream));
        send_input(stream);
    } catch (const Error& failure) {
        // What has arrived may say why the peer left. All of it is good if the peer closed in order.
        if (failure.code() == EPIPE) receiving.wait();
        receiving.wait_for(1s);
        abandon(failure);
    } catch (const std::exception& failure) {
        abandon(failure);
    }
    receiving.get();
}

Stream accept_one(std::uint16_t service) {
    Listener listener{service};
    if (service == 0) complain("listening on service " + std::to_string(listener.service()));
    return listener.accept();
}

}  // namespace

void cat_listen(std::uint16_t service) {
    require_standard_descriptors();
    join_both_ways(accept_one(service));
}

void cat_connect(const std::string& host, std::uint16_t service) {
    require_standard_descriptors();
    join_both_ways(Stream::connect(host, service));
}

}  // namespace braid::cli
