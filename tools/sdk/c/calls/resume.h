/* Whether, and when, to open a broken stream again. Pure. */
#pragma once

#include "common/base/err.h"

#include <stdbool.h>
#include <stdint.h>

#define RESUME_PAUSE_MS_MIN 50
#define RESUME_PAUSE_MS_MAX 2000

/* Starts with only `patience_ms` set: how long tries may fail on end. */
struct resume {
    uint64_t patience_ms, failing_since_ms;
    unsigned backoff_ms;
};

/* After a try that failed. `worked` says that it did some good first, which renews the patience. Returns how long to
 * pause before the next, or 0 to give up. */
unsigned resume_after(struct resume *resume, const struct err *failure, bool worked, uint64_t now_ms);
