#include "daemon/clients/capacity.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <string>

namespace braid::clients {
namespace {

constexpr std::uint64_t own_descriptors = 512;
constexpr std::uint64_t own_mappings = 4096;
constexpr std::uint64_t default_max_map_count = 65530;
/// For the heap to grow in, and for the stacks of the threads that the control service starts.
constexpr Bytes own_address_space = 128 * mebibyte;

std::optional<std::uint64_t> first_number_in(const std::filesystem::path& file) {
    std::uint64_t number = 0;
    return std::ifstream(file) >> number ? std::optional(number) : std::nullopt;
}

std::uint64_t without(std::uint64_t own, std::uint64_t all) {
    return all - std::min(own, all / 4);
}

Bytes in_bytes(std::uint64_t pages) {
    return pages * static_cast<Bytes>(::getpagesize());
}

std::filesystem::path control_group(const std::filesystem::path& root) {
    constexpr std::string_view unified = "0::/";
    std::ifstream groups(root / "proc/self/cgroup");
    for (std::string line; std::getline(groups, line);) {
        if (line.starts_with(unified)) return line.substr(unified.size());
    }
    return {};
}

rlim_t address_space_limit() {
    rlimit limit{};
    return ::getrlimit(RLIMIT_AS, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

}  // namespace

std::uint64_t descriptors_for_clients() {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    return without(own_descriptors, limit.rlim_cur);
}

std::uint64_t mappings_for_clients() {
    return without(own_mappings,
                   first_number_in("/proc/sys/vm/max_map_count").value_or(default_max_map_count));
}

Bytes memory_for_clients(const std::filesystem::path& root) {
    Bytes memory = in_bytes(::sysconf(_SC_PHYS_PAGES));
    for (std::filesystem::path group = control_group(root);; group = group.parent_path()) {
        const auto most = first_number_in(root / "sys/fs/cgroup" / group / "memory.max");
        memory = std::min(memory, most.value_or(memory));
        if (!group.has_relative_path()) return memory / 2;
    }
}

bool has_address_space(Bytes bytes) {
    const rlim_t limit = address_space_limit();
    return limit == RLIM_INFINITY ||
           in_bytes(first_number_in("/proc/self/statm").value_or(0)) + bytes + own_address_space <= limit;
}

void require_address_space(Bytes bytes) {
    if (has_address_space(bytes)) return;
    throw OutOfAddressSpace(ENOMEM,
                            "braidd is near its limit of " + std::to_string(address_space_limit()) +
                                " bytes of address space: close some streams, or raise it (ulimit -v, "
                                "LimitAS)");
}

}  // namespace braid::clients
