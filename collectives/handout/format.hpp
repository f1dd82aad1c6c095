// The bodies of a hand-out's messages. docs/protocol.md says when each is sent.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>

namespace braid::collectives {

inline constexpr std::uint32_t handout_version = 1;

/// A receiver's place in the sender's list.
using Seat = std::uint32_t;
inline constexpr Seat no_seat = UINT32_MAX;

/// Counts the bytes of all buffers so far, so a piece that comes twice or late is known for what it is.
using Position = std::uint64_t;

/// Every version begins with its number.
struct Greeting {
    std::uint32_t version = handout_version;
    std::uint32_t compression = 0;  ///< The sender's option, which also holds down the chain.
    std::uint64_t token = 0;        ///< Each stream of pieces begins with it.
};

/// Where a receiver listens for pieces. The texts are padded with zeros.
struct Station {
    std::array<char, 64> host{};
    std::array<char, 16> ip{};  ///< Tells hosts with one name apart.
    std::uint32_t service = 0;

    static Station at(std::string_view host, std::string_view ip, std::uint16_t service) {
        Station station{.service = service};
        host.copy(station.host.data(), station.host.size());
        ip.copy(station.ip.data(), station.ip.size());
        return station;
    }
    [[nodiscard]] std::string host_name() const { return {host.data(), ::strnlen(host.data(), host.size())}; }
    [[nodiscard]] std::string ip_address() const { return {ip.data(), ::strnlen(ip.data(), ip.size())}; }
    [[nodiscard]] bool shares_host_with(const Station& other) const {
        return host == other.host && ip == other.ip;
    }
};

/// Whom a receiver is to forward to, if anyone, and from where on.
struct Route {
    Position position = 0;
    Seat to = no_seat;
    Station station;
};

struct Announcement {
    std::uint64_t size = 0;
    std::uint64_t tag = 0;
    std::uint64_t timeout_ms = 0;  ///< How long either end bears the other's silence.
};

static_assert(sizeof(Greeting) == 16 && std::has_unique_object_representations_v<Greeting>);
static_assert(sizeof(Route) == 96 && std::has_unique_object_representations_v<Route>);
static_assert(sizeof(Announcement) == 24 && std::has_unique_object_representations_v<Announcement>);

}  // namespace braid::collectives
