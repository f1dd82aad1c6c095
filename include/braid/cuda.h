/* Sending from and receiving into CUDA device memory. Link with -lbraid-cuda -lbraid.
 *
 * On failure a call returns NULL or -1, sets errno, and leaves a sentence in braid_cuda_last_error().
 * One thread may send while another receives.
 */
#ifndef BRAID_CUDA_H
#define BRAID_CUDA_H

#include <braid/braid.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A stream whose rings are pinned memory. */
typedef struct braid_cuda braid_cuda;

/* A pointer to this is a cudaStream_t or a CUstream. */
struct CUstream_st; /* NOLINT(readability-identifier-naming) */

/* Pins the stream's rings, for all devices. libbraid's own calls go on working on the stream. */
braid_cuda* braid_cuda_attach(braid_socket* stream);

/* Unpins the rings and frees `attached`, even if it fails. Call it before braid_close. */
int braid_cuda_detach(braid_cuda* attached);

/* As braid_send and braid_recv, for device or managed memory. The copies are queued on `cuda_stream`, which
 * must be the current device's, behind the work that is already there. All have finished when the call
 * returns. BRAID_DONTWAIT, time-outs and signals end only the waits for the network, not those for copies.
 * Both stop at a message's end. BRAID_PEEK is not supported. */
ssize_t braid_cuda_send(braid_cuda* attached, const void* data, size_t size, struct CUstream_st* cuda_stream,
                        int flags);
ssize_t braid_cuda_recv(braid_cuda* attached, void* data, size_t size, struct CUstream_st* cuda_stream,
                        int flags);

/* Why this thread's latest braid_cuda_ call failed, or what cut it short. Never NULL. */
const char* braid_cuda_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
