/* BlobService, and reading a blob for the scheduler's own use. Hashing and the store's calls are on threads. */
#pragma once

#include "scheduler/scheduler.h"

/* Being written or read at once. Each holds up to two parts in memory. */
#define BLOB_TRANSFERS_MAX 64
#define BLOB_TRANSFERS_PER_TENANT_MAX 16
#define BLOB_STALL_MS_MAX 60000

call_handler_fn blobs_handle_create, blobs_handle_read;

struct blob_reader;
/* `wake` runs from the loop when there may be more. NULL if the blob is unknown, or too many are in transit. */
struct blob_reader *blob_reader_new(struct scheduler *scheduler, const char *tenant, const char *digest, loop_fn *wake,
                                    void *ctx, struct err *err);
/* As call_receive_bytes. The last part comes only if the whole has its digest. */
enum call_event blob_reader_next(struct blob_reader *reader, struct slice *ret_bytes, struct err *err);
void blob_reader_free(struct blob_reader *reader); /* Accepts NULL. */

/* For one part's bytes at most, which are copied. `done` runs once, perhaps at once, with NULL if it has failed. */
typedef void blob_stored_fn(void *ctx, const StoredBlob *blob);
void blobs_store(struct scheduler *scheduler, const char *tenant, struct slice bytes, blob_stored_fn *done, void *ctx);

void blobs_stop(struct scheduler *scheduler); /* Once every call is cancelled. It turns the loop. */
