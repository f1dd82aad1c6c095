/* All-reduce and its family, over Braid. Link with -lbraid-collectives.
 *
 * Unless the group is synchronous, every operation returns at once, and a thread of the group's own carries
 * it out. Its buffers are in use until braid_work_wait says that it has ended. All ranks make the same
 * collective calls in the same order.
 * On failure, calls return NULL or -1, set errno, and leave a sentence in braid_group_last_error().
 * Once an operation has failed, the group is broken on every rank, and all others fail with the same words.
 */
#ifndef BRAID_COLLECTIVES_H
#define BRAID_COLLECTIVES_H

#include <braid/braid.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct braid_group braid_group;
typedef struct braid_work braid_work;

typedef enum braid_type {
    BRAID_BOOL = 1, /* a byte, 0 or 1 */
    BRAID_INT8 = 2,
    BRAID_UINT8 = 3,
    BRAID_INT16 = 4,
    BRAID_UINT16 = 5,
    BRAID_INT32 = 6,
    BRAID_UINT32 = 7,
    BRAID_INT64 = 8,
    BRAID_UINT64 = 9,
    BRAID_FLOAT16 = 10,
    BRAID_BFLOAT16 = 11,
    BRAID_FLOAT32 = 12,
    BRAID_FLOAT64 = 13
} braid_type;

/* Integers wrap, and their average is the wrapped sum's, rounded towards zero. On bool, sum, max and average
 * mean "any", and product and min "all". A NaN wins every operation. The last three are not for floats. */
typedef enum braid_op {
    BRAID_SUM = 1,
    BRAID_PRODUCT = 2,
    BRAID_MIN = 3,
    BRAID_MAX = 4,
    BRAID_AVERAGE = 5,
    BRAID_BIT_AND = 6,
    BRAID_BIT_OR = 7,
    BRAID_BIT_XOR = 8
} braid_op;

#define BRAID_ANY_RANK (-1)

/* Makes this process rank `rank` of `size`. Of `options`, which may be NULL, only app, run_dir, compression
 * and multicast count. */
braid_group* braid_group_create(int rank, int size, const braid_options* options);

/* A line of text to give to every other rank, by any means. Valid until close. */
const char* braid_group_address(const braid_group* group);

/* Takes the place of $BRAID_PLAN and $BRAID_AGGREGATOR, where it is not NULL. Call it before
 * braid_group_connect, with the same on all ranks. `plan` is "auto", which depends on the cabling alone;
 * "adaptive", which follows measured rates; or an algorithm to force. `aggregator` is "HOST[:SERVICE]" of a
 * `braid aggregate`, or "". */
int braid_group_set_plan(braid_group* group, const char* plan, const char* aggregator);

/* Takes every rank's address, in their order, and waits until all of them have called it. Call it once. */
int braid_group_connect(braid_group* group, const char* const* addresses);

/* How long braid_group_connect, and operations begun from now on, may go without progress.
 * The default is 30 minutes. Zero means for ever. */
int braid_group_set_timeout(braid_group* group, uint64_t timeout_ms);

/* Nonzero says that the program will wait at once for the collectives that it begins from now on. A small one
 * then runs on the calling thread, which is quicker, and its call may take about 2 ms. Wait for it as usual.
 */
int braid_group_set_synchronous(braid_group* group, int synchronous);

/* A few lines for people on how the group would now carry out a collective of `bytes`, and how long it
 * expects that to take. `collective` is "all_reduce", "reduce_scatter", "all_gather", "broadcast" or
 * "reduce". Valid until this thread calls it again. */
const char* braid_group_describe_plan(braid_group* group, const char* collective, size_t bytes);

/* Breaks the group: open operations fail with ECANCELED, here and on the other ranks. `reason` may be NULL.
 */
int braid_group_abort(braid_group* group, const char* reason);

/* Frees the group. With operations open, it aborts first. Close before exit, or the last bytes may be lost.
 * A rank that relays for others waits until they need it no longer, or for 30 s of silence. */
int braid_group_close(braid_group* group);

/* `count` is in elements, and for each buffer. `inputs` and `outputs` have a buffer for every rank.
 * An output may be one of the inputs, but may not overlap one otherwise.
 * What only the root uses may be NULL on the other ranks. */
braid_work* braid_all_reduce(braid_group* group, const void* input, void* output, size_t count,
                             braid_type type, braid_op op);
braid_work* braid_reduce(braid_group* group, const void* input, void* output, size_t count, braid_type type,
                         braid_op op, int root);
braid_work* braid_reduce_scatter(braid_group* group, const void* const* inputs, void* output, size_t count,
                                 braid_type type, braid_op op);
braid_work* braid_all_gather(braid_group* group, const void* input, void* const* outputs, size_t count,
                             braid_type type);
braid_work* braid_broadcast(braid_group* group, void* data, size_t count, braid_type type, int root);
braid_work* braid_gather(braid_group* group, const void* input, void* const* outputs, size_t count,
                         braid_type type, int root);
braid_work* braid_scatter(braid_group* group, const void* const* inputs, void* output, size_t count,
                          braid_type type, int root);
/* Here no output may overlap an input. */
braid_work* braid_all_to_all(braid_group* group, const void* const* inputs, const size_t* input_counts,
                             void* const* outputs, const size_t* output_counts, braid_type type);
braid_work* braid_barrier(braid_group* group);

/* A collective that probes every link. It leaves the same on all ranks: at [i * size + j], the rate between
 * ranks i and j in the slower direction. That of a rank to itself is infinite. */
braid_work* braid_group_measure(braid_group* group, double* bits_per_second);

/* Between two ranks, apart from the collectives' order. A receive takes the oldest message with its tag from
 * `rank`, or from BRAID_ANY_RANK, and the sizes must be equal. A send ends only once it has been matched. */
braid_work* braid_group_send(braid_group* group, const void* data, size_t bytes, int rank, uint64_t tag);
braid_work* braid_group_recv(braid_group* group, void* data, size_t bytes, int rank, uint64_t tag);
/* Also takes a shorter message, and leaves the rest of `data` as it was. */
braid_work* braid_group_recv_at_most(braid_group* group, void* data, size_t bytes, int rank, uint64_t tag);

/* 0 once it has succeeded; EAGAIN if it is still open after `timeout_ms` (-1: no limit); else why it failed.
 * Any thread may wait, any number of times, also after the group's close. */
int braid_work_wait(braid_work* work, int timeout_ms);

/* The rank that a finished receive came from, else -1. */
int braid_work_source(const braid_work* work);
/* The size of the message that a finished receive took, else 0. */
size_t braid_work_bytes(const braid_work* work);

/* Frees the handle. It neither waits for an open operation nor cancels it. */
void braid_work_free(braid_work* work);

/* The cause of this thread's latest failure in these calls. Never NULL. */
const char* braid_group_last_error(void);

#ifdef __cplusplus
}
#endif

#endif
