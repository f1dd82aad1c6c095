#include "daemon/ports/kernel/privileges.hpp"

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <stdexcept>

namespace braid::ports {

bool has_capability(unsigned capability) {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    return ::syscall(SYS_capget, &header, sets.data()) == 0 &&
           (sets.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

void check_lockable(Bytes bytes) {
    rlimit limit{};
    if (has_capability(CAP_IPC_LOCK) || ::getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur >= bytes)
        return;
    throw std::runtime_error{
        fmt::format("packet buffers need {} MiB of locked memory: run braidd as root, give it "
                    "CAP_IPC_LOCK, or raise \"ulimit -l\"",
                    bytes / mebibyte + 1)};
}

}  // namespace braid::ports
