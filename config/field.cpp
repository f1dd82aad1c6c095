#include "config/field.hpp"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/parser.h>

#include <algorithm>
#include <sstream>

#include "config/config.hpp"
#include "config/values.hpp"

namespace braid::config {
namespace {

int line_of(const YAML::Mark& mark) {
    return std::max(mark.line, 0) + 1;
}

std::string advice(std::string_view word, Field::Words choices) {
    if (const auto meant = nearest(word, choices)) return fmt::format("did you mean \"{}\"?", *meant);
    return fmt::format("use one of {}", fmt::join(choices, ", "));
}

/// The parser's own words for these slips do not name them, and it takes some for other structures.
void refuse_unseen_characters(const std::string& text, std::string_view file_name) {
    std::istringstream lines{text};
    std::string line;
    for (int number = 1; std::getline(lines, line); ++number) {
        const std::string_view content = std::string_view{line}.substr(0, line.find('#'));
        if (trimmed(content).empty()) continue;
        if (content[content.find_first_not_of(' ')] == '\t') {
            throw Error{fmt::format("{}:{}: indented with a tab: YAML needs spaces", file_name, number)};
        }
        if (content.find("\u00a0") != std::string_view::npos) {
            throw Error{fmt::format("{}:{}: has a no-break space: type a plain one", file_name, number)};
        }
    }
}

/// YAML lets a carriage return alone end a line, but the parser does not.
std::string with_line_feeds(std::string text) {
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (text[at] == '\r' && text[at + 1] != '\n') text[at] = '\n';
    }
    return text;
}

/// Where a document begins with a stray token, such as a comma, yaml-cpp finds empty ones there without end.
class StallCheck final : public YAML::EventHandler {
public:
    void OnDocumentStart(const YAML::Mark& mark) override {
        if (mark.pos == last_start_)
            throw YAML::ParserException(mark, "a stray character: remove or quote it");
        last_start_ = mark.pos;
    }
    void OnDocumentEnd() override {}
    void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
    void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
    void OnScalar(const YAML::Mark&, const std::string&, YAML::anchor_t, const std::string&) override {}
    void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                         YAML::EmitterStyle::value) override {}
    void OnSequenceEnd() override {}
    void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                    YAML::EmitterStyle::value) override {}
    void OnMapEnd() override {}

private:
    int last_start_ = -1;
};

std::vector<YAML::Node> load_documents(const std::string& text) {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    for (StallCheck check; parser.HandleNextDocument(check);) {
    }
    return YAML::LoadAll(text);
}

}  // namespace

Field::Field(const YAML::Node& node, std::string_view file_name, int line, std::string name)
    : node_(node), file_name_(file_name), line_(line), name_(std::move(name)) {}

Field Field::document(std::string text, std::string_view file_name) {
    // UTF-16, which the parser decodes by itself, cannot be searched byte by byte.
    if (text.find('\0') == std::string::npos) {
        text = with_line_feeds(std::move(text));
        refuse_unseen_characters(text, file_name);
    }

    std::vector<Field> documents;
    try {
        for (const YAML::Node& node : load_documents(text)) {
            if (!node.IsNull()) documents.push_back({node, file_name, line_of(node.Mark()), ""});
        }
    } catch (const YAML::Exception& error) {
        throw Error{fmt::format("{}:{}: not valid YAML: {}", file_name, line_of(error.mark), error.msg)};
    }
    if (documents.size() > 1) documents[1].refuse("a second document begins here: remove the \"---\"");
    return documents.empty() ? Field{YAML::Node{YAML::NodeType::Map}, file_name, 1, ""} : documents[0];
}

void Field::refuse(std::string_view problem) const {
    throw Error{fmt::format("{}:{}: {}{}{}", file_name_, line_, name_, name_.empty() ? "" : ": ", problem)};
}

bool Field::empty() const {
    return node_.IsScalar() ? trimmed(node_.Scalar()).empty() : node_.size() == 0;
}

Field::Section Field::entries(Words known_keys) const {
    if (empty()) return {};
    if (!is_section()) {
        refuse(fmt::format("expected \"key: value\" lines, with the keys {}", fmt::join(known_keys, ", ")));
    }
    Section entries = named_entries({});
    for (const auto& [key, field] : entries) {
        if (std::ranges::find(known_keys, key) == known_keys.end()) {
            field.refuse("unknown key: " + advice(key, known_keys));
        }
    }
    std::erase_if(entries, [](const auto& entry) { return entry.second.empty(); });
    return entries;
}

Field::Section Field::named_entries(std::string_view example) const {
    if (!is_section())
        refuse(fmt::format("expected lines such as \"{}\", with no \"- \" before them", example));
    Section entries;
    for (const auto& entry : node_) {
        const int line = line_of(entry.first.Mark());
        const std::string key = Field{entry.first, file_name_, line, name_}.text();
        const Field field{entry.second, file_name_, line, name_.empty() ? key : name_ + '.' + key};
        if (const auto [first, is_new] = entries.emplace(key, field); !is_new) {
            field.refuse(fmt::format("repeated key: it is already on line {}", first->second.line()));
        }
    }
    return entries;
}

std::vector<Field> Field::items() const {
    if (!node_.IsSequence()) return {*this};
    std::vector<Field> items;
    for (const YAML::Node& node : node_) {
        const Field item{node, file_name_, line_of(node.Mark()), name_};
        if (!item.empty()) items.push_back(item);
    }
    return items;
}

std::string Field::text() const {
    if (!node_.IsScalar()) refuse("expected a single value");
    return std::string{trimmed(node_.Scalar())};
}

std::uint64_t Field::count(std::uint64_t least, std::uint64_t most) const {
    const auto count = parse_count(text());
    if (!count || *count < least || *count > most) {
        refuse(fmt::format("\"{}\" is not a whole number from {} to {}", text(), least, most));
    }
    return *count;
}

std::string Field::choice(Words choices) const {
    std::string word = lower_case(text());
    if (std::ranges::find(choices, word) == choices.end()) {
        refuse(fmt::format("unknown value \"{}\": {}", text(), advice(word, choices)));
    }
    return word;
}

const Field* find(const Field::Section& section, const std::string& key) {
    const auto entry = section.find(key);
    return entry == section.end() ? nullptr : &entry->second;
}

}  // namespace braid::config
