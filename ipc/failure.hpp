#pragma once

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace braid::ipc {

/// Why a client's request failed, as its caller will see it: an errno and a sentence.
class Failure : public std::runtime_error {
public:
    Failure(int code, const std::string& message) : std::runtime_error(message), code_(code) {}

    /// From errno. `attempt` reads as "cannot make a socket".
    static Failure of_system_call(const char* attempt) {
        const int code = errno;
        std::string message = std::string(attempt) + ": " + std::generic_category().message(code);
        if (code == EMFILE) message += ": raise its limit on open files (ulimit -n, LimitNOFILE)";
        return {code, message};
    }

    [[nodiscard]] int code() const { return code_; }

private:
    int code_;
};

}  // namespace braid::ipc
