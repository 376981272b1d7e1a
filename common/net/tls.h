/* TLS settings, shared by many connections: TLS 1.2 with forward secrecy and AEAD ciphers, or TLS 1.3.
 * They must outlive the servers and clients that use them. */
#pragma once

#include "common/base/err.h"

struct tls;

/* From PEM files: the chain, leaf first, and its key. Offers h2 and http/1.1. */
struct tls *tls_server_new(const char *certificate_file, const char *private_key_file, struct err *err);
/* Trusts only the authorities in that PEM file; with NULL or "", the system's. Always verifies chain and name. */
struct tls *tls_client_new(const char *ca_file, struct err *err);
void tls_free(struct tls *tls); /* Accepts NULL. */
