/* An invitation as one word: all that a new node needs to reach its cluster, trust it, and be let in. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"
#include "tools/sdk/c/include/bothy.h"

char *invitation_pack(const struct bothy_settings *settings, const char *secret,
                      struct err *err); /* For free(), or NULL. */

/* The strings lie in `text`, which the caller frees after a failure too. `authority` is PEM, or "". */
struct invitation {
    struct buf text;
    const char *url, *secret, *authority;
};
int invitation_unpack(const char *word, struct invitation *invitation, struct err *err);
