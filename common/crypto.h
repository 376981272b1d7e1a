/* Randomness, hashes and base64, from OpenSSL. */
#pragma once

#include "common/base/buf.h"

#define ID_CHARS 20
#define SHA256_BYTES 32

void crypto_random(void *out, size_t len);
/* Fills it with `chars` random characters from a-z and 0-9, and a NUL. */
void crypto_random_word(char *out, size_t chars);

struct sha256_hex {
    char text[2 * SHA256_BYTES + 1];
};
struct sha256_hex crypto_sha256_hex(struct slice bytes);

struct sha256 {
    uint8_t bytes[SHA256_BYTES];
};
struct sha256 crypto_hmac(struct slice key, struct slice message);

/* "bothy_", a 12-character id, "_", and 40 secret characters (160 bits or more, so a plain hash protects it). */
#define TOKEN_ID_CHARS 12
struct token_secret {
    char id[TOKEN_ID_CHARS + 1];
    char text[6 + TOKEN_ID_CHARS + 1 + 40 + 1];
};
struct token_secret crypto_new_token(void);
/* The same token for the same key and id, which nobody without the key can guess. */
struct token_secret crypto_derive_token(const char *key, const char *id);

void base64_encode(struct slice bytes, struct buf *out);
void base64_encode_url(struct slice bytes, struct buf *out); /* With "-" and "_", and no padding. */
/* Either alphabet, padded or not. */
bool base64_decode(struct slice text, struct buf *out);
