#include "cli/cp/transfer.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <csignal>

#include "collectives/handout/sender.hpp"

namespace braid::cp {
namespace {

/// Ends the sending thread's wait. Nothing else uses it, and by default it is ignored.
constexpr int poke_signal = SIGURG;

constexpr std::uint32_t joining_time_ms = 10'000;
/// How long one receiver's disk or cables may hold up the others.
constexpr std::uint32_t longest_hold_up_ms = 60'000;

/// The first buffers are small, so that the cables start at once.
constexpr std::size_t least_buffer_bytes = 256 * kibibyte;
/// On slow cables, this bounds what an interruption loses, and how stale the progress is.
constexpr Duration time_per_buffer = 250ms;

std::size_t next_buffer_bytes(std::size_t last, Duration took) {
    // A burst says little about the rate, hence the bound on growth.
    const Bytes fitting = std::min<Bytes>(Rate::of(last, took) * time_per_buffer, 4 * last);
    return std::clamp<Bytes>(fitting, least_buffer_bytes, max_buffer_bytes);
}

}  // namespace

Transfer::Transfer(const Source& source, std::vector<Need> needs, std::vector<Receiver> receivers,
                   std::string tickets)
    : receivers_(std::move(receivers)),
      tickets_(std::move(tickets)),
      packer_(source, std::move(needs),
              [this](const std::string& problem) {
                  const std::lock_guard lock(mutex_);
                  report_.problems.push_back(problem);
              }),
      buffer_bytes_(least_buffer_bytes),
      ended_event_(::eventfd(0, EFD_CLOEXEC)),
      report_{.progress = {.total_bytes = packer_.total_payload(), .total_files = packer_.total_files()},
              .dropped = std::vector<std::string>(receivers_.size())} {
    if (!ended_event_) throw ipc::Failure::of_system_call("cannot start the transfer");
    std::signal(poke_signal, [](int) {});
    reading_ = std::jthread([this](const std::stop_token& stop) { read_files(stop); });
    sending_ = std::jthread([this] { hand_out(); });
}

Transfer::~Transfer() {
    constexpr int poke_interval_ms = 10;
    for (pollfd ended{.fd = fd(), .events = POLLIN}; ::poll(&ended, 1, poke_interval_ms) <= 0;) cancel();
}

Transfer::Report Transfer::take_report() {
    const std::lock_guard lock(mutex_);
    Report report = report_;
    report_.problems.clear();
    return report;
}

void Transfer::poke() {
    // An interrupted open would go without its fan.
    if (opened_) ::pthread_kill(sending_.native_handle(), poke_signal);
}

void Transfer::cancel() {
    cancelling_ = true;
    reading_.request_stop();
    poke();
}

void Transfer::read_files(const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [this] { buffers_.close(); });
    try {
        for (std::span<std::byte> buffer; !(buffer = buffers_.reserve()).empty();) {
            const Packer::Packed packed = packer_.fill(buffer.first(buffer_bytes_), stop);
            if (packed.size == 0) break;
            const std::lock_guard lock(mutex_);
            report_.progress.total_bytes = packer_.total_payload();
            buffers_.push(buffer.first(packed.size), packed);
        }
    } catch (const std::exception& error) {
        if (!stop.stop_requested()) drop_the_rest(error.what());
    }
    buffers_.close();
}

void Transfer::hand_out() {
    try {
        Options options;
        options.connect_timeout_ms = joining_time_ms;
        options.send_timeout_ms = longest_hold_up_ms;
        collectives::HandoutSender sender(receivers_, &options);
        opened_ = true;
        send_buffers(sender);
    } catch (const std::exception& error) {
        drop_the_rest(error.what());
    }
    const std::lock_guard lock(mutex_);
    report_.ended = true;
    report_.cancelled = cancelling_;
    ::eventfd_write(fd(), 1);
}

void Transfer::send_buffers(collectives::HandoutSender& sender) {
    send(sender, std::as_bytes(std::span(tickets_)));
    while (const auto buffer = buffers_.front()) {
        const auto start = std::chrono::steady_clock::now();
        send(sender, buffer->bytes);
        if (cancelling_) break;
        buffer_bytes_ = next_buffer_bytes(buffer->bytes.size(), std::chrono::steady_clock::now() - start);
        buffers_.pop();
        const std::lock_guard lock(mutex_);
        report_.progress.bytes += buffer->note.payload;
        report_.progress.files += buffer->note.files;
    }
    if (cancelling_) return sender.fail({ECANCELED, "the sender begins again"});
    sender.close();
}

/// Returns early if the transfer is being cancelled.
void Transfer::send(collectives::HandoutSender& sender, std::span<const std::byte> bytes) {
    for (bool sent = false; !sent && !cancelling_;) {
        std::exception_ptr failed;
        try {
            sender.send(bytes, 0);
            sent = true;
        } catch (const ipc::Failure& failure) {
            if (failure.code() != EINTR) failed = std::current_exception();
        }
        const std::lock_guard lock(mutex_);
        report_.chained = sender.chained();
        for (std::size_t seat = 0; seat < receivers_.size(); ++seat) {
            if (report_.dropped[seat].empty()) report_.dropped[seat] = sender.members()[seat].dropped;
        }
        if (failed) std::rethrow_exception(failed);
    }
}

void Transfer::drop_the_rest(const std::string& reason) {
    const std::lock_guard lock(mutex_);
    for (std::string& dropped : report_.dropped) {
        if (dropped.empty()) dropped = reason;
    }
}

}  // namespace braid::cp
