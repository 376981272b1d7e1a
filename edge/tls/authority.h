/* An account with an ACME authority (RFC 8555), and the signed requests that it makes. Every call blocks.
 * Threads: one at a time. */
#pragma once

#include "edge/tls/papers.h"

#include <stdatomic.h>

#define AUTHORITY_ANSWER_BYTES_MAX (256 * KIB)
#define AUTHORITY_WAIT_S 30

/* Set the first five, which are borrowed, and zero the rest. */
struct authority {
    const char *directory_url, *ca_file, *email; /* The last two may be "". */
    EVP_PKEY *key;
    const atomic_bool *stopping; /* Ends any request soon. */
    json_t *directory;
    char *account, *nonce;
};
void authority_forget(struct authority *authority); /* Frees what it has learnt, and leaves it ready. */

struct authority_answer {
    struct buf body;
    json_t *json; /* NULL if the body is none. */
    char *location;
};
void authority_answer_free(struct authority_answer *answer); /* Fits scoped(), and leaves it ready. */

/* Finds the account of the key, or makes it, which agrees to the authority's terms. Does nothing the second time. */
int authority_sign_in(struct authority *authority, struct err *err);
/* A string in one of the authority's objects, or "". */
const char *authority_text(const json_t *object, const char *name);
/* Takes the payload, which is NULL to read. Replaces *answer, into which `url` may point. */
int authority_ask(struct authority *authority, const char *url, json_t *payload, struct authority_answer *answer,
                  struct err *err);
