/* Tries each kernel feature and tool that containers need, for real, and leaves nothing behind. */
#pragma once

#include "common/base/err.h"

/* `name` is a few words, such as "user namespaces". `problem` is NULL if the feature works; otherwise it is
 * ERR_UNSUPPORTED_MACHINE, with one sentence that gives the cause and the remedy. */
typedef void check_report_fn(void *ctx, const char *name, const struct err *problem);

/* Blocks, for well under a second. Calls `report` for each feature, and returns how many failed. */
int check_machine(check_report_fn *report, void *ctx);
