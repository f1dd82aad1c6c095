// One blocking connection over Braid, TCP or MPTCP, so that the benchmark measures all three alike.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "arguments.hpp"

namespace braid::lab {

/// Both calls return what send(2) and recv(2) do.
class Connection {
public:
    Connection() = default;
    Connection(const Connection&) = delete;
    Connection(Connection&&) = delete;
    Connection& operator=(const Connection&) = delete;
    Connection& operator=(Connection&&) = delete;
    virtual ~Connection() = default;

    virtual ssize_t send(std::span<const std::byte> data) = 0;
    virtual ssize_t receive(std::span<std::byte> space) = 0;
};

/// Connects, or says "listening" on standard error and accepts one connection. Throws on failure.
/// `protocol` is "braid", "tcp" or "mptcp".
std::unique_ptr<Connection> open_connection(std::string_view protocol, const Endpoint& endpoint);

}  // namespace braid::lab
