/* Digests as OCI writes them: "sha256:" and 64 hex digits. */
#pragma once

#include "common/base/buf.h"

struct digest {
    char text[sizeof "sha512:" + 128];
};

struct digest digest_of(struct slice bytes);
const char *digest_digits(const char *text); /* Which are then safe in a path; or NULL if it is none. Accepts NULL. */

/* For bytes that come in parts. A zeroed one is ready, for SHA-256. */
struct hasher {
    bool is_sha512; /* Which a registry may use. */
    struct evp_md_ctx_st *context;
};
void hasher_add(struct hasher *hasher, struct slice bytes);
struct digest hasher_finish(struct hasher *hasher); /* It is ready again. */
void hasher_free(struct hasher *hasher);            /* Fits scoped(). */
