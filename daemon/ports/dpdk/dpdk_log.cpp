#include "daemon/ports/dpdk/dpdk_log.hpp"

#include <rte_errno.h>
#include <rte_log.h>
#include <spdlog/spdlog.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

namespace braid::ports {
namespace {

/// DPDK logs on the thread whose call failed.
thread_local std::string first_complaint;

ssize_t write_message(void* /*cookie*/, const char* text, std::size_t size) {
    std::string_view message{text, size};
    message = message.substr(0, message.find_last_not_of(".\n") + 1);
    spdlog::debug("dpdk: {}", message);
    if (first_complaint.empty() && rte_log_cur_msg_loglevel() <= static_cast<int>(RTE_LOG_ERR)) {
        first_complaint = message;
    }
    return static_cast<ssize_t>(size);
}

}  // namespace

void capture_dpdk_log() {
    rte_openlog_stream(::fopencookie(nullptr, "w", {.write = write_message}));
}

void forget_dpdk_complaints() {
    first_complaint.clear();
}

void throw_dpdk_failure(std::string_view what, int error_number) {
    throw std::runtime_error{fmt::format(
        "{}: {}", what, first_complaint.empty() ? rte_strerror(std::abs(error_number)) : first_complaint)};
}

}  // namespace braid::ports
