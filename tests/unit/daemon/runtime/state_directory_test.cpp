#include "daemon/runtime/state_directory.hpp"

#include <fstream>

#include "config/config.hpp"
#include "config/key_file.hpp"
#include "tests/catch.hpp"
#include "tests/unit/libclient/fixtures.hpp"

namespace braid::runtime {

namespace fs = std::filesystem;

TEST_CASE("a state directory is made with a private key, and gives back what was saved") {
    const client_test::RunDirectory scratch;
    const fs::path path = scratch.path() / "state" / "braid";
    StateDirectory first(path);
    CHECK(fs::status(path / "key").permissions() == (fs::perms::owner_read | fs::perms::owner_write));
    CHECK(config::read_keys(path / "key") == std::vector{first.at_start().key});
    CHECK(StateDirectory(path).at_start() == first.at_start());
    CHECK(StateDirectory(scratch.path() / "other").at_start().key != first.at_start().key);

    membership::Record record{.members = {"node-b", "node c"}, .retired = {wire::KeyId{0xab}}};
    record.key.bytes.fill(std::byte{7});
    {
        const StateDirectory sharing(path);
        CHECK(first.save(record).starts_with("another daemon keeps its key"));
        CHECK(first.save(first.at_start()).empty());
    }
    CHECK(first.save(record).empty());
    CHECK(StateDirectory(path).at_start() == record);
    CHECK(std::distance(fs::directory_iterator(path), {}) == 4);

    fs::remove_all(path);
    CHECK(first.save(record).empty());
    CHECK(StateDirectory(path).at_start() == record);

    fs::remove(path / "key");
    CHECK(StateDirectory(path).at_start().members.empty());
}

TEST_CASE("a stored key that cannot be read is never replaced") {
    const client_test::RunDirectory scratch;
    REQUIRE_NOTHROW(StateDirectory{scratch.path()});
    std::ofstream{scratch.path() / "key"} << "braid-key-1:12";
    CHECK_THROWS_AS(StateDirectory{scratch.path()}, config::Error);
    CHECK(fs::file_size(scratch.path() / "key") == 14);
    CHECK_THROWS_AS(StateDirectory{scratch.path() / "key" / "below"}, config::Error);
    CHECK_THROWS_AS(StateDirectory{""}, config::Error);
}

TEST_CASE("key_file says whether the key is the daemon's own, a file's, or none") {
    const config::Machine machine{.host_name = "here", .allowed_cpus = {0}, .state_dir = "/var/lib/braid"};
    const auto read = [&](const std::string& line) {
        return config::parse("ports: [a]\n" + line, "/etc/braid/braid.yaml", machine);
    };
    CHECK((read("").key_source == config::KeySource::own && read("").state_dir == "/var/lib/braid"));
    CHECK(read("state_dir: state").state_dir == "/etc/braid/state");
    CHECK((read("key_file: none").key_source == config::KeySource::none && !read("key_file: none").key_file));
    for (const std::string name : {"./none", "None", "off", "false"})
        CHECK(read("key_file: " + name).key_source == config::KeySource::file);
    for (const std::string nothing : {"", "~", "null", "\"\""})
        CHECK_THROWS_AS(read("key_file: " + nothing), config::Error);

    // In the first release, this named a file.
    const client_test::RunDirectory scratch;
    std::ofstream{scratch.path() / "braid.yaml"} << "ports: [a]\nkey_file: none\n";
    CHECK(config::load_with_keys(scratch.path() / "braid.yaml", machine).keys.empty());
    std::ofstream{scratch.path() / "none"} << "a key";
    CHECK_THROWS_AS(config::load_with_keys(scratch.path() / "braid.yaml", machine), config::Error);
}

}  // namespace braid::runtime
