/* Puts secrets and the workspace's identity on an intercepted request. */
#pragma once

#include "common/base/map.h"
#include "common/net/head.h"
#include "proto/egress/law.h"

#define IDENTITY_HEADER "bothy-identity"

/* A request's fields as they are to be sent. They borrow from the request and the identity. */
struct stamped {
    struct http_fields fields;
    struct map secrets; /* The names of those that it has. */
    struct map set;     /* Ours, by field name. */
};

/* `identity` may be NULL. Whatever the workspace sent under a name that is set here is left out. */
struct stamped stamp_request(const Terms *terms, struct target target, const struct http_head *request,
                             const char *identity);
void stamped_ask_for_plain_reply(struct stamped *stamped); /* One that is not compressed, and so can be read. */
void stamped_free(struct stamped *stamped);                /* Fits scoped(). */
