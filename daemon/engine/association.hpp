#pragma once

#include <unordered_map>

#include "base/queue.hpp"
#include "daemon/engine/services.hpp"
#include "daemon/transport/peer.hpp"
#include "daemon/transport/stream.hpp"

namespace braid::engine {

struct Association;

struct Application {
    ApplicationId id;
    std::size_t streams = 0;
    Bytes tx_bytes = 0;
    Bytes rx_bytes = 0;
};

/// A stream with its place in the engine's tables. It stays at one address until it has finished.
struct StreamEntry {
    StreamEntry(StreamHandle own_handle, transport::Stream::Role role, Service service)
        : handle(own_handle), stream(role, service) {}

    StreamHandle handle;
    transport::Stream stream;
    std::shared_ptr<Association> association;  ///< Empty until its host has been found.
    StreamId id{};
    Application* application = nullptr;  ///< Empty until a client has it.

    bool unsettled = false;
    bool watched = false;
    Instant changed_at{};
    Bytes counted_fresh_bytes = 0;
    bool queued_news = false;
    bool queued_lost = false;
    bool queued_fresh = false;
};

/// Streams that take turns. A stream is in it at most once, and may have lost its reason to be.
template <bool StreamEntry::* queued, auto has_reason>
class StreamQueue {
public:
    /// True if the stream has just joined.
    bool offer(StreamEntry& entry) {
        if (entry.*queued || !(entry.stream.*has_reason)()) return false;
        entry.*queued = true;
        entries_.push(&entry);
        return true;
    }

    [[nodiscard]] bool any() {
        while (!entries_.empty() && !(entries_[0]->stream.*has_reason)()) take();
        return !entries_.empty();
    }

    StreamEntry& take() {
        StreamEntry& entry = *entries_.pop();
        entry.*queued = false;
        return entry;
    }

    void remove(StreamEntry& entry) {
        if (std::exchange(entry.*queued, false)) entries_.erase(&entry);
    }

private:
    Queue<StreamEntry*> entries_;
};

/// The streams to one peer, and what they have waiting for a path. Shared, under the engine's lock.
struct Association {
    explicit Association(std::shared_ptr<transport::Peer> own_peer) : peer(std::move(own_peer)) {}

    [[nodiscard]] bool ended() const { return peer->phase == transport::Peer::Phase::ended; }
    [[nodiscard]] bool has_data() { return fresh_bytes > 0 || lost.any(); }

    [[nodiscard]] StreamEntry* find(StreamId id) const {
        const auto found = streams.find(id);
        return found == streams.end() ? nullptr : found->second;
    }

    std::shared_ptr<transport::Peer> peer;
    std::unordered_map<StreamId, StreamEntry*> streams;
    std::uint64_t streams_opened = 0;
    RangeSet opened_by_peer;  ///< By number, so that a late frame cannot open a stream again.

    StreamQueue<&StreamEntry::queued_news, &transport::Stream::has_news> news;
    StreamQueue<&StreamEntry::queued_lost, &transport::Stream::has_lost> lost;
    StreamQueue<&StreamEntry::queued_fresh, &transport::Stream::fresh_bytes> fresh;
    Bytes fresh_bytes = 0;
    Bytes resent_bytes = 0;
};

}  // namespace braid::engine
