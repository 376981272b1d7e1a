/* Workspaces' disks, each with an opaque record stored beside it. Sandboxes need none of this.
 * An id is 1 to CONTAINER_ID_MAX characters from a-z, 0-9 and '-'. Ask for one thing at a time for each id.
 * Borrows: arguments, for the length of the call. */
#pragma once

#include "common/base/buf.h"
#include "nodelet/container/runtime.h"

#define CONTAINER_ID_MAX 63
#define CONTAINER_RECORD_BYTES_MAX (1 << 20)

/* `err` is NULL once the change would survive a power cut. */
typedef void disk_done_fn(void *ctx, const struct err *err);

/* If the disk is there already, its files stay and only its record is replaced. A container's start sets its quota. */
void disk_create(struct runtime *runtime, const char *id, struct slice record, disk_done_fn *done, void *ctx);
void disk_replace_record(struct runtime *runtime, const char *id, struct slice record, disk_done_fn *done, void *ctx);
/* Its container, if it had one, must have been removed. A missing disk is no error. */
void disk_delete(struct runtime *runtime, const char *id, disk_done_fn *done, void *ctx);

/* Blocks, so it is for start-up. Calls `found` for each disk before it returns. */
typedef void disk_found_fn(void *ctx, const char *id, struct slice record);
int disk_list(struct runtime *runtime, disk_found_fn *found, void *ctx, struct err *err);
