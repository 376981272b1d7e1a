/* The images that every cluster on this machine shares. */
#pragma once

#include "common/base/err.h"

/* Succeeds if it is there, or if all that it takes to make it is. */
int image_check(struct err *err);
/* Makes it if it is missing, which takes minutes. */
int image_ensure(struct err *err);
/* The same for `data` or `browser`. 1 if it was missing. */
int image_add(const char *name, struct err *err);
