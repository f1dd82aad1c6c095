// What a client and the daemon share for one stream. Part of the client ABI: add, never move.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>

namespace braid::ipc {

inline constexpr std::size_t cache_line_bytes = 64;

/// A count of bytes that one side advances and the other may sleep on.
///
/// Both sides store and then load with sequential consistency, so either the waiter sees the new
/// position or the owner sees the waiter.
class Cursor {
public:
    [[nodiscard]] std::uint64_t position() const { return position_.load(); }

    /// Owner. True if the waiter's doorbell must now be rung.
    [[nodiscard]] bool advance_to(std::uint64_t position) {
        position_.store(position);
        return position > wake_beyond_.load() && take_waiter();
    }

    /// Owner, after storing a flag that ends every wait. True if the doorbell must now be rung.
    [[nodiscard]] bool take_waiter() { return wake_beyond_.exchange(nobody) != nobody; }

    /// Waiter. Asks for one ring when the position exceeds `position`. Check again before blocking.
    void wake_beyond(std::uint64_t position) { wake_beyond_.store(position); }
    void cancel_wake() { wake_beyond_.store(nobody); }
    [[nodiscard]] bool has_waiter() const { return wake_beyond_.load() != nobody; }

private:
    static constexpr std::uint64_t nobody = std::numeric_limits<std::uint64_t>::max();

    alignas(cache_line_bytes) std::atomic<std::uint64_t> position_{0};
    alignas(cache_line_bytes) std::atomic<std::uint64_t> wake_beyond_{nobody};
};

/// One direction. Window::shift says where its bytes lie.
struct RingCursors {
    Cursor written;
    Cursor consumed;
};

/// How much of a ring may be in use. Only that part has pages, and counts towards its user's share of memory.
///
/// Before it lowers `limit`, the daemon stores it and then loads the client's words. The client stores its
/// word and then loads `limit`. So either the daemon honours the word or the client sees the lower limit.
struct Window {
    static constexpr std::uint64_t whole_ring = std::numeric_limits<std::uint64_t>::max();
    /// Every ring comes to hold this many bytes at once without `needed`, however short memory is.
    static constexpr std::size_t assured_bytes = 64 * 1024;
    /// The bit of `hold` that forbids freeing pages. The other bits count the requests.
    static constexpr std::uint32_t pinned = 1;

    /// Daemon. Bytes may lie below this position. A rise of the send ring's ends a wait on `send.consumed`.
    alignas(cache_line_bytes) std::atomic<std::uint64_t> limit{whole_ring};
    /// Daemon. The latest `hold` that the user's share had no room for.
    std::atomic<std::uint32_t> refused_hold{0};
    /// Daemon. Byte n of the stream lies at n + `shift`, modulo the ring's size. It changes only while the
    /// ring is empty and unclaimed, so read it after the position or the limit that says otherwise.
    std::atomic<std::uint32_t> shift{0};

    /// Client. It cannot go on until the ring reaches this position. It rings if that is beyond `limit`.
    alignas(cache_line_bytes) std::atomic<std::uint64_t> needed{0};
    /// Client. A new value asks for the whole ring, for good. It has it once `limit` is `whole_ring`.
    std::atomic<std::uint32_t> hold{0};

    /// Client, of the send ring. Raised before it writes below this position, so those pages are not freed.
    alignas(cache_line_bytes) std::atomic<std::uint64_t> claimed{0};
};

/// Why a stream failed. The values are part of the ABI.
enum class StreamError : std::uint32_t {  // NOLINT(performance-enum-size): the width is ABI
    none = 0,
    unknown_host = 1,
    host_unreachable = 2,  ///< Known, but no path to it works.
    ambiguous_host = 3,    ///< Several live daemons answer to the name.
    no_listener = 4,
    backlog_full = 5,
    peer_out_of_resources = 6,  ///< The other daemon could not allocate.
    reset = 7,                  ///< The other client went away without shutdown or close.
    peer_stopped = 8,           ///< The other daemon stopped or restarted.
    timed_out = 9,              ///< No path for the configured time.
    daemon_stopped = 10,
    bad_position = 11,  ///< The client stored an impossible position.
    peer_misbehaved = 12,
    key_mismatch = 13,        ///< The two daemons share no cluster key.
    version_mismatch = 14,    ///< Or no version of the wire format.
    peer_out_of_memory = 15,  ///< The listener's user has its whole share of memory.
    no_receiver_left = 16,    ///< Every branch of a fan has gone.

    // The listener's user, or its daemon, is at that limit.
    peer_out_of_streams = 17,
    peer_out_of_rings = 18,
    peer_out_of_descriptors = 19,
    peer_out_of_mappings = 20,
    peer_out_of_address_space = 21,
};

/// What another daemon may give as its reason not to accept a stream.
constexpr bool is_refusal(StreamError error) {
    using enum StreamError;
    return error == no_listener || error == backlog_full || error == peer_out_of_resources ||
           error == peer_out_of_memory ||
           (error >= peer_out_of_streams && error <= peer_out_of_address_space);
}

/// Bits of StreamHeader::client_flags. Never cleared.
namespace client_flag {
inline constexpr std::uint32_t send_ended = 1;  ///< `send.written` is final.
inline constexpr std::uint32_t accepted = 2;    ///< It has left its listener's backlog.
}  // namespace client_flag

/// Bits of StreamHeader::daemon_flags. Never cleared.
namespace daemon_flag {
inline constexpr std::uint32_t open = 1;
inline constexpr std::uint32_t receive_ended = 2;  ///< `receive.written` is final, and the end is clean.
inline constexpr std::uint32_t send_refused = 4;   ///< The other client closed, and reads no more.
inline constexpr std::uint32_t peer_died = 8;      ///< With that: it died, and a reset follows its last byte.
}  // namespace daemon_flag

/// Which of the bytes sent belong to which coflow. A byte belongs to the tag with the highest `begin` at or
/// below it, if it is below that tag's `end`. These are hints, so a torn or an overwritten one does no harm.
struct CoflowTags {
    struct Tag {
        std::atomic<std::uint64_t> id{0};  ///< Zero: unused.
        std::atomic<std::uint64_t> begin{0};
        std::atomic<std::uint64_t> end{0};
    };
    static constexpr std::size_t capacity = 8;

    std::atomic<std::uint64_t> revision{0};  ///< Raised after each change. The client need not ring for it.
    std::array<Tag, capacity> tags;
};

/// The client's running totals, for status, over the messages that it sent with compression on or auto.
struct CompressionCounts {
    std::atomic<std::uint64_t> body_bytes{0};
    std::atomic<std::uint64_t> sent_bytes{0};  ///< What they took in the ring.
};

struct StreamHeader {
    RingCursors send;     ///< The client writes; the daemon consumes what the peer has acknowledged.
    RingCursors receive;  ///< The daemon writes; the client consumes.

    alignas(cache_line_bytes) std::atomic<std::uint32_t> client_flags{0};

    alignas(cache_line_bytes) std::atomic<std::uint32_t> daemon_flags{0};
    /// Stored once, after the last advance of `receive.written`. What was received stays readable.
    std::atomic<StreamError> error{StreamError::none};
    /// Of a fan: how many times each byte leaves the host. Stored before the flag `open`, and kept current.
    std::atomic<std::uint32_t> fan_copies{0};
    /// The other end's Request::protocol. Stored before the flag `open`.
    std::atomic<std::uint64_t> peer_protocol{0};
    /// A hint that the last bytes to arrive were no small message, so the reader need not stay awake.
    std::atomic<std::uint32_t> receiving_bulk{0};

    alignas(cache_line_bytes) CoflowTags coflows;
    CompressionCounts compression;

    Window send_window;
    Window receive_window;
};

static_assert(std::atomic<std::uint64_t>::is_always_lock_free);
static_assert(sizeof(StreamHeader) == 20 * cache_line_bytes);

}  // namespace braid::ipc
