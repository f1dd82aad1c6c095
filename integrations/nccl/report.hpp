// How the plugin tells NCCL, and through it the user, what happened.
#pragma once

#include <source_location>
#include <stdexcept>
#include <string>

#include "abi.hpp"

namespace braid::nccl {

/// Any other exception is reported as a system error.
class Failure : public std::runtime_error {
public:
    Failure(Result result, const std::string& cause) : std::runtime_error(cause), result_(result) {}

    [[nodiscard]] Result result() const { return result_; }

private:
    Result result_;
};

void set_logger(Logger logger) noexcept;
void inform(const std::string& text, std::source_location place = std::source_location::current()) noexcept;

/// NCCL keeps the latest warning for ncclGetLastError, which PyTorch puts in its exception.
void warn(const char* subject, const char* cause,
          std::source_location place = std::source_location::current()) noexcept;

/// The boundary with C: runs `call`, and turns what it throws into a warning and a result.
template <class Call>
Result guarded(const char* subject, Call call,
               std::source_location place = std::source_location::current()) noexcept {
    try {
        call();
        return Result::success;
    } catch (const Failure& failure) {
        warn(subject, failure.what(), place);
        return failure.result();
    } catch (const std::exception& error) {
        warn(subject, error.what(), place);
        return Result::system_error;
    }
}

}  // namespace braid::nccl
