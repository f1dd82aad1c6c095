#pragma once

#include <atomic>
#include <braid/braid.hpp>
#include <thread>

#include "cli/cp/buffer_queue.hpp"
#include "cli/cp/packer.hpp"
#include "cli/cp/progress.hpp"

namespace braid::collectives {
class HandoutSender;
}

namespace braid::cp {

/// One hand-out of the files that its receivers need. One thread reads them and another sends, so the main
/// thread, which alone calls these methods, is free to hear the remote shells.
class Transfer {
public:
    /// `receivers` are in the order of the chain. `tickets` are theirs, joined.
    Transfer(const Source& source, std::vector<Need> needs, std::vector<Receiver> receivers,
             std::string tickets);
    Transfer(const Transfer&) = delete;
    Transfer& operator=(const Transfer&) = delete;
    ~Transfer();

    struct Report {
        Progress progress;
        std::vector<std::string> dropped;   ///< Why, for each receiver; empty while it takes part.
        std::vector<std::string> problems;  ///< With the source, since the last report.
        bool chained = false;
        bool ended = false;
        bool cancelled = false;
    };
    Report take_report();
    /// Readable once it has ended.
    [[nodiscard]] int fd() const { return ended_event_.get(); }

    /// Has the report's `dropped` brought up to date, even if the hand-out is stuck within a buffer.
    void poke();
    /// Ends it early, and the receivers keep what they have. Repeat it until the report says that it has
    /// ended.
    void cancel();

private:
    void read_files(const std::stop_token& stop);
    void hand_out();
    void send_buffers(collectives::HandoutSender& sender);
    void send(collectives::HandoutSender& sender, std::span<const std::byte> bytes);
    void drop_the_rest(const std::string& reason);

    std::vector<Receiver> receivers_;
    std::string tickets_;
    Packer packer_;  ///< The reading thread's.
    BufferQueue<Packer::Packed> buffers_;
    std::atomic<std::size_t> buffer_bytes_;
    std::atomic<bool> opened_ = false;
    std::atomic<bool> cancelling_ = false;
    ipc::Descriptor ended_event_;

    std::mutex mutex_;
    Report report_;

    std::jthread reading_;
    std::jthread sending_;
};

}  // namespace braid::cp
