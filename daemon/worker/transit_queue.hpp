#pragma once

#include <cstring>
#include <memory>

#include "daemon/streams/short_lock.hpp"
#include "daemon/wire/relay_header.hpp"

namespace braid::engine {

/// Packets that this host relays, on their way from the lanes that received them to the one that sends them.
/// That one takes all that waits at once, in exchange for an empty buffer.
class TransitQueue {
public:
    struct Packet {
        wire::RelayHeader header;
        LinkNumber link{};
        std::span<const std::byte> bytes;  ///< Without that header.
    };

    class Buffer {
    public:
        /// As a switch's port has. Senders keep far less there, unless the port is stuck.
        static constexpr std::size_t capacity = mebibyte;

        [[nodiscard]] std::size_t packets() const { return packets_; }

        bool push(const Packet& packet) {
            const std::size_t size = sizeof packet + packet.bytes.size();
            if (written_ + size > capacity) return false;
            // NOLINTNEXTLINE(*-avoid-c-arrays)
            if (!bytes_) bytes_ = std::make_unique_for_overwrite<std::byte[]>(capacity);
            std::byte* const copy = &bytes_[written_ + sizeof packet];
            const Packet kept{packet.header, packet.link, {copy, packet.bytes.size()}};
            std::memcpy(&bytes_[written_], &kept, sizeof kept);
            std::memcpy(copy, packet.bytes.data(), packet.bytes.size());
            written_ += size;
            ++packets_;
            return true;
        }

        /// Its bytes last until the next push().
        Packet pop() {
            Packet packet;
            std::memcpy(static_cast<void*>(&packet), &bytes_[read_], sizeof packet);
            read_ += sizeof packet + packet.bytes.size();
            if (--packets_ == 0) read_ = written_ = 0;
            return packet;
        }

    private:
        // NOLINTNEXTLINE(*-avoid-c-arrays): a vector would touch every page.
        std::unique_ptr<std::byte[]> bytes_;
        std::size_t written_ = 0;
        std::size_t read_ = 0;
        std::size_t packets_ = 0;
    };

    /// From any lane. Returns how many did not fit, and are lost.
    std::size_t push(std::span<const Packet> packets) {
        const std::lock_guard guard(lock_);
        std::size_t lost = 0;
        for (const Packet& packet : packets) lost += waiting_.push(packet) ? 0 : 1;
        any_ = true;
        return lost;
    }

    [[nodiscard]] bool any() const { return any_; }

    void take(Buffer& empty) {
        const std::lock_guard guard(lock_);
        std::swap(waiting_, empty);
        any_ = false;
    }

private:
    ShortLock lock_;
    Buffer waiting_;
    std::atomic<bool> any_ = false;  ///< Sequentially consistent, as WorkerPool asks of all mail.
};

}  // namespace braid::engine
