/* The boundary with the caller: reading option structs of any age, and writing errors.
 * A new field of an option struct must start past the struct's old size, since old programs leave padding unset. */
#pragma once

#include "common/base/err.h"

#include <bothy.h>

/* Copies `given`, which may be NULL, into *out. Fields that an older program lacks become zero; a newer program's
 * fields must be zero, so that nothing it asked for is silently ignored. */
#define options_read(out, given, err) options_read_sized(out, sizeof *(1 ? (out) : (given)), given, err)
int options_read_sized(void *out, size_t out_size, const void *given, struct err *err);

/* Fills *error unless that is NULL, and returns -1. */
int error_publish(const struct err *err, struct bothy_error *error);

static inline bool is_set(const char *text) { return text && text[0]; }
