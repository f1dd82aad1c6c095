#pragma once

#include <yaml-cpp/yaml.h>

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace braid::config {

/// A value in the file, with the place and the name that a message about it needs. Every check throws Error.
class Field {
public:
    using Words = std::initializer_list<std::string_view>;

    /// The whole file. `file_name` must outlive every field.
    static Field document(std::string text, std::string_view file_name);

    [[noreturn]] void refuse(std::string_view problem) const;

    [[nodiscard]] int line() const { return line_; }
    [[nodiscard]] bool is_section() const { return node_.IsMap(); }

    /// A section's values by key, without those that were left empty.
    [[nodiscard]] std::map<std::string, Field> entries(Words known_keys) const;
    /// A list's items, without those that were left empty. A lone value is a list of one.
    [[nodiscard]] std::vector<Field> items() const;

    [[nodiscard]] std::string text() const;
    [[nodiscard]] std::uint64_t count(std::uint64_t least, std::uint64_t most) const;
    /// One of `choices`, in whatever letter case it was written.
    [[nodiscard]] std::string choice(Words choices) const;

private:
    Field(const YAML::Node& node, std::string_view file_name, int line, std::string name);

    [[nodiscard]] bool empty() const;

    YAML::Node node_;
    std::string_view file_name_;
    int line_;
    std::string name_;  ///< Such as "cores.idle".
};

}  // namespace braid::config
