#pragma once

#include "daemon/clients/node_preference.hpp"
#include "daemon/clients/quotas.hpp"
#include "daemon/transport/stream_end.hpp"
#include "ipc/descriptor.hpp"
#include "ipc/stream_mapping.hpp"

namespace braid::clients {

/// What a stream takes of its user's quotas.
struct StreamCharges {
    /// Throws ipc::Failure.
    StreamCharges(Quotas& quotas, std::uint32_t user, ipc::RingSizes rings);

    Charge stream;
    Charge ring_bytes;
    Charge descriptor;
    Charge mappings;
    Charge memory;  ///< Grows as bytes reach pages of the rings for the first time.
};

/// The daemon's side of a stream's memory and socket. It refers to nothing in the server, so the engine
/// may keep it for as long as it likes.
class SharedStream final : public transport::StreamEnd {
public:
    /// `file` is new, and of the size that `rings` needs. Throws ipc::Failure.
    SharedStream(ipc::Descriptor socket, int file, ipc::RingSizes rings, const NodePreference& nodes,
                 StreamCharges charges);
    ~SharedStream() override;

    [[nodiscard]] int socket() const { return socket_.get(); }
    [[nodiscard]] bool accepted() const;
    void on_released() { released_ = true; }

    [[nodiscard]] transport::StreamMemory memory() override;
    [[nodiscard]] bool take_memory(Bytes bytes) override { return charges_.memory.grow(bytes); }
    void wake_reader() override;
    void wake_writer() override;

private:
    bool wait_is_over(ipc::Cursor& cursor, std::uint64_t stuck_at, std::uint32_t ending_flag) const;

    StreamCharges charges_;
    ipc::Descriptor socket_;
    ipc::StreamMapping mapping_;
    bool released_ = false;
};

}  // namespace braid::clients
