#include "config/edit.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "config/error.hpp"
#include "config/source_text.hpp"

namespace braid::config {
namespace {

constexpr std::string_view white_space = " \t\r\n";

/// Replaces the bytes from `begin` to `end`. Each "\n" in `text` stands for the file's own line end.
struct Splice {
    std::size_t begin = 0;
    std::size_t end = 0;
    std::string text;
};

/// Null if there is none.
YAML::Node settings_in(const std::string& text, std::string_view file_name) {
    for (const YAML::Node& document : SourceText{text, file_name}.documents()) {
        if (!document.IsNull()) return document;
    }
    return {};
}

/// Finds places in a file whose top level is a mapping. A mark's position is an index into `text_`.
class Layout {
public:
    Layout(std::string text, const YAML::Node& settings)
        : text_(std::move(text)), settings_(settings), braced_(settings.Style() == YAML::EmitterStyle::Flow) {
        // As SourceText does, which moves no byte.
        for (std::size_t at = 0; at < text_.size(); ++at) {
            if (text_[at] == '\r' && text_[at + 1] != '\n') text_[at] = '\n';
        }
    }

    [[nodiscard]] Splice set(const std::string& key, const std::string& value) const {
        std::size_t first = std::string_view::npos;
        std::size_t last = 0;
        for (const auto& entry : settings_) {
            last = static_cast<std::size_t>(entry.first.Mark().pos);
            first = std::min(first, last);
            if (entry.first.Scalar() != key) continue;
            const bool as_wanted = entry.second.IsScalar() && entry.second.Scalar() == value;
            return as_wanted ? Splice{} : replace_value(last, entry.second.IsNull(), in_quotes(value));
        }
        const std::string indent(indent_at(first), ' ');
        if (braced_) {
            // The key is quoted too, so that JSON stays JSON.
            const bool has_own_line = line_start(first) + indent.size() == first;
            return {first, first,
                    fmt::format("{}: {},{}", in_quotes(key), in_quotes(value),
                                has_own_line ? '\n' + indent : " ")};
        }
        const std::size_t end = document_end(last);
        const std::string line = fmt::format("{}{}: {}", indent, key, in_quotes(value));
        return {end, end, text_[end - 1] == '\n' ? line + '\n' : '\n' + line};
    }

private:
    [[nodiscard]] std::size_t first_of(std::string_view letters, std::size_t from) const {
        return std::min(text_.find_first_of(letters, from), text_.size());
    }
    [[nodiscard]] std::size_t past(std::string_view letters, std::size_t from) const {
        return std::min(text_.find_first_not_of(letters, from), text_.size());
    }
    [[nodiscard]] std::size_t line_start(std::size_t at) const {
        return at == 0 ? 0 : text_.rfind('\n', at - 1) + 1;
    }
    [[nodiscard]] std::size_t indent_at(std::size_t at) const {
        return past(" ", line_start(at)) - line_start(at);
    }

    [[nodiscard]] std::size_t document_end(std::size_t from) const {
        for (std::size_t at = first_of("\n", from) + 1; at < text_.size(); at = first_of("\n", at) + 1) {
            const std::string word = text_.substr(at, first_of(white_space, at) - at);
            if (word == "---" || word == "...") return at;
        }
        return text_.size();
    }

    /// Past any spacing, comment, anchor and tag.
    [[nodiscard]] std::size_t next_value(std::size_t at) const {
        for (at = past(white_space, at); text_[at] == '#' || text_[at] == '&' || text_[at] == '!';)
            at = past(white_space, first_of(text_[at] == '#' ? "\n" : white_space, at));
        return at;
    }

    /// Of an unquoted value's part on one line.
    [[nodiscard]] std::size_t end_on_line(std::size_t begin) const {
        const std::size_t end = std::min(
            {first_of(braced_ ? "\n,}" : "\n", begin), text_.find(" #", begin), text_.find("\t#", begin)});
        return text_.find_last_not_of(white_space, end - 1) + 1;
    }

    [[nodiscard]] std::size_t value_end(std::size_t begin, std::size_t key_indent) const {
        if (text_[begin] == '"' || text_[begin] == '\'')
            return begin + closing_quote(std::string_view{text_}.substr(begin)) + 1;
        for (std::size_t end = end_on_line(begin);;) {
            const std::size_t next = past(white_space, end);
            if (braced_ || next == text_.size() || text_[next] == '#' || indent_at(next) <= key_indent)
                return end;
            end = end_on_line(next);
        }
    }

    [[nodiscard]] Splice replace_value(std::size_t key, bool is_null, const std::string& value) const {
        const std::size_t after_colon = std::min(first_of(":", key) + 1, text_.size());
        const std::size_t begin = next_value(after_colon);
        const std::string word = lower_case(text_.substr(begin, first_of(" \t\r\n,}", begin) - begin));
        if (is_null && word != "~" && word != "null") return {after_colon, after_colon, ' ' + value};
        return {begin, value_end(begin, indent_at(key)), value};
    }

    std::string text_;
    YAML::Node settings_;
    bool braced_;
};

std::string spliced(const std::string& text, const Splice& splice) {
    const std::size_t first_end = text.find_first_of("\r\n");
    std::string line_end = first_end == std::string_view::npos ? "\n" : text.substr(first_end, 2);
    if (line_end != "\r\n") line_end.resize(1);

    std::string result = text.substr(0, splice.begin);
    for (const char letter : splice.text) result += letter == '\n' ? line_end : std::string{letter};
    return result + text.substr(splice.end);
}

std::string all_but(const std::string& key, const YAML::Node& settings) {
    std::string dump;
    for (const auto& entry : settings) {
        if (entry.first.Scalar() != key)
            dump += YAML::Dump(entry.first) + ": " + YAML::Dump(entry.second) + '\n';
    }
    return dump;
}

/// Empty if the result would not say what the text does, with `key` set.
std::optional<std::string> edited_in_place(const std::string& whole, std::string_view file_name,
                                           const std::string& key, const std::string& value) {
    const std::string text{without_byte_order_mark(whole)};
    const YAML::Node before = settings_in(text, file_name);
    if (!before.IsMap() || before.size() == 0)
        throw Error{fmt::format(R"({}: holds no "key: value" lines: begin it with "ports:")", file_name)};
    // The parser's positions count the bytes of UTF-8, whatever it has decoded.
    if (text.find('\0') != std::string_view::npos) return std::nullopt;

    const std::string edited = spliced(text, Layout{text, before}.set(key, value));
    try {
        const YAML::Node after = settings_in(edited, file_name);
        if (!after.IsMap() || after[key].as<std::string>("") != value ||
            all_but(key, after) != all_but(key, before))
            return std::nullopt;
    } catch (const Error&) {
        return std::nullopt;
    }
    return whole.substr(0, whole.size() - text.size()) + edited;
}

}  // namespace

std::string in_quotes(std::string_view text) {
    std::string quoted = "\"";
    for (const char letter : text)
        quoted += letter == '"' || letter == '\\' ? std::string{'\\', letter} : std::string{letter};
    return quoted + '"';
}

std::string with_setting(const std::string& text, std::string_view file_name, const std::string& key,
                         const std::string& value) {
    const std::optional<std::string> result = edited_in_place(text, file_name, key, value);
    if (!result) {
        throw Error{
            fmt::format("{}: cannot set {} without changing more of this file: write '{}: {}' yourself",
                        file_name, key, key, in_quotes(value))};
    }
    return *result;
}

}  // namespace braid::config
