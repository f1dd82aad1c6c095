#include "lb/rail_choice.hpp"

#include <utility>

namespace braid::lb {

Rails choose_rails(std::span<const Rails> heard) {
    Rails best;
    std::size_t most_listeners = 2;
    for (std::size_t lane = 0; lane < best.size(); ++lane) {
        Rails common = ~Rails{};
        std::size_t listeners = 0;
        for (const Rails own : heard) {
            if (!own[lane]) continue;
            common &= own;
            ++listeners;
        }
        if (std::pair(listeners, common.count()) <= std::pair(most_listeners, best.count())) continue;
        best = common;
        most_listeners = listeners;
    }
    return best;
}

}  // namespace braid::lb
