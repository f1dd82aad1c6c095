#include "daemon/runtime/state_directory.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <charconv>
#include <fstream>
#include <tuple>

#include "config/key_file.hpp"
#include "config/save_file.hpp"
#include "daemon/wire/membership.hpp"

namespace braid::runtime {
namespace {

namespace fs = std::filesystem;

constexpr config::SaveOptions private_file{.mode = 0600, .for_folders_owner = true};

[[noreturn]] void refuse_state_dir(const fs::path& path, std::error_code error) {
    throw config::Error{fmt::format(
        "cannot keep a key in state_dir {}: {}: name a directory that this user may write to, and that lasts "
        "over a reboot",
        path.string(), error.message())};
}

/// Including those above it, so that all of them survive a power cut.
std::error_code make_folder(const fs::path& folder) {
    std::error_code error;
    if (fs::is_directory(folder, error) || !folder.has_relative_path()) return {};
    error = make_folder(folder.parent_path());
    if (!error) fs::create_directory(folder, error);
    return error ? error : config::sync_folder(folder.parent_path());
}

Secret read_own_key(const fs::path& file) {
    try {
        return config::read_keys(file).back();
    } catch (const config::Error& error) {
        throw config::Error{fmt::format(
            R"({}; or else remove this daemon's own key, and add the host to its cluster again with "braid join")",
            error.what())};
    }
}

/// None if there is no such file.
std::vector<std::string> read_lines(const fs::path& file) {
    std::ifstream stream(file);
    if (!stream && errno == ENOENT) return {};
    std::vector<std::string> lines;
    for (std::string line; std::getline(stream, line);) lines.push_back(line.substr(0, line.find('\r')));
    if (!stream.eof()) refuse_state_dir(file, {errno, std::generic_category()});
    return lines;
}

membership::Record read_record(const fs::path& folder) {
    membership::Record record{read_own_key(folder / "key")};
    for (const std::string& name : read_lines(folder / "members")) {
        if (wire::is_valid_name(name)) record.members.insert(name);
    }
    for (const std::string& digits : read_lines(folder / "retired")) {
        std::uint32_t id = 0;
        std::from_chars(digits.data(), digits.data() + digits.size(), id, 16);
        // A power cut can come between the list and the key that it goes with.
        if (id != 0 && wire::KeyId{id} != wire::ClusterKey(record.key).id &&
            record.retired.size() < wire::max_retired_keys)
            record.retired.push_back(wire::KeyId{id});
    }
    return record;
}

}  // namespace

StateDirectory::StateDirectory(fs::path path) : path_(std::move(path)) {
    if (path_.empty())
        throw config::Error{"this user has no home to keep a key in: set state_dir, or XDG_STATE_HOME"};
    path_ = fs::absolute(path_);
    std::error_code error;
    if (fs::symlink_status(path_ / "key", error).type() == fs::file_type::not_found) {
        make();
    } else if (error) {
        refuse_state_dir(path_, error);
    }
    at_start_ = read_record(path_);
    key_in_force_ = at_start_.key;
    show_use();
}

void StateDirectory::make() const {
    std::error_code error = make_folder(path_);
    // These belong to a key that has gone.
    if (!error) fs::remove(path_ / "members", error);
    if (!error) fs::remove(path_ / "retired", error);
    if (!error) error = save_key(crypto::random_secret(), /*replace=*/false);
    // Another daemon of this machine was quicker, and we share its key.
    if (error && (error != std::errc::file_exists || !fs::is_directory(path_)))
        refuse_state_dir(path_, error);
}

std::error_code StateDirectory::save_key(const Secret& key, bool replace) const {
    std::string text = config::key_line(key);
    text += fmt::format(" # id {}\n", wire::to_string(wire::ClusterKey(key).id));
    config::SaveOptions options = private_file;
    options.replace = replace;
    const std::error_code error = config::save_file(path_ / "key", text, options);
    wipe(std::as_writable_bytes(std::span(text)));
    return error;
}

/// On a private file, so that no other user can pretend to be a daemon.
void StateDirectory::show_use() {
    config::SaveOptions options = private_file;
    options.replace = false;
    if (!fs::exists(path_ / "lock")) std::ignore = config::save_file(path_ / "lock", "", options);
    lock_.reset(::open((path_ / "lock").c_str(), O_RDONLY | O_NOFOLLOW | O_CLOEXEC));
    struct flock shared{.l_type = F_RDLCK, .l_whence = SEEK_SET};
    ::fcntl(lock_.get(), F_OFD_SETLK, &shared);
}

bool StateDirectory::used_by_another() const {
    struct flock alone{.l_type = F_WRLCK, .l_whence = SEEK_SET};
    return ::fcntl(lock_.get(), F_OFD_GETLK, &alone) == 0 && alone.l_type != F_UNLCK;
}

std::string StateDirectory::save(const membership::Record& record) {
    const bool new_key = record.key != key_in_force_;
    if (new_key && used_by_another()) {
        return fmt::format("another daemon keeps its key in state_dir {} too: give each its own",
                           path_.string());
    }
    std::string names;
    for (const std::string& name : record.members) names += name + '\n';
    std::string ids;
    for (const wire::KeyId id : record.retired) ids += wire::to_string(id) + '\n';

    std::error_code error = make_folder(path_);
    // The key comes last, since it decides. Members that a power cut has dropped are added as they are met.
    if (!error) error = config::save_file(path_ / "members", names, private_file);
    if (!error && (new_key || in_doubt_ || !fs::exists(path_ / "key", error))) {
        if (!error) error = config::save_file(path_ / "retired", ids, private_file);
        if (!error) error = save_key(record.key, /*replace=*/true);
        in_doubt_ = bool{error};
        if (!error) key_in_force_ = record.key;
    }
    return error ? fmt::format("cannot write to state_dir {}: {}", path_.string(), error.message()) : "";
}

}  // namespace braid::runtime
