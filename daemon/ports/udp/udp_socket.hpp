#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <cstring>
#include <string>

#include "base/address.hpp"
#include "ipc/descriptor.hpp"

namespace braid::ports {

/// A lane's socket, bound to the interface so that the kernel's routes cannot pick another NIC.
/// Throws std::runtime_error.
ipc::Descriptor open_udp_socket(const std::string& interface, std::uint8_t queue);

bool kernel_has_address(Ipv4Address address);

/// Appends to the message's control data, which must have room.
template <class Value>
void add_control(msghdr& message, int level, int type, const Value& value) {
    auto* header =
        reinterpret_cast<cmsghdr*>(static_cast<std::byte*>(message.msg_control) + message.msg_controllen);
    header->cmsg_len = CMSG_LEN(sizeof value);
    header->cmsg_level = level;
    header->cmsg_type = type;
    std::memcpy(CMSG_DATA(header), &value, sizeof value);
    message.msg_controllen += CMSG_SPACE(sizeof value);
}

}  // namespace braid::ports
