#include "report.hpp"

#include <atomic>

namespace braid::nccl {
namespace {

std::atomic<Logger> nccl_logger = nullptr;

}  // namespace

void set_logger(Logger logger) noexcept {
    nccl_logger = logger;
}

void inform(const std::string& text, std::source_location place) noexcept {
    if (const Logger log = nccl_logger) {
        log(LogLevel::info, init_and_net_subsystems, place.file_name(), static_cast<int>(place.line()),
            "NET/Braid: %s", text.c_str());
    }
}

void warn(const char* subject, const char* cause, std::source_location place) noexcept {
    if (const Logger log = nccl_logger) {
        log(LogLevel::warn, all_subsystems, place.file_name(), static_cast<int>(place.line()),
            "NET/Braid: %s: %s", subject, cause);
    }
}

}  // namespace braid::nccl
