// The descriptors that the daemon makes for clients. Each call throws ipc::Failure.
#pragma once

#include <cstddef>

#include "ipc/descriptor.hpp"

namespace braid::clients {

struct SocketPair {
    ipc::Descriptor daemon_end;
    ipc::Descriptor client_end;
};

SocketPair make_socket_pair(int type, int client_send_buffer_bytes);

/// Zeros, which take no memory until they are touched. Nobody can change its size, so a client cannot
/// make the daemon's mapping of it fault.
ipc::Descriptor make_sealed_file(std::size_t bytes);

}  // namespace braid::clients
