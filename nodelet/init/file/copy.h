/* The copy behind a Move that the kernel cannot do as a rename. */
#pragma once

#include "nodelet/init/file/job.h"

/* Copies `from` to the name that the draft has reserved for `to`, with all that the user may give it: modes, times,
 * owners, extended attributes, links of both kinds, holes and pipes. It fails at a directory that could not be emptied
 * afterwards. It need not commit, and what it has made stays after a failure. */
int copy_to_move(struct file_job *job, const char *from, const char *to, const struct draft *draft, struct err *err);
