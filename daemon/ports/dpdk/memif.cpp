#include "daemon/ports/dpdk/memif.hpp"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <charconv>
#include <filesystem>
#include <optional>
#include <stdexcept>

#include "daemon/ports/l2/frame.hpp"
#include "ipc/descriptor.hpp"

namespace braid::ports::memif {
namespace {

constexpr std::size_t cache_line_bytes = 64;
constexpr std::string_view default_socket = "/run/memif.sock";

std::optional<std::string_view> argument(std::string_view device, std::string_view key) {
    const std::string prefix = fmt::format(",{}=", key);
    const std::size_t start = device.find(prefix);
    if (start == std::string_view::npos) return std::nullopt;
    device.remove_prefix(start + prefix.size());
    return device.substr(0, device.find(','));
}

}  // namespace

bool is_memif(std::string_view device) {
    return device.starts_with("net_memif");
}

bool is_client(std::string_view device) {
    const auto role = argument(device, "role");
    return is_memif(device) && role != "server" && role != "master";
}

std::string with_buffers_for(std::size_t mtu, std::string_view device) {
    const std::size_t frame_bytes = mtu + ethernet_header_bytes;
    if (const auto given = argument(device, "bsize")) {
        std::size_t buffer_bytes = 0;
        std::from_chars(given->data(), given->data() + given->size(), buffer_bytes);
        if (buffer_bytes < frame_bytes) {
            throw std::runtime_error{
                fmt::format("bsize={} is too small for mtu {}: leave it out, or make it {} or more", *given,
                            mtu, frame_bytes)};
        }
        return std::string{device};
    }
    // With no gaps between full frames, the processor's prefetching runs on from one into the next.
    return fmt::format("{},bsize={}", device, (frame_bytes / cache_line_bytes + 1) * cache_line_bytes);
}

void remove_stale_socket(std::string_view device) {
    if (is_client(device) || argument(device, "socket-abstract") != "no") return;
    const std::string_view path = argument(device, "socket").value_or(default_socket);
    std::error_code ignored;
    if (!std::filesystem::is_socket(path, ignored)) return;

    // A live server's socket is of another type, so it turns this one away with another error, undisturbed.
    const ipc::Descriptor probe{::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    if (::connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 &&
        errno == ECONNREFUSED) {
        std::filesystem::remove(path, ignored);
    }
}

}  // namespace braid::ports::memif
