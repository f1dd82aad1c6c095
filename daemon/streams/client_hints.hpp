#pragma once

#include <array>
#include <utility>

#include "daemon/wire/packet.hpp"
#include "ipc/stream_layout.hpp"

namespace braid::engine {

/// Our copy of what a client says in a stream's header beside its positions. A lie harms only its own order
/// of service and its own figures.
class ClientHints {
public:
    struct Tag {
        std::uint64_t id = 0;  ///< Zero: none.
        std::uint64_t begin = 0;
        std::uint64_t end = 0;
    };

    struct Compression {
        std::uint64_t body_bytes = 0;
        std::uint64_t sent_bytes = 0;
    };

    /// True if they may have changed.
    bool read_tags(const ipc::CoflowTags& shared) {
        const std::uint64_t revision = shared.revision.load();
        if (std::exchange(revision_, revision) == revision) return false;
        for (std::size_t index = 0; index < tags_.size(); ++index) {
            const ipc::CoflowTags::Tag& tag = shared.tags[index];
            tags_[index] = {tag.id.load(), tag.begin.load(), tag.end.load() % wire::max_ordinal};
        }
        return true;
    }

    [[nodiscard]] Tag tag_at(std::uint64_t position) const {
        Tag found;
        if (revision_ == 0) return found;
        for (const Tag& tag : tags_) {
            const bool later = std::pair(tag.begin, tag.end) > std::pair(found.begin, found.end);
            if (tag.id != 0 && tag.begin <= position && later) found = tag;
        }
        return position < found.end ? found : Tag{};
    }

    /// What has been added since the last call.
    Compression take_compression(const ipc::CompressionCounts& shared) {
        const Compression before =
            std::exchange(compression_, {shared.body_bytes.load(), shared.sent_bytes.load()});
        return {compression_.body_bytes - before.body_bytes, compression_.sent_bytes - before.sent_bytes};
    }

private:
    std::uint64_t revision_ = 0;
    std::array<Tag, ipc::CoflowTags::capacity> tags_{};
    Compression compression_;
};

}  // namespace braid::engine
