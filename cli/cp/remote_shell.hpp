#pragma once

#include <poll.h>
#include <sys/types.h>

#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ipc/descriptor.hpp"

namespace braid::cp {

/// The process `COMMAND HOST braid cp --receive`, and pipes to it that never block.
class RemoteShell {
public:
    /// /bin/sh splits `command` into words. Throws std::system_error.
    RemoteShell(const std::string& command, const std::string& host);
    RemoteShell(const RemoteShell&) = delete;
    RemoteShell& operator=(const RemoteShell&) = delete;
    /// Gives the process a moment from `hang_up` to end, and then kills it.
    ~RemoteShell();

    /// Shared, since every host gets the same manifest.
    void post(std::shared_ptr<const std::string> bytes);
    void flush();

    /// Some of its standard output; empty if there is none now.
    std::string read_output();
    /// The whole lines that have come on its standard error, and with `to_the_end` the rest.
    std::vector<std::string> read_error_lines(bool to_the_end);
    void add_awaited(std::vector<pollfd>& awaited) const;

    [[nodiscard]] bool output_has_ended() const { return !output_; }
    /// As waitpid gives it, once the process has ended.
    std::optional<int> exit_status();

    /// Closes the pipes, which ends the receiver.
    void hang_up();
    /// Also ends a remote shell that has yet to connect.
    void terminate();

private:
    pid_t process_ = -1;
    std::optional<int> status_;
    std::optional<std::chrono::steady_clock::time_point> hung_up_at_;
    ipc::Descriptor input_;
    ipc::Descriptor output_;
    ipc::Descriptor errors_;
    std::deque<std::shared_ptr<const std::string>> outbox_;
    std::size_t written_ = 0;  ///< Of the first in the outbox.
    std::string error_text_;
};

}  // namespace braid::cp
