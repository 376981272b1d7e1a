/* Visits: the access log. Each second it writes what has ended since the last into the audit log's journal, as one
 * record for each tenant. Past so many lines, a tenant's requests are only added up, by route and status, so the log
 * costs the same however busy a route is. */
#pragma once

#include "edge/audit/audit.h"

#define VISITS_LINES_PER_S 100
#define VISITS_SUMS_PER_S 100 /* Past that, requests are added up by status alone. */
#define VISITS_TEXT_BYTES_MAX 256

/* All is borrowed, and no string is NULL. */
struct visit {
    const Bothy__Internal__V1__WorkspaceListing *workspace;
    const char *route, *method, *path, *address, *user_agent, *token_id;
    uint32_t port, status;
    bool is_page;
    enum err_reason reason;
    uint64_t request_bytes, response_bytes, duration_ms;
};

struct visits;
struct visits *visits_new(struct loop *loop, struct audit *audit); /* Borrows it. */
void visits_free(struct visits *visits);                           /* Writes what is left. Accepts NULL. */
void visits_note(struct visits *visits, const struct visit *visit);
