/* Brings a config file up to date without undoing what the operator did to it. */
#pragma once

#include "common/base/buf.h"

/* A setting is a line that starts with its name, and the indented lines beneath it. `before` is what we wrote last
 * time, `now` what we would write today, and `file` what is there. The result is `file`, but a setting that is missing
 * from it or differs between `before` and `now` takes today's value, and keeps the lines that were added beneath it. */
void merge_config(const char *before, const char *now, const char *file, struct buf *out);
