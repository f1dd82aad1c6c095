#pragma once

#include "daemon/wire/relay_header.hpp"
#include "daemon/wire/replay_window.hpp"

namespace braid::engine {

/// A direct path as one hop of relayed ones: it signs and checks the relay headers that cross it.
class Hop {
public:
    /// The first signs, and any verifies. Numbers go on, so no nonce comes twice even if a key comes back.
    void set_keys(std::span<const wire::TrafficKeys> keys, LanePair lanes) {
        keys_.assign(keys.begin(), keys.end());
        lanes_ = lanes;
        ciphers_.clear();
    }

    void write(wire::RelayHeader& header, std::span<std::byte> datagram) {
        if (keys_.empty() || header.arrived()) return wire::write_relay_header(header, datagram);
        header.number = static_cast<std::uint32_t>(++newest_sent_);
        ciphers().front().write(header, newest_sent_, datagram);
    }

    enum class Verdict : std::uint8_t { genuine, corrupt, replayed };

    Verdict check(const wire::RelayHeader& header, std::span<const std::byte> datagram) {
        if (keys_.empty() || header.arrived())
            return wire::has_good_relay_checksum(datagram) ? Verdict::genuine : Verdict::corrupt;
        const std::uint64_t number = received_.complete(header.number);
        const auto verifies = [&](wire::HopCipher& cipher) { return cipher.verify(number, datagram); };
        if (std::ranges::none_of(ciphers(), verifies)) return Verdict::corrupt;
        return received_.take(number) ? Verdict::genuine : Verdict::replayed;
    }

private:
    /// Made at first use, since most paths never relay.
    std::vector<wire::HopCipher>& ciphers() {
        while (ciphers_.size() < keys_.size()) ciphers_.emplace_back(keys_[ciphers_.size()].keys, lanes_);
        return ciphers_;
    }

    std::vector<wire::TrafficKeys> keys_;
    LanePair lanes_;
    std::vector<wire::HopCipher> ciphers_;
    std::uint64_t newest_sent_ = 0;
    wire::ReplayWindow received_;
};

}  // namespace braid::engine
