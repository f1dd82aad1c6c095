#include "cli/cp/target.hpp"

#include <algorithm>
#include <climits>
#include <stdexcept>

namespace braid::cp {
namespace {

/// Each takes a process and three pipes, and the chain is planned over every pair.
constexpr std::size_t max_hosts = 1024;

/// A remote shell would take "-o..." for an option, and may put the name on a command line.
bool is_host(std::string_view text) {
    const auto is_allowed = [](char letter) {
        return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
               (letter >= '0' && letter <= '9') ||
               std::string_view("-._@+%").find(letter) != std::string::npos;
    };
    return !text.empty() && text.front() != '-' && std::ranges::all_of(text, is_allowed);
}

}  // namespace

Target Target::parse(std::string_view text) {
    const std::size_t colon = text.find(':');
    if (colon == std::string_view::npos) {
        throw std::invalid_argument('"' + std::string(text) + "\" is not of the form HOST[,HOST...]:DIR");
    }
    Target target{.folder = std::string(text.substr(colon + 1))};
    if (target.folder.size() >= PATH_MAX) throw std::invalid_argument("DIR is too long for a path");
    for (std::size_t start = 0; start <= colon;) {
        const std::size_t end = std::min(text.find(',', start), colon);
        const std::string host(text.substr(start, end - start));
        if (!is_host(host)) throw std::invalid_argument('"' + host + "\" is not a host's name");
        if (std::ranges::count(target.hosts, host) == 0) target.hosts.push_back(host);
        if (target.hosts.size() > max_hosts) {
            throw std::invalid_argument("one copy takes at most " + std::to_string(max_hosts) + " hosts");
        }
        start = end + 1;
    }
    return target;
}

}  // namespace braid::cp
