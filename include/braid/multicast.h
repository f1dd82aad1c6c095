/* Hands out buffers, such as parameters or a checkpoint, from one process to many: by IP multicast where the
 * network carries it, and otherwise down a chain of the receivers. Link with -lbraid-collectives.
 *
 * Calls block, and one thread at a time may use a handle. On failure they return NULL or -1, set errno, and
 * leave a sentence in braid_multicast_last_error(). After EINTR or EAGAIN, repeat the call with the same
 * arguments to go on. EINVAL, EFAULT and EBADF change nothing. Any other failure is final for the handle.
 */
#ifndef BRAID_MULTICAST_H
#define BRAID_MULTICAST_H

#include <braid/braid.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A sender or a receiver. */
typedef struct braid_multicast braid_multicast;

/* Makes a sender, once each of the `count` listeners has called braid_multicast_accept or been dropped.
 * Fails only if all were dropped. `options` may be NULL. A receiver is dropped if it has not accepted within
 * connect_timeout_ms, or if a buffer waits for it for send_timeout_ms, by default 5 minutes. */
braid_multicast* braid_multicast_open(const char* const* hosts, const uint16_t* services, size_t count,
                                      const braid_options* options);

/* Returns once every receiver that is left has the whole buffer. Gives how many those are, or ENOTCONN. */
int braid_multicast_send(braid_multicast* sender, const void* data, size_t size, uint64_t tag);

/* Why receiver `index`, as in braid_multicast_open, was dropped, or "" if it was not. Valid until close. */
const char* braid_multicast_dropped(const braid_multicast* sender, size_t index);

/* 1 if the latest buffer went down the chain, and 0 if it left once for all. Before any, what open found. */
int braid_multicast_chained(const braid_multicast* sender);

/* Makes a receiver for the next sender that connects to `listener`, which is from braid_listen and whose
 * time-out applies. Give the listener's `options` again: their recv_timeout_ms is braid_multicast_next's. */
braid_multicast* braid_multicast_accept(braid_socket* listener, const braid_options* options);

/* Waits for the next buffer. Returns 1, or 0 if the sender has closed. `size` and `tag` may be NULL. */
int braid_multicast_next(braid_multicast* receiver, uint64_t* size, uint64_t* tag);

/* Receives that buffer, whose size `size` must be. Others may get theirs through this call, so every receiver
 * needs a thread or a process of its own. */
int braid_multicast_recv(braid_multicast* receiver, void* data, size_t size);

/* Replaces a sender's send_timeout_ms, or a receiver's recv_timeout_ms. Zero means for ever. */
int braid_multicast_set_timeout(braid_multicast* multicast, uint32_t timeout_ms);

/* Gives up: a sender's receivers fail with ECANCELED, and a receiver is dropped. `reason` may be NULL. */
int braid_multicast_abort(braid_multicast* multicast, const char* reason);

/* Frees the handle. A sender's receivers see a clean end, unless it has failed or is within a buffer. */
int braid_multicast_close(braid_multicast* multicast);

/* The cause of this thread's latest failure in these calls. Never NULL. */
const char* braid_multicast_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
