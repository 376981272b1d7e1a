/* Where a task's bytes come from and go to. Both block. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

struct sink {
    int (*write)(void *ctx, struct slice bytes, struct err *err);
    void *ctx;
};

struct source {
    /* 1 with bytes, perhaps none, that last until the next read; 0 at the end, which repeats; or -1. */
    int (*read)(void *ctx, struct slice *ret_bytes, struct err *err);
    void *ctx;
};
