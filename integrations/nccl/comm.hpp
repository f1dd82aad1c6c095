// One end of a one-way connection between two ranks: a queue of requests, each one message on a stream.
#pragma once

#include <array>
#include <braid/braid.hpp>
#include <exception>
#include <optional>
#include <span>

#include "abi.hpp"
#include "libclient/aids/daemon_watch.hpp"

namespace braid::nccl {

class Comm;

struct Request {
    enum class State : std::uint8_t { free, queued, moving, finished };

    Comm* comm = nullptr;
    State state = State::free;
    std::span<std::byte> buffer;  ///< Once a receive is moving, cut to its message's size.
    std::size_t moved = 0;
};

/// Used by one thread at a time. Bytes move only within its calls, which do not wait for the network.
/// After one has thrown, so does every call that needs the stream.
class Comm {
public:
    explicit Comm(Stream stream) : stream_(std::move(stream)) {}
    Comm(const Comm&) = delete;
    Comm& operator=(const Comm&) = delete;
    virtual ~Comm() = default;

    /// Null while all requests are open.
    Request* post(std::span<std::byte> buffer);

    /// Works through the queue as far as `request`. True once that has finished.
    bool advance_to(const Request& request);

    /// The message's size, once `request` has finished, which frees it.
    std::optional<std::size_t> test(Request& request);

protected:
    [[nodiscard]] const Stream& stream() const { return stream_; }

private:
    /// These two return false if the stream would block.
    virtual bool begin_message(Request& request) = 0;
    virtual bool move_body(Request& request) = 0;

    Request& oldest_unfinished() { return *queue_[finished_ % queue_.size()]; }
    bool advance_oldest();

    Stream stream_;
    std::array<Request, max_open_requests> requests_;
    std::array<Request*, max_open_requests> queue_{};  ///< A ring, from `finished_` to `posted_`.
    std::size_t posted_ = 0;
    std::size_t finished_ = 0;
    std::exception_ptr failure_;
    aids::DaemonWatch watch_;
};

/// A send has finished once all of it is in the stream's ring, from where it is delivered even after a close.
class SendComm final : public Comm {
public:
    using Comm::Comm;

private:
    bool begin_message(Request& request) override;
    bool move_body(Request& request) override;
};

class RecvComm final : public Comm {
public:
    using Comm::Comm;

private:
    bool begin_message(Request& request) override;
    bool move_body(Request& request) override;
};

}  // namespace braid::nccl
