/* Replaces secrets in commands' output with asterisks, byte for byte, before it is kept or sent. It guards against a
 * slip, not against a program that encodes them. The secrets are the same for all of init, and stay in its memory. */
#pragma once

#include "common/base/buf.h"

#define MASKS_MAX 256    /* Past this the oldest is forgotten. */
#define MASK_BYTES_MIN 6 /* A shorter line of a secret would hide too much else. */
#define MASK_HOLD_MS 100 /* Output that ends like the start of a secret waits this long for the rest. */

/* A value of several lines is also masked line by line, since a terminal changes their ends. */
void masks_add(const char *value);
void masks_clear(void);

/* `queue` has just gained `fresh_bytes` at its end. This puts what was held before those, masks them, and holds their
 * end back if it may be the start of a secret. */
void mask_output(struct buf *queue, size_t fresh_bytes, struct buf *held);
void mask_release(struct buf *queue, struct buf *held); /* The rest is not coming. */
