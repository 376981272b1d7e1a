/* Makes a call again after a break, for those that can go on where they were. */
#pragma once

#include "tools/sdk/c/core/client.h"

/* A stream that lasted this long was sound, even if nothing happened. Its first message shows less: that may be sent
 * before anything has been read. */
#define SOUND_STREAM_MS 1000

/* Starts zeroed. */
struct attempt {
    uint64_t patience_ms; /* Default the client's timeout. */
    /* Some try has been answered. A cluster that was never reached is more likely a wrong address than an outage. */
    bool resumable;
    bool worked;       /* The present try has done some good. */
    uint64_t heard_ms; /* When it was first answered. */
};

void attempt_note(struct attempt *attempt, bool worked); /* For each message. */

/* A whole public function. `try` makes one call, from client_begin on, and leaves client_end to this. */
int persist(struct bothy *client, struct attempt *attempt, int (*try)(void *ctx, struct err *err), void *ctx,
            struct bothy_error *error);
