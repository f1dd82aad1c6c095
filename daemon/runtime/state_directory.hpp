// The files of a daemon that keeps its own key. Every later version must read what this one writes:
//
//     key       a key file (config/key_file.hpp) with one key
//     members   the names of the cluster's other hosts, one on each line
//     retired   the ids of the cluster's earlier keys, one on each line
//     lock      empty; each daemon that uses the directory holds a shared lock on it
#pragma once

#include <filesystem>

#include "daemon/manager/membership/record.hpp"
#include "ipc/descriptor.hpp"

namespace braid::runtime {

/// One thread at a time.
class StateDirectory {
public:
    /// Makes the directory and a new key where there is none, but never replaces a key that it cannot read.
    /// Throws config::Error.
    explicit StateDirectory(std::filesystem::path path);

    [[nodiscard]] const membership::Record& at_start() const { return at_start_; }

    /// Empty, or the cause of the failure. A power cut leaves the old key or the new.
    /// Daemons may share the directory, and with it their key, but then none can change that.
    [[nodiscard]] std::string save(const membership::Record& record);

private:
    void make() const;
    void show_use();
    [[nodiscard]] bool used_by_another() const;
    [[nodiscard]] std::error_code save_key(const Secret& key, bool replace) const;

    std::filesystem::path path_;
    membership::Record at_start_;
    Secret key_in_force_;
    bool in_doubt_ = false;  ///< A failure may have left another key on the disk.
    ipc::Descriptor lock_;
};

}  // namespace braid::runtime
