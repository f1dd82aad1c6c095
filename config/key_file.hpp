// The file of a cluster's keys. Every later version must read what this one does:
//
//     # One or two keys, each on a line of its own.
//     braid-key-1:<64 hexadecimal digits>  # a comment
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/secret.hpp"
#include "config/error.hpp"

namespace braid::config {

inline constexpr std::string_view usual_key_file = "/etc/braid/key";
inline constexpr std::string_view key_prefix = "braid-key-";

/// Without a line end.
std::string key_line(const Secret& key);

/// `file_name` is for messages, which never quote the text. Throws Error.
std::vector<Secret> parse_keys(std::string_view text, std::string_view file_name);

/// Refuses a file that is open to anyone but its owner. Never blocks. Throws Error.
std::vector<Secret> read_keys(const std::filesystem::path& file);

}  // namespace braid::config
