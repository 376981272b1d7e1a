/* Admission: whether a call, or a request to a route, may go ahead. It is decided here and nowhere else, at the start
 * and again whenever something that it rests on changes. No I/O. */
#pragma once

#include "common/crypto.h"
#include "edge/directory/catalog.h"
#include "proto/wire/method.h"

/* What a request says of itself. No string is NULL. */
struct claim {
    struct sha256_hex token_hash; /* Empty if it has no token. */
    const struct method *method;  /* NULL for a request to a route. */
    const char *header_tenant;
    /* Until a call's first message has come, it is judged on what is above. */
    bool has_message;
    const char *message_tenant;
    /* A call's id or name, if its owner is that workspace's node. An automatic route's id. For a named route, the one
     * that the request was admitted to, so that it can end there after the name has moved on. */
    const char *workspace;
    uint32_t port;     /* An automatic route's. */
    const char *route; /* The name of any other. */
    size_t turn;       /* Chooses among that one's replicas. */
};

/* When the decision is made. */
struct moment {
    int64_t wall_us;
    bool cut_off;         /* The scheduler has been away so long that any token may have been revoked. */
    bool token_was_known; /* So if it is unknown now, it has been revoked. */
};

/* What the decision found, as far as it got. It points into the catalog and the claim. */
struct admission {
    const TokenListing *token; /* NULL for a public route too, which does not look at it. */
    /* A token's own, or else the one that an operator's key acts for or that owns a route. May be NULL. */
    const char *tenant;
    const TenantListing *payer; /* In whose share it counts. NULL for the operator's. */
    const WorkspaceListing *workspace;
    /* Of a route, even if the request is refused. Each may be NULL. */
    const WorkspaceListing *target;
    const PortListing *route;
    bool public;
    bool unknown; /* It is refused for something that the catalog lacks, and that may have been made a moment ago. */
};

/* Fills *out whatever the result. */
int admission_decide(const struct catalog *catalog, const struct claim *claim, struct moment moment,
                     struct admission *out, struct err *err);

/* Whether, with a task's token, it is work on the workspace rather than a word about the task or the token. */
bool admission_is_tool_call(const struct method *method);

/* Who is calling, for a call's owner. It borrows from both; `tenant` may be NULL. */
Bothy__Internal__V1__CallHeader admission_header(const TokenListing *token, const char *tenant);

/* The token in an Authorization header, or NULL. Accepts NULL. */
const char *admission_bearer(const char *authorization);
/* What is kept of a request's token. Accepts NULL, for none, which gives empty text. */
struct sha256_hex admission_hash(const char *token);
