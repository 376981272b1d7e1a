/* Gunzip: a stream of one or more gzip members, inflated piece by piece. libarchive's own filter would do, but that it
 * ignores the checksum, and so unpacks a damaged archive without a word.
 * Owns: zlib's state and one buffer. No I/O. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

struct gunzip;

struct gunzip *gunzip_new(void);
/* Takes some of *in, and gives what came of it, valid until the next call. That is empty only if all of *in is used. */
int gunzip_next(struct gunzip *gunzip, struct slice *in, struct slice *ret_out, struct err *err);
/* At the end of the input: fails if that was inside a member. */
int gunzip_finish(const struct gunzip *gunzip, struct err *err);
void gunzip_free(struct gunzip *gunzip); /* Accepts NULL. */
