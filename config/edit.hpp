// Changes to a configuration that somebody typed. A YAML emitter would lose its comments and layout, so these
// splice the text, and have the parser confirm that nothing else has changed.
#pragma once

#include <string>
#include <string_view>

namespace braid::config {

/// As a YAML scalar in double quotes.
std::string in_quotes(std::string_view text);

/// `text` with the top-level `key` set to `value`, and every other byte as it was. `file_name` is for
/// messages. Throws Error.
std::string with_setting(const std::string& text, std::string_view file_name, const std::string& key,
                         const std::string& value);

}  // namespace braid::config
