/* URLs signed by AWS's Signature Version 4. Pure. */
#pragma once

#include "common/base/map.h"

#include <stdint.h>

struct signer {
    const char *origin; /* "https://HOST[:PORT]" */
    const char *region, *key_id, *secret;
};

/* `path` starts with a slash, and `parameters` maps names to values; neither is escaped. The caller frees the URL. */
char *signature_url(const struct signer *signer, const char *verb, const char *path, const struct map *parameters,
                    int64_t now_s, unsigned lifetime_s);
