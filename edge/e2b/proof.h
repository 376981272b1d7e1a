/* The two ways in which a request shows a token without sending it. Each gives that token's hash. No I/O.
 * `key` is directory_lasting_key's. */
#pragma once

#include "common/crypto.h"
#include "edge/directory/catalog.h"

#include <jansson.h>

/* So many lasting tokens are tried for a signed URL that does not say which sandbox it is for. */
#define PROOF_TRIES_MAX 1000

/* A signed URL, which the SDK makes from a sandbox's token. `sandbox` may be empty. */
const TokenListing *proof_of_signature(const struct catalog *catalog, const char *key, const char *sandbox,
                                       const json_t *query, bool writes, int64_t now_us, struct err *err);

/* A volume's token stands for the one that it was given to, for that volume's contents alone. The caller frees it. */
char *proof_for_volume(const char *key, const char *volume_id, const char *token_hash);
int proof_of_volume(const char *key, const char *volume_id, const char *given, struct sha256_hex *ret_hash,
                    struct err *err);
