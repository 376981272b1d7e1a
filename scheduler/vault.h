/* The keys that Redis never holds: those that seal secrets, and those that sign workspaces' identities.
 *
 * Both come from `secrets_key_file`, which has a key of 64 hex digits on each line. The first seals and signs. The
 * others still open and are still published, so that a key can be replaced.
 *
 * A sealed value is the version, 1; 4 bytes that tell which key; a 12-byte nonce; and AES-256-GCM's text and tag. The
 * seal covers the secret's description, so whoever can write to Redis cannot send the value to another host. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"
#include "common/crypto.h"
#include <jansson.h>

#define VAULT_KEYS_MAX 8

struct vault;
struct vault *vault_open(const char *key_file, struct err *err);
void vault_free(struct vault *vault); /* Accepts NULL. */

void vault_seal(const struct vault *vault, struct slice description, const char *value, struct buf *out);
/* The value, which the caller frees; or NULL if no key opens it. */
char *vault_unseal(const struct vault *vault, struct slice description, struct slice sealed);
bool vault_is_stale(const struct vault *vault, struct slice sealed); /* Another key than the first sealed it. */

struct sha256 vault_derive(const struct vault *vault, const char *purpose); /* From the first key. */

/* A JSON Web Token, by ES256. Releases the claims. The caller frees it. */
char *vault_sign(const struct vault *vault, json_t *claims);
json_t *vault_key_set(const struct vault *vault); /* RFC 7517. The caller owns it. */
