// Blocking connections over Braid, TCP or MPTCP, so that the benchmark measures all three alike.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>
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

/// Each call connects or accepts once. Throws on failure.
using Opener = std::function<std::unique_ptr<Connection>()>;

/// At the listening end, says "listening" on standard error.
/// `protocol` is "braid", "braid-zero-copy", "tcp" or "mptcp".
Opener make_opener(std::string_view protocol, const Endpoint& endpoint);

}  // namespace braid::lab
