/* Where one reader of an output has got to. The responses of ProcessService's Read and Attach and of ServiceService's
 * Read number `stdout` and `stderr` alike, so this sends for all three. */
#pragma once

#include "nodelet/init/call.h"
#include "nodelet/init/output.h"

struct reading {
    uint64_t next[OUTPUT_STREAMS], until[OUTPUT_STREAMS];
    bool follows;
    /* Private. */
    bool said_caught_up;
};

/* Fails with OUT_OF_RANGE for an offset past the end. */
int reading_begin(struct reading *reading, struct excerpt excerpt, uint64_t stdout_offset, uint64_t stderr_offset,
                  bool follow, struct err *err);
/* Sends a little, and sets `call->behind` if there is more. One that follows sends a response with no event each time
 * that it has caught up. Returns whether all has been sent. */
bool reading_send(struct reading *reading, struct excerpt excerpt, struct call *call);
/* From now on it ends with what has been written so far. */
void reading_stop_following(struct reading *reading, struct excerpt excerpt);
