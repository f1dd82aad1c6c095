// Notices are sent once, and may be lost. Whoever needs one to arrive repeats it.
#pragma once

#include "daemon/manager/peers/peer_table.hpp"
#include "daemon/wire/notice.hpp"

namespace braid::engine {

struct Notice {
    std::shared_ptr<Peer> from;
    wire::NoticeType type{};
    std::vector<std::byte> content;
};

/// Each goes by the next of the peer's paths that answer, so one bad path cannot swallow them all.
void send_notice(PeerTable& peers, Peer& peer, wire::NoticeType type, std::span<const std::byte> content);

/// Empty unless it is a peer's, genuine and new.
std::optional<Notice> receive_notice(PeerTable& peers, const wire::Packet& packet);

}  // namespace braid::engine
