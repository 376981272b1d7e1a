/* The spool's index: the records of processes, the logs, and which block holds what. It is written whole and a little
 * after each change, so that no command waits for it, and read by the workspace's next init. A zeroed one is ready. */
#pragma once

#include "nodelet/init/process.h"
#include "nodelet/init/slots.h"

#define INDEX_DELAY_MS 500
/* After a write, even an urgent one waits this long, so that many starts and ends share one. */
#define INDEX_PAUSE_MS 20

struct index {
    struct slots slots;
    uint64_t saved_changes, synced_changes;
    uint64_t saved_ms, due_ms;
};

/* Into processes that have just been opened. What was running then has ended with its workspace. */
void index_load(struct index *index, struct processes *processes);
void index_watch(struct index *index, const struct processes *processes, struct poller *poller);
void index_step(struct index *index, struct processes *processes);
int index_sync(struct index *index, struct processes *processes, struct err *err); /* With all output. It blocks. */

/* Without the file. The bytes may be any: what makes no sense is left out. */
void index_pack(struct processes *processes, bool with_argv, struct buf *out);
void index_unpack(struct processes *processes, struct slice packed, int64_t written_us);
