#include "config/source_text.hpp"

#include <fmt/format.h>
#include <yaml-cpp/eventhandler.h>

#include <algorithm>
#include <cctype>
#include <sstream>
#include <utility>

#include "config/error.hpp"
#include "config/values.hpp"

namespace braid::config {
namespace {

constexpr auto nowhere = std::string_view::npos;
constexpr std::string_view spacing = " \t\r\n";
/// yaml-cpp takes it for the end of the file, even in a comment.
constexpr char end_of_transmission = '\x04';

/// Takes it off the front of `text`.
std::string_view take_word(std::string_view& text) {
    text.remove_prefix(std::min(text.find_first_not_of(spacing), text.size()));
    const std::string_view word = text.substr(0, text.find_first_of(spacing));
    text.remove_prefix(word.size());
    return word;
}

std::string_view without_comment(std::string_view line) {
    return line.substr(0, line.find('#'));
}

/// Such as "key_file:" or "limit:5M".
bool begins_with_key(std::string_view word) {
    const std::string_view key = word.substr(0, word.find(':'));
    const auto in_keys = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter == '_' || letter == '-' || letter == '.';
    };
    return !key.empty() && key.size() < word.size() && std::ranges::all_of(key, in_keys);
}

bool lacks_space(std::string_view word) {
    return begins_with_key(word) && word.find(':') + 1 < word.size();
}

/// The word in a value with which another line seems to have begun, if any.
std::string_view swallowed_word(std::string_view value) {
    // "localhost:9464" is a value.
    if (const std::string_view first = take_word(value); first.ends_with(':')) return first;
    for (std::string_view word; !(word = take_word(value)).empty();) {
        if (word == "-" || word.starts_with('#') || begins_with_key(word)) return word;
    }
    return {};
}

}  // namespace

/// Sees each scalar once, however often it is named by an alias, and also those before a parser's error.
class SourceText::ScalarCheck final : public YAML::EventHandler {
public:
    explicit ScalarCheck(const SourceText& source) : source_(source) {}

    /// Where a document begins with a stray token, such as a comma, yaml-cpp finds empty ones without end.
    void OnDocumentStart(const YAML::Mark& mark) override {
        if (mark.pos == last_start_)
            throw YAML::ParserException(mark, "a stray character: remove or quote it");
        last_start_ = mark.pos;
    }
    void OnDocumentEnd() override {}
    void OnNull(const YAML::Mark&, YAML::anchor_t) override {}
    void OnAlias(const YAML::Mark&, YAML::anchor_t) override {}
    void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t,
                  const std::string& value) override {
        source_.check_scalar(mark, tag == "?", value);
    }
    void OnSequenceStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                         YAML::EmitterStyle::value) override {}
    void OnSequenceEnd() override {}
    void OnMapStart(const YAML::Mark&, const std::string&, YAML::anchor_t,
                    YAML::EmitterStyle::value) override {}
    void OnMapEnd() override {}

private:
    const SourceText& source_;
    int last_start_ = -1;
};

SourceText::SourceText(std::string text, std::string_view file_name)
    : file_name_(file_name), text_(std::move(text)) {
    if (text_.find('\0') != nowhere) return;

    // YAML lets a carriage return alone end a line, but the parser does not.
    for (std::size_t at = 0; at < text_.size(); ++at) {
        if (text_[at] == '\r' && text_[at + 1] != '\n') text_[at] = '\n';
    }
    // Without it, the parser blames the last line for a quote that is open.
    if (!text_.ends_with('\n')) text_ += '\n';

    // The parser's columns do not count the mark.
    for (std::string_view rest = without_byte_order_mark(text_); !rest.empty();
         rest.remove_prefix(lines_.back().size() + 1))
        lines_.push_back(rest.substr(0, rest.find('\n')));
}

void SourceText::refuse(int line, std::string_view problem) const {
    throw Error{printable(fmt::format("{}:{}: {}", file_name_, line, problem))};
}

std::vector<YAML::Node> SourceText::documents() const {
    refuse_unseen_characters();
    try {
        std::istringstream stream(text_);
        YAML::Parser parser(stream);
        for (ScalarCheck check(*this); parser.HandleNextDocument(check);) {
        }
        return YAML::LoadAll(text_);
    } catch (const YAML::Exception& error) {
        explain(error);
    }
}

void SourceText::refuse_unseen_characters() const {
    int number = 0;
    for (const std::string_view line : lines_) {
        ++number;
        if (line.find(end_of_transmission) != nowhere) refuse(number, "has a Ctrl-D character: remove it");
        const std::string_view content = without_comment(line);
        if (trimmed(content).empty()) continue;
        if (content[content.find_first_not_of(' ')] == '\t')
            refuse(number, "indented with a tab: YAML needs spaces");
        if (content.find("\u00a0") != nowhere) refuse(number, "has a no-break space: type a plain one");
        // The parser skips a directive that it does not know.
        if (content.starts_with('%') && !content.starts_with("%TAG") && content.find(':') != nowhere)
            refuse(number, "the \"%\" hides this setting: remove it, or begin a comment with \"#\"");
    }
}

/// The rest of the file, from a node's own text on. Its mark lies before its anchor and its tag.
std::string_view SourceText::from(const YAML::Mark& mark) const {
    const auto line = static_cast<std::size_t>(mark.line);
    const auto column = static_cast<std::size_t>(mark.column);
    if (line >= lines_.size() || column > lines_[line].size()) return {};
    std::string_view rest{lines_[line].data() + column, text_.data() + text_.size()};
    // A node has at most one of each.
    for (int properties = 0; properties < 2 && (rest.starts_with('&') || rest.starts_with('!'));
         ++properties) {
        rest.remove_prefix(std::min(rest.find_first_of(" \t\r\n,]}"), rest.size()));
        rest.remove_prefix(std::min(rest.find_first_not_of(spacing), rest.size()));
    }
    return rest;
}

void SourceText::check_scalar(const YAML::Mark& mark, bool plain, std::string_view value) const {
    const std::string_view typed = from(mark);
    const bool quoted = !value.empty() && (typed.starts_with('"') || typed.starts_with('\''));
    const std::size_t end = quoted ? closing_quote(typed) : 0;
    const bool on_one_line =
        quoted ? end != nowhere && typed.substr(0, end).find('\n') == nowhere : typed.starts_with(value);
    if (on_one_line) return;

    // A long value may be wrapped, as programs that write YAML do.
    const std::string_view word = swallowed_word(value);
    if (word.empty() && end == nowhere) refuse(line_of(mark), "a quote is not closed: close it on this line");
    if (word.empty()) return;
    if (quoted || (!plain && lines_.empty())) {
        refuse(
            line_of(mark),
            fmt::format("a quote is not closed, so \"{}\" became part of this value: close it on this line",
                        word));
    }
    if (const std::string_view first = take_word(value); plain && lacks_space(first))
        refuse(line_of(mark), missing_space_in(first));
    refuse(line_of(mark),
           fmt::format("this value runs on into the next lines, and takes in \"{}\": indent that like the "
                       "settings beside it, with a space after its colon",
                       word));
}

/// The parser fails on the line of a slip, or on the next one.
void SourceText::explain(const YAML::Exception& error) const {
    const auto last = std::min(static_cast<std::size_t>(line_of(error.mark)), lines_.size());
    for (std::size_t number = last, seen = 0; number > 0 && seen < 2; --number) {
        std::string_view rest = without_comment(lines_[number - 1]);
        if (!trimmed(rest).empty()) ++seen;
        for (bool key_is_due = true; !trimmed(rest).empty();) {
            std::string_view word = take_word(rest);
            if (word.starts_with('{')) {
                key_is_due = true;
                word.remove_prefix(1);
            }
            // "ns:job:" is a key with a colon in it.
            if (key_is_due && lacks_space(word) && (!word.ends_with(':') || word.find('{') != nowhere))
                refuse(static_cast<int>(number), "not valid YAML: " + missing_space_in(word));
            key_is_due = word.empty();
        }
    }
    const bool misplaced = error.msg == YAML::ErrorMsg::MAP_VALUE || error.msg == YAML::ErrorMsg::END_OF_MAP;
    refuse(line_of(error.mark),
           fmt::format("not valid YAML: {}{}", error.msg,
                       misplaced ? ": give each setting its own line, indented like those beside it" : ""));
}

bool SourceText::spells_null(const YAML::Node& value) const {
    if (!value.IsNull()) return false;
    // A value that was left out has the mark of whatever follows it.
    const std::string_view typed = from(value.Mark());
    const std::string word = lower_case(typed.substr(0, typed.find_first_of(" \t\r\n,}")));
    return word == "~" || word == "null";
}

bool SourceText::has_colon(const YAML::Node& key) const {
    const std::string_view typed = from(key.Mark());
    if (!typed.starts_with(key.Scalar())) return false;
    const std::size_t next = typed.find_first_not_of(spacing, key.Scalar().size());
    return next != nowhere && typed[next] == ':';
}

std::size_t closing_quote(std::string_view text) {
    const char quote = text.front();
    for (std::size_t at = 1; at < text.size(); ++at) {
        const bool escapes = quote == '"' ? text[at] == '\\' : text.substr(at, 2) == "''";
        if (escapes) {
            ++at;
        } else if (text[at] == quote) {
            return at;
        }
    }
    return nowhere;
}

int line_of(const YAML::Mark& mark) {
    return std::max(mark.line, 0) + 1;
}

std::string missing_space_in(std::string_view text) {
    std::string corrected;
    bool in_key = true;  // Later colons belong to the value, as in "metrics:localhost:9464".
    for (std::size_t at = 0; at < text.size(); ++at) {
        corrected += text[at];
        if (text[at] == '{' || text[at] == ',') in_key = true;
        if (text[at] != ':' || !std::exchange(in_key, false)) continue;
        if (at + 1 < text.size() && text[at + 1] != ' ') corrected += ' ';
    }
    if (corrected == text) return {};
    return fmt::format("\"{}\" has no space after its colon: write \"{}\"", text, corrected);
}

}  // namespace braid::config
