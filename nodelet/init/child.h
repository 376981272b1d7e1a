/* What init's children have in common, whether they run a command or move files. */
#pragma once

#include "common/base/err.h"

#include <sys/types.h>

/* Once, at start-up: gives init the state that its children inherit, and as many descriptors as it may have. */
void child_prepare(void);

/* Like fork(). The child has `stdio` as descriptors 0 to 2 (/dev/null if that is NULL), and `kept_fd` as
 * CHILD_KEPT_FD, which is close-on-exec. `purpose` completes "cannot start ...". */
#define CHILD_KEPT_FD 3
pid_t child_fork(const int stdio[3], int kept_fd, const char *purpose, struct err *err);
void child_arrange(const int stdio[3], int kept_fd); /* That, in a child that was made otherwise. */
/* Explains why a process, or a pipe for one, could not be made. Returns -1. */
int child_fail(struct err *err, int errnum, const char *purpose);

/* While still root: makes the out-of-memory killer choose this process and its descendants before init, whose death
 * would end the container. */
void child_offer_to_oom_killer(void);

/* Where a file call's relative paths start, as API text. It is /workspace until it is set to something else than "". */
const char *child_work_dir(void);
void child_set_work_dir(const char *text); /* Borrows it for good. */
/* An API path as the kernel's bytes. The caller frees it. */
char *child_path(const char *text);
