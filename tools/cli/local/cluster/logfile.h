/* A log of bounded size: when PATH is full it becomes PATH.1, whose earlier contents go. */
#pragma once

#include "common/base/err.h"

#define LOGFILE_BYTES_MAX (8 << 20)

int logfile_open(const char *path, struct err *err); /* Returns a descriptor that appends. */
/* If the file is full, `fd` leads to a new one afterwards. Call it between writes. */
void logfile_rotate(const char *path, int fd);
