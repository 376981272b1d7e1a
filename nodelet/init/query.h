/* List, Read and Signal: the calls about detached commands. None needs a new process, or a write to the disk.
 * Each appends its answers to `out`, as frames. */
#pragma once

#include "nodelet/init/process.h"

void query_list(const struct processes *processes, const Bothy__V1__ProcessServiceListRequest *request,
                struct buf *out);
int query_signal(struct processes *processes, const Bothy__V1__ProcessServiceSignalRequest *request, struct buf *out,
                 struct err *err);

/* Where a Read has got to. */
struct reading {
    const char *process_id; /* Borrowed from the request. */
    uint64_t next[COMMAND_STREAMS], until[COMMAND_STREAMS];
    bool follows, ends_with_exit;
    bool behind; /* There is more to send at once. */
};

int query_begin_read(const struct processes *processes, const Bothy__V1__ProcessServiceReadRequest *request,
                     struct reading *ret_reading, struct err *err);
/* Sends a little. 1 when the call is complete, 0, or -1. One that follows is complete without an exit if that is still
 * unexplained: the nodelet then calls again, with a new reading. */
int query_read(const struct processes *processes, struct reading *reading, struct buf *out, struct err *err);
