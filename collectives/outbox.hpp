#pragma once

#include <deque>
#include <vector>

#include "collectives/link.hpp"

namespace braid::collectives {

/// Messages that wait for room on a link.
class Outbox {
public:
    /// `head` is copied. `rest` must stay as it is until the message has left.
    void post(Topic topic, std::span<const std::byte> head = {}, std::span<const std::byte> rest = {}) {
        letters_.push_back({topic, {head.begin(), head.end()}, rest});
    }

    /// Likewise, `failure` must stay.
    void post(const ipc::Failure& failure) {
        constexpr std::size_t most_bytes = 4096;
        const std::int32_t code = failure.code();
        const std::string_view text = std::string_view(failure.what()).substr(0, most_bytes);
        post(Topic::failure, bytes_of(code), std::as_bytes(std::span(text)));
    }

    /// True if nothing is left.
    bool flush(Link& link) {
        while (!letters_.empty() &&
               link.try_send(letters_.front().topic, letters_.front().head, letters_.front().rest)) {
            letters_.pop_front();
        }
        return letters_.empty();
    }

private:
    struct Letter {
        Topic topic;
        std::vector<std::byte> head;
        std::span<const std::byte> rest;
    };

    std::deque<Letter> letters_;
};

}  // namespace braid::collectives
