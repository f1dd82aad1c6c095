#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "daemon/engine/services.hpp"

namespace braid::engine {

/// What was decided under the engine's lock but may make a system call, and so happens after it.
struct Effects {
    struct Doorbell {
        std::shared_ptr<transport::StreamEnd> end;
        bool reader = false;  ///< With neither, this only keeps the end from being destroyed under the lock.
        bool writer = false;
    };

    struct Freeing {
        std::shared_ptr<transport::StreamEnd> end;
        transport::UnusedPages pages;
    };

    struct LogLine {
        Severity severity = Severity::info;
        std::string text;
    };

    [[nodiscard]] bool empty() const {
        return doorbells.empty() && freeings.empty() && workers_to_wake.empty() && incoming.empty() &&
               log.empty() && !unsaved_membership;
    }

    void carry_out(Surroundings& surroundings) {
        for (const std::size_t worker : workers_to_wake) surroundings.wake_worker(worker);
        for (const Doorbell& doorbell : doorbells) {
            if (doorbell.reader) doorbell.end->wake_reader();
            if (doorbell.writer) doorbell.end->wake_writer();
        }
        for (const Freeing& freeing : freeings) freeing.end->free_pages(freeing.pages);
        for (IncomingStream& stream : incoming) surroundings.on_incoming(std::move(stream));
        for (const LogLine& line : log) surroundings.log(line.severity, line.text);
        if (std::exchange(unsaved_membership, false)) surroundings.on_unsaved_membership();
        workers_to_wake.clear();
        doorbells.clear();
        freeings.clear();
        incoming.clear();
        log.clear();
    }

    std::vector<Doorbell> doorbells;
    std::vector<Freeing> freeings;
    std::vector<std::size_t> workers_to_wake;
    std::vector<IncomingStream> incoming;
    std::vector<LogLine> log;
    bool unsaved_membership = false;
};

}  // namespace braid::engine
