// Which host a name means. Letter case and a final dot never count.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

namespace braid {

/// Weakest first. A name means the hosts that it fits best, and is ambiguous if their own names differ.
enum class NameFit : std::uint8_t {
    none,
    with_domain,  ///< "node7.lab" for a host that calls itself "node7".
    shortened,    ///< "gpu" or "gpu.b" for "gpu.b.lab".
    exact,
};

constexpr NameFit name_fit(std::string_view wanted, std::string_view host) {
    for (std::string_view* name : {&wanted, &host}) {
        if (name->ends_with('.')) name->remove_suffix(1);
    }
    const auto lower = [](char letter) {
        return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
    };
    const std::size_t common = std::min(wanted.size(), host.size());
    if (!std::ranges::equal(wanted.substr(0, common), host.substr(0, common), {}, lower, lower))
        return NameFit::none;
    if (wanted.size() == host.size()) return NameFit::exact;
    if (common == 0) return NameFit::none;
    if (wanted.size() < host.size()) return host[common] == '.' ? NameFit::shortened : NameFit::none;
    return wanted[common] == '.' ? NameFit::with_domain : NameFit::none;
}

}  // namespace braid
