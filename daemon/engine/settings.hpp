#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/address.hpp"
#include "base/time.hpp"

namespace braid::engine {

struct Settings {
    std::string name;                       ///< 1 to 63 bytes.
    std::uint64_t seed = 0;                 ///< Random at each start: the daemon's identity comes from it.
    std::vector<Ipv4Address> listed_peers;  ///< Greeted one by one, where broadcast does not reach.
    Duration peer_timeout = 30s;            ///< Streams fail after this long with no path at all.
    std::size_t workers = 1;
};

}  // namespace braid::engine
