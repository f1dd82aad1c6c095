#include "config/key_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <system_error>

#include "config/values.hpp"
#include "ipc/descriptor.hpp"

namespace braid::config {
namespace {

constexpr std::string_view version_1 = "braid-key-1:";
constexpr std::size_t key_digits = 2 * sizeof(Secret::bytes);
constexpr std::size_t max_key_file_bytes = 16384;

/// Throws BadValue.
Secret parse_key(std::string_view text) {
    if (!text.starts_with(version_1)) {
        const bool has_version = text.starts_with(key_prefix) && text.find(':') != std::string_view::npos &&
                                 parse_count(text.substr(0, text.find(':')).substr(key_prefix.size()));
        if (has_version) throw BadValue{"this version of Braid does not know this kind of key: upgrade it"};
        throw BadValue{fmt::format(
            R"(not a key, which is ASCII text that begins with "{}": copy it again, or make one with "braid keygen")",
            version_1)};
    }
    const std::string_view digits = trimmed(text.substr(version_1.size()));
    if (digits.find_first_not_of("0123456789abcdefABCDEF") != std::string_view::npos) {
        throw BadValue{"the key has a character that is no hexadecimal digit: copy it again"};
    }
    if (digits.size() != key_digits) {
        throw BadValue{fmt::format("the key is too {}, with {} digits of {}: copy it again",
                                   digits.size() < key_digits ? "short" : "long", digits.size(), key_digits)};
    }
    Secret key;
    for (std::size_t index = 0; index < key.bytes.size(); ++index) {
        const std::string_view pair = digits.substr(2 * index, 2);
        std::uint8_t value = 0;
        std::from_chars(pair.data(), pair.data() + pair.size(), value, 16);
        key.bytes[index] = std::byte{value};
    }
    if (key == Secret{}) throw BadValue{R"(the key is all zeros: make a real one with "braid keygen")"};
    return key;
}

/// Appending to a file that lacks its last line end would otherwise hide the new key in a comment.
bool has_key_run_on(std::string_view line) {
    const std::size_t last = line.rfind(version_1);
    if (last == std::string_view::npos || last == 0) return false;
    const bool commented_out = line[last - 1] == '#' || line[last - 1] == ' ' || line[last - 1] == '\t';
    return line.starts_with(version_1) || (line.starts_with('#') && !commented_out);
}

/// Throws BadValue.
void add_key_of(std::string_view line, std::vector<Secret>& keys) {
    line = trimmed(without_byte_order_mark(line));
    if (has_key_run_on(line)) throw BadValue{"a key follows other text: give it a line of its own"};
    line = trimmed(line.substr(0, line.find('#')));
    if (line.empty()) return;

    const Secret key = parse_key(line);
    if (std::ranges::find(keys, key) != keys.end()) throw BadValue{"the key is repeated: delete this line"};
    if (keys.size() == max_cluster_keys) {
        throw BadValue{fmt::format("more than {} keys: delete the oldest one's line", max_cluster_keys)};
    }
    keys.push_back(key);
}

[[noreturn]] void refuse_unreadable(const std::string& file) {
    const int cause = errno;
    std::string_view fix = "check key_file in the configuration";
    if (cause == ENOENT) fix = R"(copy the cluster's key there, or make the first with "braid keygen")";
    if (cause == EACCES)
        fix = R"(it must belong to the daemon's user; "sudo braid doctor" gives the command)";
    throw Error{fmt::format("cannot read the key file {}: {}: {}", file,
                            std::generic_category().message(cause), fix)};
}

void check_kind_and_mode(const std::string& file, mode_t mode) {
    if (!S_ISREG(mode)) {
        throw Error{fmt::format(R"(the key file {} is {}: name a file that "braid keygen" wrote)", file,
                                S_ISDIR(mode) ? "a directory" : "not a regular file")};
    }
    // The group's bits also cap every entry of an access control list.
    const bool readable = (mode & (S_IRGRP | S_IROTH)) != 0;
    if (readable || (mode & (S_IWGRP | S_IWOTH)) != 0) {
        throw Error{fmt::format(R"(others can {} the key file {}, whose mode is {:04o}: run "chmod 600 {}")",
                                readable ? "read" : "write", file, mode & ALLPERMS, file)};
    }
}

struct WipedText {
    ~WipedText() { ::explicit_bzero(letters.data(), letters.size()); }

    std::array<char, max_key_file_bytes + 1> letters{};
};

}  // namespace

std::string key_line(const Secret& key) {
    std::string line{version_1};
    for (const std::byte byte : key.bytes) line += fmt::format("{:02x}", std::to_integer<unsigned>(byte));
    return line;
}

std::vector<Secret> parse_keys(std::string_view text, std::string_view file_name) {
    std::vector<Secret> keys;
    for (int number = 1; !text.empty(); ++number) {
        const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
        text.remove_prefix(line.size());
        if (text.starts_with('\r')) text.remove_prefix(1);
        if (text.starts_with('\n')) text.remove_prefix(1);
        try {
            add_key_of(line, keys);
        } catch (const BadValue& bad) {
            throw Error{fmt::format("{}:{}: {}", file_name, number, bad.what())};
        }
    }
    if (keys.empty()) throw Error{fmt::format("{}: holds no key: copy the cluster's key there", file_name)};
    return keys;
}

std::vector<Secret> read_keys(const std::filesystem::path& file) {
    const ipc::Descriptor opened{::open(file.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)};
    struct stat facts{};
    if (!opened || ::fstat(opened.get(), &facts) != 0) refuse_unreadable(file.native());
    check_kind_and_mode(file.native(), facts.st_mode);

    WipedText text;
    std::size_t size = 0;
    while (size <= max_key_file_bytes) {
        const ssize_t count = ::read(opened.get(), &text.letters[size], text.letters.size() - size);
        if (count < 0) refuse_unreadable(file.native());
        if (count == 0) return parse_keys({text.letters.data(), size}, file.native());
        size += static_cast<std::size_t>(count);
    }
    throw Error{
        fmt::format(R"({}: too large for a key file, at over {} bytes: name one that "braid keygen" wrote)",
                    file.native(), max_key_file_bytes)};
}

}  // namespace braid::config
