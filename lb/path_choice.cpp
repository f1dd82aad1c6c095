#include "lb/path_choice.hpp"

#include <algorithm>
#include <tuple>

namespace braid::lb {
namespace {

constexpr Rate assumed_speed = Rate::gigabits(1);

struct PortLoad {
    Rate speed;
    Rate unfilled;
    std::size_t paths = 0;
};

std::vector<PortLoad> idle_ports(std::span<const Rate> speeds) {
    std::vector<PortLoad> ports;
    for (const Rate reported : speeds) {
        const Rate speed = reported > Rate{} ? reported : assumed_speed;
        ports.push_back({.speed = speed, .unfilled = speed});
    }
    return ports;
}

}  // namespace

std::vector<PortPair> choose_paths(std::span<const PortPair> candidates, std::span<const Rate> left_speeds,
                                   std::span<const Rate> right_speeds, std::uint64_t spread) {
    std::vector<PortLoad> left = idle_ports(left_speeds);
    std::vector<PortLoad> right = idle_ports(right_speeds);
    const auto gain = [&](PortPair pair) {
        return std::min(left[pair.left].unfilled, right[pair.right].unfilled);
    };
    const auto worthwhile = [&](PortPair pair) {
        return gain(pair) > Rate{} || left[pair.left].paths == 0 || right[pair.right].paths == 0;
    };
    const auto merit = [&](PortPair pair) {
        const PortLoad& a = left[pair.left];
        const PortLoad& b = right[pair.right];
        const Rate share =
            std::min(a.speed / static_cast<double>(a.paths + 1), b.speed / static_cast<double>(b.paths + 1));
        // Like hosts list like ports in the same order, whatever speeds those report.
        const bool same_place = pair.left == pair.right;
        const std::size_t turn = (pair.left + spread) % left.size() + (pair.right + spread) % right.size();
        return std::tuple(gain(pair), share, same_place, turn);
    };

    std::vector<PortPair> open(candidates.begin(), candidates.end());
    std::vector<PortPair> chosen;
    while (!open.empty()) {
        const PortPair best = *std::ranges::max_element(open, {}, merit);
        const Rate filled = gain(best);
        for (PortLoad* port : {&left[best.left], &right[best.right]}) {
            port->unfilled -= filled;
            ++port->paths;
        }
        chosen.push_back(best);
        std::erase_if(open, [&](PortPair pair) { return !worthwhile(pair); });
    }
    return chosen;
}

}  // namespace braid::lb
