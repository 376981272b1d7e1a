/* The names and labels that clients give to things, whichever program keeps those. Pure.
 * `what` completes the sentence "... cannot be": "a snapshot's name". */
#pragma once

#include "proto/wire/message.h"

#define NAME_CHARS_MAX 63
#define LABELS_MAX 32
#define TEXT_BYTES_MAX 256

/* Letters and digits, and after the first of them any of `marks`. */
int name_check_with_marks(const char *what, const char *name, const char *marks, struct err *err);
int name_check(const char *what, const char *name, struct err *err);
int name_check_text(const char *what, const char *text, struct err *err); /* A label's value, a token's name. */
int name_check_labels(struct message_pair *const *labels, size_t count, struct err *err);
