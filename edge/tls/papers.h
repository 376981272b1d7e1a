/* What ACME has us sign: requests as JWS (RFC 7515), certificate requests, and the certificate that answers a
 * tls-alpn-01 challenge (RFC 8737). Every key is P-256. No I/O. OpenSSL fails at these only for lack of memory, so they
 * abort then. What they return is the caller's to free. */
#pragma once

#include "common/base/buf.h"
#include "common/net/tls.h"

#include <jansson.h>

EVP_PKEY *papers_new_key(void);
EVP_PKEY *papers_read_key(struct slice pem); /* NULL if that is no such key. */
void papers_write_key(EVP_PKEY *key, struct buf *out);

/* `account` is its URL, or NULL to name the key itself. A NULL payload makes a request that only reads. */
char *papers_sign(EVP_PKEY *key, const char *account, const char *nonce, const char *url, const json_t *payload);
char *papers_request(EVP_PKEY *key, const char *name); /* In base64url. */

/* The two answers to a challenge with that token. */
char *papers_dns_answer(EVP_PKEY *account_key, const char *token);
struct identity papers_tls_answer(EVP_PKEY *account_key, const char *token, const char *name);
