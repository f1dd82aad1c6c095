#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace braid::cp {

struct Target {
    std::vector<std::string> hosts;  ///< As the remote shell takes them, each once.
    std::string folder;

    /// Reads HOST[,HOST...]:DIR. Throws std::invalid_argument.
    static Target parse(std::string_view text);
};

}  // namespace braid::cp
