// The commands that change which cluster a host belongs to. Failures throw.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace braid::cli {

void invite();
/// Without `code`, reads it from standard input.
void join(const std::optional<std::string>& code);
void replace_key(const std::vector<std::string>& evicted);
void leave();

}  // namespace braid::cli
