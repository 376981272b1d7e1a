/* An error as HTTP clients see it, in Connect's form: {"code":"not_found","message":"...","reason":"..."}. */
#pragma once

#include "common/net/exchange.h"

#include <jansson.h>

#define REASON_FIELD "bothy-reason"
#define FAILURE_CHALLENGE "Bearer realm=\"bothy\"" /* What a 401 has in WWW-Authenticate. */

/* The fields of a head or of trailers that tell of a failure. Start it with at most five. */
struct failure_fields {
    struct http_field items[8];
    size_t count;
    char retry_s[12], retry_ms[12];
};
/* Adds the reason, and Retry-After if the error says when to try again; that also sets `retry_ms`. */
void failure_add_fields(struct failure_fields *fields, const struct err *err);

json_t *failure_json(const struct err *err); /* The caller owns it. */
int failure_status(const struct err *err);   /* The HTTP status that Connect gives its code. */

/* A whole response, with the `extra` field unless that is NULL. Closes the exchange. */
void failure_reply(struct http_exchange *exchange, int status, const struct err *err, const struct http_field *extra);
