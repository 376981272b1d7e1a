/* What is left to each of bothy-tree's processes: capabilities, limits and system calls. There is no way back. */
#pragma once

#include "nodelet/tree/job.h"

int powers_of_keeper(struct err *err);
/* Inside its user namespace. At a limit it exits with one of job.h's statuses. */
int powers_of_worker(const struct tree_job *job, struct err *err);
