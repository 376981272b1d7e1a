#include "tools/sdk/c/calls/persist.h"

#include "common/base/clock.h"
#include "tools/sdk/c/calls/resume.h"

void attempt_note(struct attempt *attempt, bool worked) {
    attempt->resumable = true;
    attempt->worked |= worked;
    attempt->heard_ms = attempt->heard_ms ?: clock_monotonic_ms();
}

int persist(struct bothy *client, struct attempt *attempt, int (*try)(void *ctx, struct err *err), void *ctx,
            struct bothy_error *error) {
    struct resume resume = { .patience_ms = attempt->patience_ms ?: client_timeout_ms(client) };
    struct err err;
    while (client_end(client, try(ctx, &err), &err, error) < 0) {
        uint64_t now_ms = clock_monotonic_ms();
        bool worked = attempt->worked || (attempt->heard_ms && now_ms - attempt->heard_ms >= SOUND_STREAM_MS);
        /* Our own wait for a silent cluster is a break, but a deadline that the cluster reports is its answer. */
        bool is_verdict = err.reason == ERR_DEADLINE_EXCEEDED && client_was_refused(client);
        unsigned pause_ms = attempt->resumable && !is_verdict ? resume_after(&resume, &err, worked, now_ms) : 0;
        if (!pause_ms) return -1;
        if (client_pause(client, pause_ms, &err) < 0) return error_publish(&err, error);
        attempt->worked = false;
        attempt->heard_ms = 0;
    }
    return 0;
}
