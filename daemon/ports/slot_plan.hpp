// Which lane slots each port has. A port's lanes follow each other, and a running port never moves.
#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

namespace braid::ports {

struct SlotRequest {
    std::size_t lanes = 1;
    std::optional<std::size_t> first;  ///< Where it is now. It stays if it is `fixed`, or still fits there.
    bool fixed = false;
};

/// The first slot for each request. Empty if one finds no room among the `slots`.
inline std::optional<std::vector<std::size_t>> plan_slots(std::span<const SlotRequest> requests,
                                                          std::size_t slots) {
    std::vector<char> taken(slots);
    std::vector<std::size_t> firsts(requests.size(), slots);
    const auto try_place = [&](std::size_t index, std::size_t first) {
        if (firsts[index] != slots || first + requests[index].lanes > slots) return;
        const auto run = std::span{taken}.subspan(first, requests[index].lanes);
        if (std::ranges::count(run, 1) > 0) return;
        std::ranges::fill(run, 1);
        firsts[index] = first;
    };
    for (const bool fixed : {true, false}) {
        for (std::size_t index = 0; index < requests.size(); ++index) {
            if (requests[index].first && requests[index].fixed == fixed)
                try_place(index, *requests[index].first);
        }
    }
    for (std::size_t index = 0; index < requests.size(); ++index) {
        for (std::size_t first = 0; first < slots; ++first) try_place(index, first);
        if (firsts[index] == slots) return std::nullopt;
    }
    return firsts;
}

}  // namespace braid::ports
