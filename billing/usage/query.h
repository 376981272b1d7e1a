/* What an export asks for: a request that has been checked against its caller, with the defaults filled in. */
#pragma once

#include "billing/usage/row.h"
#include "proto/wire/message.h"

struct span {
    int64_t start_us, end_us;
};
/* From a request's `start_time` and `end_time`. One that is absent leaves its part of *span as it was. */
int span_read(const Google__Protobuf__Timestamp *start, const Google__Protobuf__Timestamp *end, struct span *span,
              struct err *err);

struct query {
    const char *tenant, *project, *workspace;      /* Borrowed from the arguments below. Empty means all. */
    const Bothy__Internal__V1__CallHeader *caller; /* Whatever else is asked, no row is beyond its limits. */
    uint64_t start_second, end_second;             /* The end is exclusive. */
    uint64_t period_seconds;
    UsageFormat format;
};

/* The tenant is the header's: the edge has dealt with the request's. */
int query_from_request(const Bothy__V1__UsageServiceExportRequest *request,
                       const Bothy__Internal__V1__CallHeader *caller, int64_t now_us, struct query *ret_query,
                       struct err *err);
