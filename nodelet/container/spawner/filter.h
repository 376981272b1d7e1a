/* The seccomp allow-list. A call that it does not name fails with ENOSYS, so that libc falls back to an older one.
 * A call through another architecture's ABI, such as 32-bit x86, kills the process. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

int filter_compile(struct buf *program, struct err *err);
/* For the calling thread and all its descendants. Needs CAP_SYS_ADMIN in its user namespace, or no_new_privs.
 * Returns the listener, on which someone must answer their calls to sched_getaffinity. */
int filter_load(struct slice program, struct err *err);
