#include "tools/sdk/c/calls/resume.h"

static bool may_pass(const struct err *failure) {
    return err_code(failure->reason) == CODE_UNAVAILABLE || failure->reason == ERR_DEADLINE_EXCEEDED ||
           failure->reason == ERR_RATE_LIMITED;
}

unsigned resume_after(struct resume *resume, const struct err *failure, bool worked, uint64_t now_ms) {
    if (worked || !resume->backoff_ms) {
        resume->failing_since_ms = now_ms;
        resume->backoff_ms = RESUME_PAUSE_MS_MIN;
    }
    unsigned pause_ms = failure->retry_after_ms > resume->backoff_ms ? failure->retry_after_ms : resume->backoff_ms;
    resume->backoff_ms = 2 * resume->backoff_ms < RESUME_PAUSE_MS_MAX ? 2 * resume->backoff_ms : RESUME_PAUSE_MS_MAX;
    return may_pass(failure) && now_ms - resume->failing_since_ms + pause_ms <= resume->patience_ms ? pause_ms : 0;
}
