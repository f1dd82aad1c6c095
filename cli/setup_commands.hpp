// The commands that prepare a host. Failures throw.
#pragma once

#include <string>
#include <vector>

namespace braid::cli {

struct DoctorSettings {
    std::string config_file;
    bool json = false;
};

struct InitSettings {
    std::vector<std::string> nics;
    std::string output;  ///< "-" for standard output.
    std::string key_file;
    bool force = false;
};

struct BindSettings {
    std::vector<std::string> nics;
    bool dry_run = false;
    bool force = false;
};

void run_doctor(const DoctorSettings& settings);
void run_init(const InitSettings& settings);
void run_keygen(const std::string& file);
void bind_nics(const BindSettings& settings);
void unbind_nics(const BindSettings& settings);

}  // namespace braid::cli
