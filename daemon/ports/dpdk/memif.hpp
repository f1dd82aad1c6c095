// What DPDK's memif driver needs beyond other virtual devices. `device` is a name with its arguments.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace braid::ports::memif {

bool is_memif(std::string_view device);

/// A client has to be started again to find its server, or to find it anew.
bool is_client(std::string_view device);

/// Sees to it that a frame fits one buffer: the driver garbles those that it has to split.
/// Throws std::runtime_error if the device asks for smaller ones.
std::string with_buffers_for(std::size_t mtu, std::string_view device);

/// Removes the socket file of a server that was killed, which would keep this one from starting.
void remove_stale_socket(std::string_view device);

}  // namespace braid::ports::memif
