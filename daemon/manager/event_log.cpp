#include "daemon/manager/event_log.hpp"

#include <fmt/format.h>

namespace braid::engine {

void EventLog::add(Topic topic, Severity severity, std::string text, Instant now) {
    LogBudget& budget = budget_of(topic);
    if (!budget.take(now)) return;
    if (const std::uint64_t left_out = budget.take_left_out()) {
        text += topic == Topic::refusal || topic == Topic::loss
                    ? fmt::format(" (after {} such lines that were left out)", left_out)
                    : fmt::format(" (after {} lines that were left out, as they came too fast)", left_out);
    }
    lines_.push_back({severity, std::move(text)});
}

void EventLog::add_new_warnings(std::vector<std::string> warnings, Instant now) {
    std::set<std::string> present;
    for (std::string& warning : warnings) {
        if (!warnings_.contains(warning)) add(Topic::warning, Severity::warning, warning, now);
        present.insert(std::move(warning));
    }
    warnings_ = std::move(present);
}

}  // namespace braid::engine
