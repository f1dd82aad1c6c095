/* Reliable byte streams over all of a host's NICs, through the local braidd. Link with -lbraid.
 *
 * Calls behave as their socket namesakes. On failure they return NULL or -1, set errno, and leave a
 * sentence in braid_last_error(). One thread may send on a stream while another receives.
 * A forked child cannot use its parent's sockets (EBADF), but can make its own.
 */
#ifndef BRAID_BRAID_H
#define BRAID_BRAID_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A listener or a stream. */
typedef struct braid_socket braid_socket;

/* Flags, equal to their MSG_ namesakes. MSG_NOSIGNAL and MSG_MORE are accepted and change nothing. */
#define BRAID_PEEK 0x2      /* braid_recv: leave the bytes to be received again */
#define BRAID_DONTWAIT 0x40 /* fail with EAGAIN instead of blocking */
#define BRAID_WAITALL 0x100 /* braid_recv: stop short only at the end, an error, a signal or a time-out */

/* Values of the options `compression` and `multicast`. */
#define BRAID_OFF 1
#define BRAID_ON 2
#define BRAID_AUTO 3

/* Start from BRAID_OPTIONS_INIT. Zero or NULL means the default. Accepted streams take their listener's. */
typedef struct braid_options {
    uint32_t size;               /* sizeof(braid_options), so that members can be added */
    uint32_t connect_flags;      /* BRAID_DONTWAIT: see braid_finish_connect */
    const char* app;             /* the name for fair sharing; default $BRAID_APP, else the program's */
    const char* run_dir;         /* the daemon's; default $BRAID_RUN_DIR, else /run/braid */
    uint32_t send_ring_bytes;    /* default 4 MiB; rounded up to a power of two from 64 KiB to 64 MiB */
    uint32_t recv_ring_bytes;    /* likewise */
    uint32_t backlog;            /* streams that may wait for braid_accept; default 4096 */
    uint32_t connect_timeout_ms; /* then ETIMEDOUT; default 30 s */
    uint32_t send_timeout_ms;    /* then EAGAIN; default none */
    uint32_t recv_timeout_ms;    /* likewise, and for braid_accept */
    uint32_t compression;        /* of the messages sent; default $BRAID_COMPRESSION, else BRAID_OFF */
    uint32_t multicast;          /* BRAID_OFF or BRAID_AUTO; default $BRAID_MULTICAST, else BRAID_AUTO */
    uint64_t protocol;           /* a label for what this end speaks: see braid_peer_protocol */
} braid_options;

#define BRAID_OPTIONS_INIT {sizeof(braid_options), 0, NULL, NULL, 0, 0, 0, 0, 0, 0, 0, 0, 0}

/* Service 0 picks a free one: see braid_service. `options` may be NULL, here and below. */
braid_socket* braid_listen(uint16_t service, const braid_options* options);
braid_socket* braid_accept(braid_socket* listener, int flags);

/* `host` is a peer's name, one of its addresses, this host's name or "localhost". */
braid_socket* braid_connect(const char* host, uint16_t service, const braid_options* options);

/* The outcome of a connect begun with BRAID_DONTWAIT: 0 once it is open, EAGAIN while it is pending,
 * else why it failed. The descriptor becomes writable when the outcome is known. */
int braid_finish_connect(braid_socket* stream, int flags);

/* A blocking send takes everything, unless an error, a signal or a time-out cuts it short. */
ssize_t braid_send(braid_socket* stream, const void* data, size_t size, int flags);
ssize_t braid_recv(braid_socket* stream, void* data, size_t size, int flags);

/* No more sending: the peer reads the rest, then 0. On a listener, ends every braid_accept. */
int braid_shutdown(braid_socket* socket);

/* Frees the socket without waiting. What was sent is still delivered, even after exit. */
int braid_close(braid_socket* socket);

/* Sending without a copy. Waits for `at_least` bytes of room (at most half the ring), points `*space`
 * at all the room there is, and returns its size. braid_commit sends the first `size` bytes of it;
 * the rest stays reserved, so it may be committed in pieces. After a commit of less than 64 KiB, the
 * room grows only to 256 KiB, or to `at_least`. */
ssize_t braid_reserve(braid_socket* stream, void** space, size_t at_least, int flags);
int braid_commit(braid_socket* stream, size_t size);

/* Receiving without a copy. Waits for `at_least` bytes (at most half the ring; fewer at the stream's
 * end), points `*data` at all that has arrived, and returns its size. The bytes stay in place until
 * braid_release gives up the first `size` of them. */
ssize_t braid_peek(braid_socket* stream, const void** data, size_t at_least, int flags);
int braid_release(braid_socket* stream, size_t size);

/* Messages. Begins one of `size` bytes, with a `tag` of the caller's choice. braid_send and braid_commit then
 * send its body, in any pieces; more than is left of it gives EMSGSIZE. The other end learns of the message
 * with the first piece. From the first message on, this direction carries nothing else. */
int braid_begin_message(braid_socket* stream, uint64_t size, uint64_t tag, int flags);

/* Waits for the next message, once the last has been read. Returns 1, or 0 at the stream's end. `size` and
 * `tag` may be NULL. braid_recv and braid_peek then give its body and no more: they return 0 at its end.
 * A stream that ends within a message gives ECONNRESET. A compressed message is decoded, whatever this end's
 * options; a damaged one gives EBADMSG. */
int braid_next_message(braid_socket* stream, uint64_t* size, uint64_t* tag, int flags);

/* Says that the next `size` bytes sent belong to coflow `id`, which is not 0: transfers that are of use only
 * once all have ended. Of an application's coflows, the one that can end soonest goes first, and a coflow's
 * transfers are paced to end together. Only the order changes, so a wrong size loses nothing.
 * Call it from the sending thread. Of messages, `size` counts the bodies, before compression. */
int braid_set_coflow(braid_socket* stream, uint64_t id, uint64_t size);

#define BRAID_FAN_MAX 64

/* Connects to `count` listeners, and returns a fan: a stream that only sends, and whose bytes reach them all,
 * by IP multicast where the network carries it. <braid/multicast.h> is the easier way to hand out a buffer.
 *
 * `branches[i]` becomes a stream that only receives: what receiver i sends back, or why it was dropped.
 * Closing a branch before the fan has been shut down or closed drops that receiver. The slowest receiver sets
 * the rate. The fan fails, with ENOTCONN, only once no receiver is left. Close the fan and every branch. */
braid_socket* braid_fan_connect(const char* const* hosts, const uint16_t* services, size_t count,
                                braid_socket** branches, const braid_options* options);

/* How many times each byte of an open fan now leaves this host: 1 where multicast reaches every receiver. */
int braid_fan_copies(const braid_socket* fan);

/* While memory is short, a stream buffers less than its rings hold. After this call its whole send ring is
 * usable for good, for a protocol that would otherwise deadlock. EDQUOT if the user's share has no room. */
int braid_keep_send_ring(braid_socket* stream);

/* Where a ring lies, for registering it with a device. Returns its size. The ring is mapped twice in a row
 * from `*start`, and what braid_reserve or braid_peek gives lies within the two, except in a compressed
 * message, where it may lie in ordinary memory. Valid until close. From this call on the ring keeps its
 * pages, and counts in full towards the user's share of memory: EDQUOT if that has no room for it. */
ssize_t braid_send_ring(braid_socket* stream, void** start);
ssize_t braid_recv_ring(braid_socket* stream, const void** start);

/* For poll, select and epoll only: never read, write or close it. Readable when braid_recv or
 * braid_accept would not block, writable when braid_send would not. As with a socket, readiness can
 * be stale, so pass BRAID_DONTWAIT where blocking would do harm. */
int braid_fd(braid_socket* socket);

/* Replaces the time-outs given in the options. Zero means none. */
int braid_set_timeouts(braid_socket* socket, uint32_t send_timeout_ms, uint32_t recv_timeout_ms);

/* The service listened on or connected to. */
int braid_service(const braid_socket* socket);

/* The host as given to braid_connect, or the name of the one that connected. Valid until close. */
const char* braid_peer_name(const braid_socket* stream);

/* The other end's option `protocol`, once the stream is open, or 0. Like TLS's ALPN, it lets two programs
 * agree on what to speak without a byte in the stream. */
uint64_t braid_peer_protocol(const braid_socket* stream);

/* This host or a peer. Only the library makes these, and it may add members at the end. */
typedef struct braid_host {
    const char* name;
    const char* const* addresses; /* dotted decimal */
    size_t address_count;
    const struct braid_host* const* peers; /* none, in a peer */
    size_t peer_count;
    uint64_t bits_per_second; /* of all links: measured where traffic has shown it, else as reported */
    uint64_t round_trip_ns;   /* of a peer's quickest path */
    uint32_t links_up;        /* this host's working ports, or the working paths to a peer */
    uint64_t port_bits;       /* of a peer: bit n is set if this host's n-th port reaches it */
    uint64_t uptime_ms;       /* of this host's daemon */
    uint32_t relays; /* of a peer: the hosts on the shortest way to it; 0 if it is reached directly */
} braid_host;

/* A snapshot of this host and its peers, to be freed with braid_free_host. */
const braid_host* braid_query(const braid_options* options);
void braid_free_host(const braid_host* host);

/* The cause of this thread's latest failure and, where there is one, the fix. Never NULL. */
const char* braid_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
