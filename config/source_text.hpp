// The file as it was typed. YAML reads many a slip as something else that is valid, and its parser's words
// for the others seldom name them, so this looks at the lines behind the parser's nodes.
#pragma once

#include <yaml-cpp/yaml.h>

#include <string>
#include <string_view>
#include <vector>

namespace braid::config {

/// Every check throws Error.
class SourceText {
public:
    SourceText(std::string text, std::string_view file_name);
    SourceText(const SourceText&) = delete;
    SourceText& operator=(const SourceText&) = delete;

    /// Refuses what is not YAML, and any value that has taken in the lines after it.
    [[nodiscard]] std::vector<YAML::Node> documents() const;

    /// Whether a value was written as "null" or "~", and not just left out.
    [[nodiscard]] bool spells_null(const YAML::Node& value) const;
    /// Whether an unquoted key has its colon. In braces, YAML takes any text without one for a key.
    [[nodiscard]] bool has_colon(const YAML::Node& key) const;

    [[noreturn]] void refuse(int line, std::string_view problem) const;

private:
    class ScalarCheck;

    [[nodiscard]] std::string_view from(const YAML::Mark& mark) const;
    void refuse_unseen_characters() const;
    void check_scalar(const YAML::Mark& mark, bool plain, std::string_view value) const;
    [[noreturn]] void explain(const YAML::Exception& error) const;

    std::string file_name_;
    std::string text_;
    /// Views of `text_`. None for UTF-16, which only the parser decodes: the checks then go by values alone.
    std::vector<std::string_view> lines_;
};

/// Of text that begins with a quote. std::string_view::npos if it is not closed.
std::size_t closing_quote(std::string_view text);

/// From 1.
int line_of(const YAML::Mark& mark);

/// The complaint about text such as "limit:5M", with the fix. Empty if each of its colons has a space.
std::string missing_space_in(std::string_view text);

}  // namespace braid::config
