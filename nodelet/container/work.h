/* The pool itself, for the snapshots, which keep more than disks in it. */
#pragma once

#include "nodelet/container/disk.h"
#include "nodelet/container/host/pool.h"

/* ---- On the loop's thread ---- */

/* Runs `run` on another thread, in turn with the calls of disk.h, and then `done`. runtime_close waits for both. */
typedef int work_fn(void *ctx, const struct pool *pool, struct err *err);
void work_submit(struct runtime *runtime, work_fn *run, disk_done_fn *done, void *ctx);
const struct pool *work_pool(const struct runtime *runtime);         /* For start-up. */
int work_check_room(const struct runtime *runtime, struct err *err); /* ERR_NO_CAPACITY if it is nearly full. */

/* ---- These block. Each change is whole or absent after a power cut, and durable once it has succeeded. ---- */

bool disk_exists(const struct pool *pool, const char *id);
int disk_make_empty(const struct pool *pool, const char *id, struct err *err); /* It has no record yet. */
int disk_write_record(const struct pool *pool, const char *id, struct slice record, struct err *err);
/* `source` is a subvolume's path in the pool. The first makes a disk; the second needs one that has no container. */
int copy_to_new_disk(const struct pool *pool, const char *source, const char *id, struct slice record, struct err *err);
int copy_over_disk(const struct pool *pool, const char *source, const char *id, struct err *err);
