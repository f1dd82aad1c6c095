#include <csignal>
#include <cstdlib>
#include <thread>
#include <variant>

#include "cli/console.hpp"
#include "cli/cp/admission.hpp"
#include "cli/cp/buffer_queue.hpp"
#include "cli/cp/commands.hpp"
#include "cli/cp/destination.hpp"
#include "collectives/handout/receiver.hpp"

namespace braid::cp {
namespace {

constexpr int heartbeat_interval_ms = 2000;

/// From any thread. The files are sound at every moment, so a receiver can end at once, here and below.
void tell_sender(const std::string& frames) {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    try {
        cli::print(frames);
    } catch (const std::system_error&) {
        std::_Exit(cli::exit_failed);
    }
}

[[noreturn]] void give_up(const std::exception& error) {
    tell_sender(framed(Topic::failure, error.what()));
    std::_Exit(cli::exit_failed);
}

/// Ends the process when the sender hangs up, whatever the other threads wait for.
void beat_until_hang_up() {
    for (pollfd input{.fd = STDIN_FILENO, .events = POLLRDHUP};
         ::poll(&input, 1, heartbeat_interval_ms) <= 0;) {
        tell_sender(framed(Topic::alive));
    }
    std::_Exit(cli::exit_failed);
}

/// Valid until the next call.
Frame next_order(FrameReader& reader) {
    for (;;) {
        if (const std::optional<Frame> frame = reader.next()) return *frame;
        std::array<char, 64 * 1024> bytes;
        pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
        ::poll(&input, 1, -1);
        const ssize_t count = ::read(STDIN_FILENO, bytes.data(), bytes.size());
        if (count < 0 && (errno == EINTR || errno == EAGAIN)) continue;
        if (count <= 0) throw std::runtime_error("the sender has gone");
        reader.append({bytes.data(), static_cast<std::size_t>(count)});
    }
}

/// Returns DIR. No shell has seen it, so its "~" is still there.
std::string hear_request(FrameReader& reader) {
    const Frame frame = next_order(reader);
    Decoder body(frame.body);
    if (frame.topic != Topic::request || body.number() != protocol_version) {
        throw ProtocolError("it is not a sender of this version");
    }
    std::string folder(body.text());
    if (folder.find('\0') != std::string::npos) throw ProtocolError("DIR is not a path");
    if (folder != "~" && !folder.starts_with("~/")) return folder;
    const char* home = std::getenv("HOME");
    if (home == nullptr) throw std::runtime_error("DIR begins with ~, but HOME is not set there");
    return home + folder.substr(1);
}

void receive_files(collectives::HandoutReceiver& receiver, Destination& destination) {
    BufferQueue<std::monostate> buffers;
    const std::jthread writing([&] {
        try {
            for (; const auto buffer = buffers.front(); buffers.pop()) destination.store(buffer->bytes);
        } catch (const std::exception& error) {
            give_up(error);
        }
    });
    std::exception_ptr failed;
    try {
        while (const auto announced = receiver.next()) {
            if (announced->size > max_buffer_bytes) throw ProtocolError("a buffer is too long");
            const std::span buffer = buffers.reserve().first(announced->size);
            receiver.receive(buffer);
            buffers.push(buffer);
        }
    } catch (const ipc::Failure& failure) {
        // After ECANCELED, the sender's next order says how to go on.
        if (failure.code() != ECANCELED) failed = std::current_exception();
    } catch (...) {
        failed = std::current_exception();
    }
    buffers.close();
    if (failed) std::rethrow_exception(failed);
}

void survey_and_receive(Destination& destination) {
    const std::vector<Need> needs = destination.survey();
    if (needs.empty()) return tell_sender(framed(Topic::ready));
    std::unique_ptr<collectives::HandoutReceiver> receiver;
    {
        Admission admission;
        tell_sender(needs_to_frames(needs) + framed(Topic::ready, admission.station().encoded()));
        receiver = admission.await_sender(STDIN_FILENO);
    }
    if (receiver) receive_files(*receiver, destination);
}

void follow_orders() {
    FrameReader reader;
    const std::string folder = hear_request(reader);
    Manifest manifest;
    Frame order = next_order(reader);
    for (; order.topic == Topic::entries; order = next_order(reader)) manifest.add_encoded(order.body);
    if (order.topic != Topic::survey) throw ProtocolError("a message came out of turn");

    Destination destination(folder, manifest,
                            [](const std::string& problem) { tell_sender(framed(Topic::problem, problem)); });
    for (; order.topic == Topic::survey; order = next_order(reader)) survey_and_receive(destination);
    if (order.topic != Topic::finish) throw ProtocolError("a message came out of turn");
    tell_sender(framed(Topic::done, destination.finish().encoded()));
}

}  // namespace

void receive() {
    // So a sender that has gone, and a limit on file sizes, are errors like any other.
    for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
    tell_sender(std::string(banner_start) + std::to_string(protocol_version) + '\n');
    try {
        std::thread(beat_until_hang_up).detach();
        follow_orders();
    } catch (const std::exception& error) {
        give_up(error);
    }
    std::_Exit(EXIT_SUCCESS);
}

}  // namespace braid::cp
