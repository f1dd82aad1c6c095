// Owning C++20 wrappers for <braid/braid.h>, which documents the calls. Failures throw braid::Error.
#pragma once

#include <braid/braid.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace braid {

/// The calling thread's latest failure.
class Error : public std::runtime_error {
public:
    Error() : Error(errno) {}

    /// As errno.
    [[nodiscard]] int code() const noexcept { return code_; }

private:
    explicit Error(int code) : std::runtime_error(braid_last_error()), code_(code) {}

    int code_;
};

struct Options : braid_options {
    Options() : braid_options BRAID_OPTIONS_INIT {}
};

struct Message {
    std::uint64_t size = 0;
    std::uint64_t tag = 0;
};

/// What a stream and a listener have in common. Closes when destroyed.
class Socket {
public:
    [[nodiscard]] braid_socket* get() const noexcept { return socket_.get(); }
    [[nodiscard]] int fd() const { return static_cast<int>(checked(braid_fd(get()))); }
    [[nodiscard]] std::uint16_t service() const {
        return static_cast<std::uint16_t>(checked(braid_service(get())));
    }

    void set_timeouts(std::uint32_t send_timeout_ms, std::uint32_t recv_timeout_ms) {
        checked(braid_set_timeouts(get(), send_timeout_ms, recv_timeout_ms));
    }
    void shutdown() { checked(braid_shutdown(get())); }
    void close() noexcept { socket_.reset(); }

protected:
    explicit Socket(braid_socket* owned) : socket_(owned) {
        if (owned == nullptr) throw Error();
    }

    static std::size_t checked(ssize_t result) {
        if (result < 0) throw Error();
        return static_cast<std::size_t>(result);
    }
    static std::optional<std::size_t> unless_blocked(ssize_t result) {
        if (result < 0 && errno == EAGAIN) return std::nullopt;
        return checked(result);
    }

private:
    struct Close {
        void operator()(braid_socket* socket) const noexcept { braid_close(socket); }
    };

    std::unique_ptr<braid_socket, Close> socket_;
};

/// The try_ calls never block: they return nothing instead.
class Stream : public Socket {
public:
    explicit Stream(braid_socket* owned) : Socket(owned) {}

    static Stream connect(const std::string& host, std::uint16_t service, const Options& options = {}) {
        return Stream(braid_connect(host.c_str(), service, &options));
    }

    /// False while a connect begun with BRAID_DONTWAIT is pending.
    bool try_finish_connect() {
        return unless_blocked(braid_finish_connect(get(), BRAID_DONTWAIT)).has_value();
    }

    [[nodiscard]] std::string peer_name() const {
        const char* name = braid_peer_name(get());
        if (name == nullptr) throw Error();
        return name;
    }

    [[nodiscard]] std::uint64_t peer_protocol() const { return braid_peer_protocol(get()); }

    /// Sends all of it, whatever signals arrive.
    void send(std::span<const std::byte> data) {
        while (!data.empty()) {
            const ssize_t sent = braid_send(get(), data.data(), data.size(), 0);
            if (sent >= 0 || errno != EINTR) data = data.subspan(checked(sent));
        }
    }
    std::optional<std::size_t> try_send(std::span<const std::byte> data) {
        return unless_blocked(braid_send(get(), data.data(), data.size(), BRAID_DONTWAIT));
    }

    /// Zero at the stream's end.
    std::size_t recv(std::span<std::byte> buffer, int flags = 0) {
        return checked(braid_recv(get(), buffer.data(), buffer.size(), flags));
    }
    std::optional<std::size_t> try_recv(std::span<std::byte> buffer) {
        return unless_blocked(braid_recv(get(), buffer.data(), buffer.size(), BRAID_DONTWAIT));
    }

    std::span<std::byte> reserve(std::size_t at_least = 1) {
        void* space = nullptr;
        const std::size_t size = checked(braid_reserve(get(), &space, at_least, 0));
        return {static_cast<std::byte*>(space), size};
    }
    void commit(std::size_t size) { checked(braid_commit(get(), size)); }

    /// Empty at the stream's end.
    std::span<const std::byte> peek(std::size_t at_least = 1) {
        const void* data = nullptr;
        const std::size_t size = checked(braid_peek(get(), &data, at_least, 0));
        return {static_cast<const std::byte*>(data), size};
    }
    void release(std::size_t size) { checked(braid_release(get(), size)); }

    void set_coflow(std::uint64_t id, std::uint64_t size) { checked(braid_set_coflow(get(), id, size)); }

    void begin_message(Message message) { checked(braid_begin_message(get(), message.size, message.tag, 0)); }
    /// Nothing at the stream's end.
    std::optional<Message> next_message() {
        Message message;
        if (checked(braid_next_message(get(), &message.size, &message.tag, 0)) == 0) return std::nullopt;
        return message;
    }
};

struct Receiver {
    std::string host;
    std::uint16_t service = 0;
};

/// A stream that only sends, to every receiver. It owns its branches, and closes before them.
class Fan : public Stream {
public:
    static Fan connect(std::span<const Receiver> receivers, const Options& options = {}) {
        std::vector<const char*> hosts;
        std::vector<std::uint16_t> services;
        for (const Receiver& receiver : receivers) {
            hosts.push_back(receiver.host.c_str());
            services.push_back(receiver.service);
        }
        std::vector<braid_socket*> opened(receivers.size());
        std::vector<Stream> branches;
        branches.reserve(opened.size());

        Fan fan(braid_fan_connect(hosts.data(), services.data(), hosts.size(), opened.data(), &options));
        for (braid_socket* branch : opened) branches.emplace_back(branch);
        fan.branches_ = std::move(branches);
        return fan;
    }
    Fan(Fan&&) noexcept = default;
    Fan& operator=(Fan&&) noexcept = default;
    /// The other order would drop the receivers before they have all that was sent.
    ~Fan() { close(); }

    /// In the receivers' order.
    [[nodiscard]] std::span<Stream> branches() noexcept { return branches_; }
    [[nodiscard]] std::size_t copies() const { return checked(braid_fan_copies(get())); }

private:
    explicit Fan(braid_socket* owned) : Stream(owned) {}

    std::vector<Stream> branches_;
};

class Listener : public Socket {
public:
    explicit Listener(std::uint16_t service, const Options& options = {})
        : Socket(braid_listen(service, &options)) {}

    Stream accept() { return Stream(braid_accept(get(), 0)); }
    std::optional<Stream> try_accept() {
        braid_socket* stream = braid_accept(get(), BRAID_DONTWAIT);
        if (stream == nullptr && errno == EAGAIN) return std::nullopt;
        return Stream(stream);
    }
};

/// This host and its peers.
inline std::shared_ptr<const braid_host> query(const Options& options = {}) {
    const braid_host* host = braid_query(&options);
    if (host == nullptr) throw Error();
    return {host, braid_free_host};
}

}  // namespace braid
