#pragma once

#include <memory>
#include <span>
#include <string>

#include "libclient/channel.hpp"
#include "libclient/message.hpp"
#include "libclient/settings.hpp"
#include "libclient/socket.hpp"

namespace braid::client {

class Stream final : public braid_socket {
public:
    /// Returns once the daemon has taken the request. Both throw ipc::Failure.
    static std::unique_ptr<Stream> begin_connect(std::string_view host, std::uint16_t service,
                                                 const Settings& settings);
    Stream(std::shared_ptr<DaemonConnection> daemon, Delivery grant);

    [[nodiscard]] const std::string& peer_name() const { return peer_name_; }
    [[nodiscard]] const ipc::StreamMapping& mapping() const { return channel_.mapping(); }
    void mark_accepted() { channel_.mark_accepted(); }

    int finish_connect(int flags);
    int pollable_descriptor() override;

    int begin_message(const MessageHeader& header, int flags);
    ssize_t send(std::span<const std::byte> data, int flags);
    ssize_t reserve(void*& space, std::size_t at_least, int flags);
    int commit(std::size_t size);
    int shutdown() override;

    int next_message(MessageHeader& header, int flags);
    ssize_t recv(std::span<std::byte> buffer, int flags);
    ssize_t peek(const void*& data, std::size_t at_least, int flags);
    int release(std::size_t size);

private:
    /// Each says why nothing more can be done, as a call's result.
    [[nodiscard]] int fail_with_stream_error() const;
    [[nodiscard]] int fail_sending() const;
    [[nodiscard]] int fail_beyond_message() const;
    [[nodiscard]] int fail_within_message() const;
    [[nodiscard]] int end_of_data() const;

    void publish(std::size_t bytes);
    void consume(std::size_t bytes);

    Channel channel_;
    MessageProgress outgoing_;
    MessageProgress incoming_;
    std::string peer_name_;
    Patience::Clock::time_point connect_deadline_ = Patience::Clock::time_point::max();
};

}  // namespace braid::client
