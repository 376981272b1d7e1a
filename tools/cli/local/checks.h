/* Whether this machine can run a cluster. `doctor` shows every answer, and `up` stops at the first problem. */
#pragma once

#include "tools/cli/local/cluster/cluster.h"

/* `problem` is NULL if the check passed. */
typedef void checks_report_fn(void *ctx, const char *name, const struct err *problem);

#define CHECK_DISK_SPACE "disk space"

/* For root, with the cluster open. The kernel's version and features are the nodelet's to judge. */
void checks_run(const struct cluster *cluster, checks_report_fn *report, void *ctx);

/* Reports each line of `bothy-nodelet --check`, which it cuts up, and returns how many were failures. */
size_t checks_report_lines(char *output, checks_report_fn *report, void *ctx);
