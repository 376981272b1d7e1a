/* TLS settings, shared by many connections: TLS 1.2 with forward secrecy and AEAD ciphers, or TLS 1.3.
 * They must outlive the servers and clients that use them. */
#pragma once

#include "common/base/err.h"

#include <openssl/x509.h>
#include <stdbool.h>

struct tls;

/* A certificate with its chain and key. It never changes, so any thread may use it. */
struct identity {
    X509 *certificate;
    STACK_OF(X509) * chain;
    EVP_PKEY *key;
};
/* From PEM files: the chain, leaf first, and its key. They may be one file. */
int identity_load(const char *certificate_file, const char *private_key_file, struct identity *ret_identity,
                  struct err *err);
struct identity identity_share(const struct identity *identity); /* Free both. */
void identity_free(struct identity *identity);                   /* Leaves it zeroed, and accepts that. */

/* Gives an identity for the callee to free, or a zeroed one to refuse the handshake. `name` is the one that the client
 * asks for, or "". `for_acme`: the client is an authority that checks a tls-alpn-01 challenge (RFC 8737). */
typedef struct identity tls_choose_fn(void *ctx, const char *name, bool for_acme);
/* Asks at each handshake, on that connection's thread. Offers h2 and http/1.1. */
struct tls *tls_server_new(tls_choose_fn *choose, void *ctx, struct err *err);
/* Trusts only the authorities in that PEM file; with NULL or "", the system's. Always verifies chain and name. */
struct tls *tls_client_new(const char *ca_file, struct err *err);
void tls_free(struct tls *tls); /* Accepts NULL. */
