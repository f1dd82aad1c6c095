#pragma once

#include <yaml-cpp/yaml.h>

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "config/values.hpp"

namespace braid::config {

/// A value in the file, with the place and the name that a message about it needs. Every check throws Error.
class Field {
public:
    using Words = std::initializer_list<std::string_view>;
    using Section = std::map<std::string, Field>;

    /// The whole file.
    static Field document(std::string text, std::string_view file_name);

    [[noreturn]] void refuse(std::string_view problem) const;

    [[nodiscard]] int line() const { return line_; }
    [[nodiscard]] bool is_section() const { return node_.IsMap(); }
    [[nodiscard]] bool empty() const;
    /// Empty, and not by saying so with "null" or "{}". A template's unset variable leaves that.
    [[nodiscard]] bool blank() const;

    /// A section's values by key, without those that were left empty. Here and below, `<<` merges others in.
    [[nodiscard]] Section entries(Words known_keys) const;
    /// A section whose keys the operator chooses, with those that were left empty.
    [[nodiscard]] Section named_entries(std::string_view example) const;
    /// A list's items, without those that were left empty. A lone value is a list of one.
    [[nodiscard]] std::vector<Field> items() const;

    [[nodiscard]] std::string text() const;
    [[nodiscard]] std::uint64_t count(std::uint64_t least, std::uint64_t most) const;
    /// One of `choices`, in whatever letter case it was written.
    [[nodiscard]] std::string choice(Words choices) const;

    /// Runs a check that throws BadValue, and adds this field's place to its message.
    template <class Check>
    auto checking(Check check) const {
        try {
            return check();
        } catch (const BadValue& error) {
            refuse(error.what());
        }
    }

    template <class Value>
    [[nodiscard]] Value read(Value (*parse)(std::string_view)) const {
        return checking([&] { return parse(text()); });
    }

private:
    struct File;
    struct Merge;

    Field(const YAML::Node& node, std::shared_ptr<File> file, int line, std::string name);

    void add_entries(const YAML::Node& section, Merge& merge) const;
    void merge_in(const YAML::Node& section, const Field& merge_key, Merge& merge) const;
    void check_key(const YAML::Node& key) const;
    void refuse_swallowed_setting(Words keys) const;
    [[noreturn]] void refuse_as_section(std::string_view expected) const;

    YAML::Node node_;
    std::shared_ptr<File> file_;
    int line_;
    std::string name_;  ///< Such as "cores.idle".
};

/// Null if the key is missing or was left empty.
const Field* find(const Field::Section& section, const std::string& key);

}  // namespace braid::config
