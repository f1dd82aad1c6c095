// The commands that are one request to the control service. Failures throw.
#pragma once

#include <filesystem>
#include <string>

namespace braid::cli {

/// The same folder that libbraid uses.
std::filesystem::path run_dir();

void show_status(bool json);
void set_port_drained(const std::string& device, bool drained);

}  // namespace braid::cli
