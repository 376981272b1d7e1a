/* Removing a tree of any depth, for Remove and Move. */
#pragma once

#include "nodelet/init/file/job.h"

/* Follows no link and enters no mount. It goes on past what it cannot remove, and then fails with the first of those.
 * Unless `cancellable`, it finishes even if the call has ended. It need not commit. */
int remove_tree(struct file_job *job, const char *path, bool cancellable, struct err *err);
