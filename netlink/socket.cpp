#include "netlink/socket.hpp"

#include <cerrno>
#include <system_error>

namespace braid::netlink {
namespace {

constexpr std::size_t buffer_bytes = 64 * 1024;

std::span<const std::byte> payload_of(const nlattr* attribute) {
    if (!attribute) return {};
    return {static_cast<const std::byte*>(mnl_attr_get_payload(attribute)),
            mnl_attr_get_payload_len(attribute)};
}

std::span<const std::byte> after(const nlmsghdr& message, std::size_t fixed_bytes) {
    return {static_cast<const std::byte*>(mnl_nlmsg_get_payload_offset(&message, fixed_bytes)),
            static_cast<const std::byte*>(mnl_nlmsg_get_payload_tail(&message))};
}

}  // namespace

Attributes::Attributes(std::span<const std::byte> bytes) {
    const auto collect = [](const nlattr* attribute, void* list) -> int {
        static_cast<std::vector<const nlattr*>*>(list)->push_back(attribute);
        return MNL_CB_OK;
    };
    if (!bytes.empty()) mnl_attr_parse_payload(bytes.data(), bytes.size(), collect, &all_);
}

Attributes::Attributes(const nlmsghdr& message, std::size_t fixed_bytes)
    : Attributes(after(message, fixed_bytes)) {}

Attributes::Attributes(const nlattr* nest) : Attributes(payload_of(nest)) {}

const nlattr* Attributes::find(int type) const {
    for (const nlattr* attribute : all_) {
        if (mnl_attr_get_type(attribute) == type) return attribute;
    }
    return nullptr;
}

std::uint32_t Attributes::number(int type) const {
    return bytes(type).size() == sizeof(std::uint32_t) ? mnl_attr_get_u32(find(type)) : 0;
}

const char* Attributes::text(int type) const {
    return bytes(type).empty() ? "" : mnl_attr_get_str(find(type));
}

std::span<const std::byte> Attributes::bytes(int type) const {
    return payload_of(find(type));
}

Socket::Socket(int protocol)
    : socket_(mnl_socket_open2(protocol, SOCK_CLOEXEC), mnl_socket_close), buffer_(buffer_bytes) {
    if (!socket_) throw std::system_error(errno, std::generic_category(), "cannot open a netlink socket");
}

bool Socket::ask(const nlmsghdr* request, Reader read) {
    const auto forward = [](const nlmsghdr* message, void* reader) -> int {
        (*static_cast<Reader*>(reader))(*message);
        return MNL_CB_OK;
    };
    if (mnl_socket_sendto(socket_.get(), request, request->nlmsg_len) < 0) return false;
    int outcome = MNL_CB_OK;
    while (outcome == MNL_CB_OK) {
        const ssize_t size = mnl_socket_recvfrom(socket_.get(), buffer_.data(), buffer_.size());
        if (size < 0) return false;
        outcome = mnl_cb_run(buffer_.data(), static_cast<std::size_t>(size), 0, 0, forward, &read);
    }
    return outcome == MNL_CB_STOP;
}

}  // namespace braid::netlink
