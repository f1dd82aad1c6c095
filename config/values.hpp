// The spellings of single values.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.hpp"
#include "base/time.hpp"

namespace braid::config {

std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);

/// Decimal digits, and nothing else.
std::optional<std::uint64_t> parse_count(std::string_view text);

/// "30", "30s", "500ms", "1.5 min", "2H". A bare number is seconds.
std::optional<Duration> parse_duration(std::string_view text);

/// "2", "2-5" or "0,2-3", as taskset writes them.
std::optional<std::vector<unsigned>> parse_cpu_list(std::string_view text);

/// "10.1.0.1" or "10.1.0.1/24". Empty too if no single host can have that address.
std::optional<Ipv4Address> parse_host_address(std::string_view text);

/// "0000:04:00.1" or "04:00.1".
bool is_pci_address(std::string_view text);

/// The choice of which `word` is most likely a misspelling, if any is near.
std::optional<std::string_view> nearest(std::string_view word, std::span<const std::string_view> choices);

}  // namespace braid::config
