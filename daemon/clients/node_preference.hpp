#pragma once

#include <bitset>
#include <cstddef>
#include <span>

namespace braid::clients {

/// The NUMA nodes on which a stream's pages should lie: those of the NICs, whose workers copy every byte.
class NodePreference {
public:
    /// Negative nodes are unknown ones, and are left out.
    explicit NodePreference(std::span<const int> nodes);

    /// Holds for the file behind `memory`, whichever process touches a page first. Only a wish: a full node,
    /// or a kernel that refuses, leaves pages where they would have been.
    void apply_to(std::span<std::byte> memory) const;

private:
    std::bitset<64> nodes_;
};

}  // namespace braid::clients
