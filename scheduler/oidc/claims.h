/* What an OpenID provider's answers say, and whether they can be believed. Pure.
 *
 * An ID token comes only straight from the provider's token endpoint, over verified TLS, so its signature is not
 * checked: OpenID Connect Core 1.0, 3.1.3.7. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

#include <jansson.h>

struct expected {
    const char *issuer, *client_id, *nonce;
    int64_t now_s;
};

int claims_check_discovery(const json_t *document, const char *issuer, struct err *err);
json_t *claims_of_id_token(const char *id_token, const struct expected *expected, struct err *err); /* Or NULL. */
/* The address, which it borrows, if the provider has verified it. */
const char *claims_email(const json_t *claims, struct err *err);
