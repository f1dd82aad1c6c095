#include "config/key_file.hpp"

#include <sys/stat.h>

#include <fstream>
#include <sstream>

#include "config/config.hpp"
#include "tests/catch.hpp"
#include "tests/check_has.hpp"
#include "tests/unit/config/error_of.hpp"
#include "tests/unit/libclient/fixtures.hpp"

namespace braid::config {
namespace {

namespace fs = std::filesystem;

Secret counting(int from, int step) {
    Secret key;
    for (std::byte& byte : key.bytes) byte = static_cast<std::byte>(std::exchange(from, from + step));
    return key;
}

const std::string first = key_line(counting(0, 1));
const std::string second = key_line(counting(255, -1));
const std::vector<Secret> both{counting(0, 1), counting(255, -1)};

struct KeyFolder {
    fs::path write(const std::string& text, mode_t mode = 0600) const {
        fs::remove(file);
        std::ofstream{file} << text;
        REQUIRE(::chmod(file.c_str(), mode) == 0);
        return file;
    }

    [[nodiscard]] std::string error() const {
        return error_of([&] { read_keys(file); });
    }

    client_test::RunDirectory directory;
    fs::path file = directory.path() / "key";
};

TEST_CASE("the golden key file is read, and its keys are written as it has them") {
    std::ostringstream text;
    text << std::ifstream{BRAID_GOLDEN_KEYS}.rdbuf();
    CHECK(parse_keys(text.str(), "key") == both);
    CHECK_HAS(text.str(), first);
    CHECK_HAS(text.str(), second);
}

TEST_CASE("a key file may be saved as editors and other systems save it") {
    const std::string mark = "\xef\xbb\xbf";
    const std::string capitals =
        "braid-key-1:FFFEFDFCFBFAF9F8F7F6F5F4F3F2F1F0EFEEEDECEBEAE9E8E7E6E5E4E3E2E1E0";
    const std::vector<std::string> texts{
        first + '\n' + second,
        first + "\r\n\r\n" + second + "\r\n",
        first + '\r' + second + '\r',
        mark + first + '\n' + mark + second + '\n',
        " \t" + first + " \t\n" + capitals + "#new\n",
        "# " + key_line(counting(7, 1)) + '\n' + first + '\n' + second,
    };
    for (const std::string& text : texts) {
        INFO(text);
        CHECK(parse_keys(text, "key") == both);
    }
}

TEST_CASE("a mistake in a key file is named with its line, and no key is quoted") {
    const std::string digits = first.substr(first.find(':') + 1);
    const std::vector<std::pair<std::string, std::string>> refusals{
        {"", "key: holds no key"},
        {"# " + first, "key: holds no key"},
        {digits, "key:1: not a key"},
        {"braid-key-" + digits, "key:1: not a key"},
        {"braid-key-2:" + digits, "key:1: this version of Braid does not know"},
        {"\r\n" + first.substr(0, 70), "key:2: the key is too short, with 58 digits of 64"},
        {first + "00", "key:1: the key is too long"},
        {first.substr(0, 75) + 'O', "key:1: the key has a character that is no hexadecimal digit"},
        {key_line({}), "key:1: the key is all zeros"},
        {first + '\n' + first, "key:2: the key is repeated"},
        {first + '\n' + second + '\n' + key_line(counting(7, 1)), "key:3: more than 2 keys"},
        {first + second, "key:1: a key follows other text"},
        {first + " # old" + second, "key:1: a key follows other text"},
        {first + "\n# old" + second, "key:2: a key follows other text"},
        {first + '\0', "key:1: the key has a character that is no hexadecimal digit"},
        {std::string{"\xff\xfe"} + 'b' + '\0' + 'r' + '\0', "key:1: not a key, which is ASCII text"},
    };
    for (const auto& refusal : refusals) {
        const std::string message = error_of([&] { parse_keys(refusal.first, "key"); });
        CHECK(message.substr(0, refusal.second.size()) == refusal.second);
        CHECK(message.find("0102") == std::string::npos);
    }
}

TEST_CASE_METHOD(KeyFolder, "a key file must be closed to all but its owner") {
    for (const mode_t mode : {0600U, 0400U}) CHECK(read_keys(write(first, mode)).size() == 1);
    for (const mode_t mode : {0640U, 0604U, 0620U, 0602U}) {
        write(first, mode);
        CHECK_HAS(error(), (mode & 0044) != 0 ? "others can read" : "others can write");
        CHECK_HAS(error(), "chmod 600 " + file.string());
    }
}

TEST_CASE_METHOD(KeyFolder, "a key file must be a small regular file") {
    CHECK_HAS(error(), "No such file or directory: copy the cluster's key there");
    fs::create_directory(file);
    CHECK_HAS(error(), "is a directory");
    fs::remove(file);
    REQUIRE(::mkfifo(file.c_str(), 0600) == 0);
    CHECK_HAS(error(), "is not a regular file");
    write(first + std::string(16384 - first.size(), '\n'));
    CHECK(error() == "accepted");
    write(first + std::string(16385 - first.size(), '\n'));
    CHECK_HAS(error(), "too large");
}

TEST_CASE_METHOD(KeyFolder, "a relative key file is beside the configuration") {
    write(first + '\n' + second);
    const fs::path config = directory.path() / "braid.yaml";
    std::ofstream{config} << "ports: [a]\nkey_file: key\n";
    CHECK(load_with_keys(config, {.host_name = "a", .allowed_cpus = {0}}).keys == both);
}

}  // namespace
}  // namespace braid::config
