/* Paths inside a container, as text alone: nothing here looks at a file system. */
#pragma once

#include "common/base/err.h"

/* Refuses one that the kernel would. `what` is for the error. */
int path_check(const char *what, const char *path, struct err *err);
/* `path` if it is absolute, else that path from `dir`. The caller frees it. */
char *path_from(const char *dir, const char *path);
