#pragma once

#include "daemon/clients/node_preference.hpp"
#include "daemon/clients/quotas.hpp"
#include "daemon/transport/stream_end.hpp"
#include "ipc/descriptor.hpp"
#include "ipc/stream_mapping.hpp"

namespace braid::clients {

/// The daemon's side of a stream's memory and socket. It refers to nothing in the server, so the engine
/// may keep it for as long as it likes.
class SharedStream final : public transport::StreamEnd {
public:
    /// `file` is new, and of the size that `rings` needs. Throws ipc::Failure.
    SharedStream(ipc::Descriptor socket, int file, ipc::RingSizes rings, const NodePreference& nodes,
                 Charge stream, Charge ring_bytes);

    [[nodiscard]] int socket() const { return socket_.get(); }
    [[nodiscard]] bool accepted() const;

    [[nodiscard]] transport::StreamMemory memory() override;
    void wake_reader() override;
    void wake_writer() override;

private:
    bool wait_is_over(ipc::Cursor& cursor, std::uint64_t stuck_at, std::uint32_t ending_flag) const;

    Charge stream_charge_;
    Charge ring_charge_;
    ipc::Descriptor socket_;
    ipc::StreamMapping mapping_;
};

}  // namespace braid::clients
