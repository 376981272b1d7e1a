/* Init lives among the tenant's processes, so what it answers is checked before a client sees it. Pure. */
#pragma once

#include "nodelet/calls/messages.h"

/* Where one call's answers have got to. Start with { .method = ... }, and what else applies. */
struct audit {
    enum method_id method;
    const char *root;           /* The path that a download's first file must have. Borrowed. */
    uint64_t next_offsets[2];   /* In the stdout and stderr that are being read. */
    bool follows;               /* So init may say that it has caught up. */
    bool awaits_exit;           /* The answer is not whole without the command's exit. */
    uint64_t content_bytes_max; /* Of a file that is read; 0 for no limit. */

    enum { AUDIT_NOTHING, AUDIT_BEGUN, AUDIT_COMPLETE } stage;
    bool inside_file;
    uint64_t content_bytes;
};

/* `response` is of the method's response type. */
int audit_response(struct audit *audit, const void *response, struct err *err);
/* For when init says that the call has succeeded. */
int audit_end(const struct audit *audit, struct err *err);
