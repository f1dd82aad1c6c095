// Each target takes any bytes, and throws or crashes if the code under test misbehaves.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <stdexcept>
#include <string_view>

namespace braid::fuzz {

using Input = std::span<const std::byte>;

void feed_packet(Input input);
void feed_engine(Input input);
void feed_requests(Input input);
void feed_config(Input input);
void feed_membership(Input input);

struct Target {
    std::string_view name;  ///< Also that of its folder in inputs/.
    void (*feed)(Input);
};

inline constexpr std::array targets{Target{"packet", feed_packet}, Target{"engine", feed_engine},
                                    Target{"requests", feed_requests}, Target{"config", feed_config},
                                    Target{"membership", feed_membership}};

inline void expect(bool holds, const char* rule) {
    if (!holds) throw std::logic_error(rule);
}

}  // namespace braid::fuzz
