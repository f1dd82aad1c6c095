#include "connection.hpp"

#include <arpa/inet.h>
#include <braid/braid.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <iostream>
#include <system_error>

namespace braid::lab {
namespace {

class BraidConnection final : public Connection {
public:
    explicit BraidConnection(const Endpoint& endpoint)
        : stream_(endpoint.host ? owned(braid_connect(endpoint.host->c_str(), endpoint.service, nullptr))
                                : accept_one(endpoint.service)) {}

    ssize_t send(std::span<const std::byte> data) override {
        return braid_send(stream_.get(), data.data(), data.size(), 0);
    }

    ssize_t receive(std::span<std::byte> space) override {
        return braid_recv(stream_.get(), space.data(), space.size(), 0);
    }

private:
    using Socket = std::unique_ptr<braid_socket, decltype(&braid_close)>;

    static Socket owned(braid_socket* socket) {
        if (socket == nullptr) throw std::runtime_error(braid_last_error());
        return {socket, braid_close};
    }

    static Socket accept_one(std::uint16_t service) {
        const Socket listener = owned(braid_listen(service, nullptr));
        std::cerr << "listening\n";
        return owned(braid_accept(listener.get(), 0));
    }

    Socket stream_;
};

int checked(int result, const char* call) {
    if (result < 0) throw std::system_error(errno, std::generic_category(), call);
    return result;
}

class KernelSocket {
public:
    explicit KernelSocket(int descriptor) : descriptor_(descriptor) {}
    KernelSocket(const KernelSocket&) = delete;
    KernelSocket(KernelSocket&&) = delete;
    KernelSocket& operator=(const KernelSocket&) = delete;
    KernelSocket& operator=(KernelSocket&&) = delete;
    ~KernelSocket() { close(descriptor_); }

    [[nodiscard]] int get() const { return descriptor_; }

    void enable(int level, int option) const {
        const int on = 1;
        checked(setsockopt(descriptor_, level, option, &on, sizeof on), "setsockopt");
    }

private:
    int descriptor_;
};

class KernelConnection final : public Connection {
public:
    KernelConnection(int protocol, const Endpoint& endpoint)
        : first_(checked(socket(AF_INET, SOCK_STREAM, protocol), "socket")) {
        sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(endpoint.service)};
        const auto* generic = reinterpret_cast<const sockaddr*>(&address);
        if (endpoint.host) {
            if (inet_pton(AF_INET, endpoint.host->c_str(), &address.sin_addr) != 1) {
                throw std::invalid_argument(*endpoint.host + " is not an IPv4 address");
            }
            checked(connect(first_.get(), generic, sizeof address), "connect");
        } else {
            first_.enable(SOL_SOCKET, SO_REUSEADDR);
            checked(bind(first_.get(), generic, sizeof address), "bind");
            checked(listen(first_.get(), SOMAXCONN), "listen");
            std::cerr << "listening\n";
            accepted_.emplace(checked(accept(first_.get(), nullptr, nullptr), "accept"));
        }
        stream().enable(IPPROTO_TCP, TCP_NODELAY);
    }

    ssize_t send(std::span<const std::byte> data) override {
        return ::send(stream().get(), data.data(), data.size(), MSG_NOSIGNAL);
    }

    ssize_t receive(std::span<std::byte> space) override {
        return recv(stream().get(), space.data(), space.size(), 0);
    }

private:
    [[nodiscard]] const KernelSocket& stream() const { return accepted_ ? *accepted_ : first_; }

    KernelSocket first_;  ///< A listener stays open, since MPTCP's later subflows join through it.
    std::optional<KernelSocket> accepted_;
};

}  // namespace

std::unique_ptr<Connection> open_connection(std::string_view protocol, const Endpoint& endpoint) {
    if (protocol == "braid") return std::make_unique<BraidConnection>(endpoint);
    if (protocol == "tcp") return std::make_unique<KernelConnection>(IPPROTO_TCP, endpoint);
    if (protocol == "mptcp") return std::make_unique<KernelConnection>(IPPROTO_MPTCP, endpoint);
    throw std::invalid_argument("unknown protocol " + std::string(protocol));
}

}  // namespace braid::lab
