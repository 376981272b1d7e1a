/* What the proxy decides: which fields pass each way, and what may be sent twice. No I/O. */
#pragma once

#include "common/net/exchange.h"
#include "edge/directory/catalog.h"

#define FORWARDING_FIELDS 4

/* A head on its way through. It borrows from the one that it was made from. */
struct passed_head {
    struct http_head head;
    struct http_field fields[HTTP_FIELDS_MAX + FORWARDING_FIELDS];
    char forwarded[512];
};

/* The request as the app gets it: without any token of ours, and with only our word on where it came from. */
void policy_request_head(const struct http_head *request, const char *client_address, bool public,
                         const struct catalog *catalog, struct passed_head *out);
/* The response as the client gets it. */
int policy_response_head(const struct http_head *request, const struct http_head *response, struct passed_head *out,
                         struct err *err);

bool policy_is_safe_method(const char *method);
/* Whether the response opens a connection that keeps its workspace awake only while bytes pass. */
bool policy_may_be_silent(const struct http_head *response);
/* The status with which the proxy itself reports this error. */
int policy_status(const struct err *err);
