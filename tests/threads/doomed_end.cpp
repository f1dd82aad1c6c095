// A sender or a receiver that signals itself at an exact place within a buffer. Its exit code is an errno.
//
//     doomed-end RUN_DIR SIGNAL BYTES receive SERVICE
//     doomed-end RUN_DIR SIGNAL BYTES send HOST SERVICE...
#include <braid/multicast.h>
#include <sys/mman.h>

#include <braid/braid.hpp>
#include <csignal>
#include <span>
#include <string>
#include <vector>

namespace {

constexpr std::size_t buffer_bytes = 32 * 1024 * 1024;

void* buffer = nullptr;
int doom = 0;

void on_trap(int /*signal*/) {
    (void)std::raise(doom);
    ::mprotect(buffer, buffer_bytes, PROT_READ | PROT_WRITE);
}

void set_trap_at(std::size_t bytes) {
    buffer = ::mmap(nullptr, buffer_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ::mprotect(buffer, bytes, PROT_READ | PROT_WRITE);
    (void)std::signal(SIGSEGV, on_trap);
}

/// Stops itself once it listens, which tells the test so.
int receive_as(const char* service, const braid::Options& options) {
    const braid::Listener listener(static_cast<std::uint16_t>(std::stoi(service)), options);
    (void)std::raise(SIGSTOP);
    braid_multicast* receiver = braid_multicast_accept(listener.get(), &options);
    std::uint64_t size = 0;
    while (braid_multicast_next(receiver, &size, nullptr) == 1) {
        if (braid_multicast_recv(receiver, buffer, size) != 0) break;
    }
    braid_multicast_close(receiver);
    return errno;
}

int send_to(std::span<char*> words, const braid::Options& options) {
    std::vector<const char*> hosts;
    std::vector<std::uint16_t> services;
    for (; words.size() >= 2; words = words.subspan(2)) {
        hosts.push_back(words[0]);
        services.push_back(static_cast<std::uint16_t>(std::stoi(words[1])));
    }
    braid_multicast* sender = braid_multicast_open(hosts.data(), services.data(), hosts.size(), &options);
    braid_multicast_set_timeout(sender, 1000);
    braid_multicast_send(sender, buffer, buffer_bytes, 0);
    braid_multicast_close(sender);
    return errno;
}

}  // namespace

int main(int count, char** arguments) try {
    const std::span words(arguments, static_cast<std::size_t>(count));
    braid::Options options;
    options.run_dir = words[1];
    doom = std::stoi(words[2]);
    set_trap_at(std::stoul(words[3]));
    return std::string_view(words[4]) == "send" ? send_to(words.subspan(5), options)
                                                : receive_as(words[5], options);
} catch (const std::exception&) {
    return EIO;
}
