/* The envelope that gRPC and Connect's streams put round each message: flags, a 32-bit big-endian length, the bytes. */
#pragma once

#include "common/net/exchange.h"

#define ENVELOPE_HEAD_BYTES 5

enum envelope_flags { ENVELOPE_PLAIN = 0, ENVELOPE_COMPRESSED = 1, ENVELOPE_END_OF_STREAM = 2 };

/* Reads the head of a client's envelope from the front of `in`: 1 with its message's length, 0 if more bytes are
 * needed, or -1. */
int envelope_parse_head(struct slice in, size_t *ret_len, struct err *err);
void envelope_append(struct buf *out, enum envelope_flags flags, struct slice payload);
void envelope_send(struct http_exchange *exchange, enum envelope_flags flags, struct slice payload);
