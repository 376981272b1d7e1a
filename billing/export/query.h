/* What an export or a question of cost asks for: a request that has been checked, with the defaults filled in. Pure. */
#pragma once

#include "billing/price/terms.h"
#include "proto/call.h"

#define GROUPS_MAX 8
#define USAGE_PERIOD(name) BOTHY__V1__USAGE_PERIOD__USAGE_PERIOD_##name
#define USAGE_FORMAT(name) BOTHY__V1__USAGE_FORMAT__USAGE_FORMAT_##name

struct grouping {
    bool is_on, by_project, by_workspace, by_api_key;
    size_t label_count;
    const char *labels[GROUPS_MAX];
};

/* It borrows from its request and its caller. */
struct query {
    const CallHeader *caller; /* Whatever else is asked, no row is beyond its limits. */
    Selection selection;
    bool has_start, has_end;
    struct when start, end;

    /* Only an export has these. */
    Bothy__V1__UsagePeriod period;
    Bothy__V1__UsageFormat format;
    struct grouping grouping;
    const char *invoice;
    uint32_t line;
};

/* Of either method. The tenant is the header's: the edge has dealt with the request's. */
int query_read(const void *request, const CallHeader *caller, struct query *ret_query, struct err *err);
/* In that tenant's calendar. `fallback` has the defaults. */
int query_time(const struct query *query, const struct terms *terms, struct interval fallback,
               struct interval *ret_time, struct err *err);
/* Beside what its selection does. */
bool query_reaches(const struct query *query, const Life *life);
bool query_is_of_whole_tenants(const struct query *query);
