// The commands that prepare a host. Failures throw.
#pragma once

#include <string>
#include <vector>

namespace braid::cli {

struct BindSettings {
    std::vector<std::string> nics;
    bool dry_run = false;
    bool force = false;
};

void bind_nics(const BindSettings& settings);
void unbind_nics(const BindSettings& settings);

}  // namespace braid::cli
