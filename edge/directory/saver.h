/* Saver: keeps one file in step with something in memory. A burst of changes makes one write, off the loop.
 * It appends, until that has doubled the file, so that a change costs no more as the file grows. */
#pragma once

#include "common/base/buf.h"
#include "common/loop.h"

/* Gives the file's contents as they should be now; or, unless `whole`, what to append to it. Runs on the loop. */
typedef void saver_encode_fn(void *ctx, bool whole, struct buf *out);

struct saver;
/* Makes the directory if it is missing. `saved` runs when what was last encoded is on the disk. */
struct saver *saver_new(struct loop *loop, const char *dir, const char *name, saver_encode_fn *encode, loop_fn *saved,
                        void *ctx, struct err *err);
void saver_free(struct saver *saver); /* Turns the loop until a write has ended, then writes what is still unsaved. */

int saver_load(const struct saver *saver, struct buf *out, struct err *err); /* As fs_read. */
void saver_mark(struct saver *saver);                                        /* The file is out of date. */
void saver_hurry(struct saver *saver);      /* The same, and it must not wait for more changes. */
void saver_start_over(struct saver *saver); /* As saver_mark, and the next write is of the whole. */
