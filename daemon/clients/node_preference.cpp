#include "daemon/clients/node_preference.hpp"

#include <numaif.h>

#include <utility>

namespace braid::clients {

NodePreference::NodePreference(std::span<const int> nodes) {
    for (const int node : nodes) {
        if (node >= 0 && std::cmp_less(node, nodes_.size())) nodes_.set(static_cast<std::size_t>(node));
    }
}

void NodePreference::apply_to(std::span<std::byte> memory) const {
    if (nodes_.none()) return;
    // A stream is striped over all NICs, so with several nodes no one of them is the right one.
    const int policy = nodes_.count() == 1 ? MPOL_PREFERRED : MPOL_INTERLEAVE;
    const unsigned long mask = nodes_.to_ulong();
    ::mbind(memory.data(), memory.size(), policy, &mask, nodes_.size() + 1, 0);
}

}  // namespace braid::clients
