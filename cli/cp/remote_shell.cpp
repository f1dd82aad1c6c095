#include "cli/cp/remote_shell.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <system_error>
#include <thread>

#include "base/time.hpp"

namespace braid::cp {
namespace {

constexpr auto time_to_exit = 1s;
constexpr std::size_t longest_error_line = 4096;

struct Pipe {
    Pipe() {
        std::array<int, 2> ends{};
        if (::pipe2(ends.data(), O_CLOEXEC) != 0) {
            throw std::system_error(errno, std::generic_category(), "cannot make a pipe to the remote shell");
        }
        read_end.reset(ends[0]);
        write_end.reset(ends[1]);
    }

    ipc::Descriptor read_end;
    ipc::Descriptor write_end;
};

pid_t spawn(const std::vector<const char*>& words, const std::array<int, 3>& standard_streams) {
    posix_spawn_file_actions_t actions;
    ::posix_spawn_file_actions_init(&actions);
    for (int stream = 0; stream < std::ssize(standard_streams); ++stream) {
        ::posix_spawn_file_actions_adddup2(&actions, standard_streams.at(stream), stream);
    }
    posix_spawnattr_t attributes;
    ::posix_spawnattr_init(&attributes);
    sigset_t ignored_here;
    sigemptyset(&ignored_here);
    sigaddset(&ignored_here, SIGPIPE);
    ::posix_spawnattr_setsigdefault(&attributes, &ignored_here);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

    pid_t process = -1;
    const int error = ::posix_spawn(&process, words.front(), &actions, &attributes,
                                    const_cast<char* const*>(words.data()), environ);
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start the remote shell");
    return process;
}

/// Closes the pipe at its end.
std::string read_some(ipc::Descriptor& pipe) {
    if (!pipe) return {};
    std::array<char, 64 * 1024> bytes;
    const ssize_t count = ::read(pipe.get(), bytes.data(), bytes.size());
    if (count > 0) return {bytes.data(), static_cast<std::size_t>(count)};
    if (count == 0 || (errno != EAGAIN && errno != EINTR)) pipe.reset();
    return {};
}

}  // namespace

RemoteShell::RemoteShell(const std::string& command, const std::string& host) {
    Pipe input;
    Pipe output;
    Pipe errors;
    const std::string script = "exec " + command + " \"$@\"";
    process_ =
        spawn({"/bin/sh", "-c", script.c_str(), "sh", host.c_str(), "braid", "cp", "--receive", nullptr},
              {input.read_end.get(), output.write_end.get(), errors.write_end.get()});
    input_ = std::move(input.write_end);
    output_ = std::move(output.read_end);
    errors_ = std::move(errors.read_end);
    for (const int own_end : {input_.get(), output_.get(), errors_.get()})
        ::fcntl(own_end, F_SETFL, O_NONBLOCK);
}

RemoteShell::~RemoteShell() {
    hang_up();
    while (!exit_status() && std::chrono::steady_clock::now() - *hung_up_at_ < time_to_exit) {
        std::this_thread::sleep_for(500us);
    }
    if (exit_status()) return;
    ::kill(process_, SIGKILL);
    ::waitpid(process_, nullptr, WNOHANG);
}

void RemoteShell::post(std::shared_ptr<const std::string> bytes) {
    if (input_) outbox_.push_back(std::move(bytes));
    flush();
}

void RemoteShell::flush() {
    while (!outbox_.empty()) {
        const std::string& bytes = *outbox_.front();
        const ssize_t count = ::write(input_.get(), bytes.data() + written_, bytes.size() - written_);
        if (count < 0) {
            // Its output or its exit will say why it no longer reads.
            if (errno != EAGAIN && errno != EINTR) outbox_.clear();
            return;
        }
        written_ += count;
        if (written_ < bytes.size()) return;
        outbox_.pop_front();
        written_ = 0;
    }
}

std::string RemoteShell::read_output() {
    return read_some(output_);
}

std::vector<std::string> RemoteShell::read_error_lines(bool to_the_end) {
    error_text_ += read_some(errors_);
    if (to_the_end || error_text_.size() - (error_text_.rfind('\n') + 1) > longest_error_line)
        error_text_ += '\n';
    std::vector<std::string> lines;
    std::size_t start = 0;
    for (std::size_t end = 0; (end = error_text_.find('\n', start)) != std::string::npos; start = end + 1) {
        std::string line = error_text_.substr(start, end - start);
        if (line.ends_with('\r')) line.pop_back();
        if (!line.empty()) lines.push_back(std::move(line));
    }
    error_text_.erase(0, start);
    return lines;
}

void RemoteShell::add_awaited(std::vector<pollfd>& awaited) const {
    if (!outbox_.empty()) awaited.push_back({.fd = input_.get(), .events = POLLOUT});
    if (output_) awaited.push_back({.fd = output_.get(), .events = POLLIN});
    if (errors_) awaited.push_back({.fd = errors_.get(), .events = POLLIN});
}

std::optional<int> RemoteShell::exit_status() {
    if (int status = 0; !status_ && ::waitpid(process_, &status, WNOHANG) != 0) status_ = status;
    return status_;
}

void RemoteShell::hang_up() {
    if (!hung_up_at_) hung_up_at_ = std::chrono::steady_clock::now();
    outbox_.clear();
    input_.reset();
    output_.reset();
    errors_.reset();
}

void RemoteShell::terminate() {
    hang_up();
    if (!exit_status()) ::kill(process_, SIGTERM);
}

}  // namespace braid::cp
