#include "billing/usage/query.h"

#include "common/base/mem.h"

static const uint64_t period_seconds[] = {
    [BOTHY__V1__USAGE_PERIOD__USAGE_PERIOD_UNSPECIFIED] = 1,
    [BOTHY__V1__USAGE_PERIOD__USAGE_PERIOD_SECOND] = 1,
    [BOTHY__V1__USAGE_PERIOD__USAGE_PERIOD_MINUTE] = 60,
    [BOTHY__V1__USAGE_PERIOD__USAGE_PERIOD_HOUR] = SECONDS_PER_HOUR,
    [BOTHY__V1__USAGE_PERIOD__USAGE_PERIOD_DAY] = SECONDS_PER_DAY,
};

/* The first second that starts at or after the time. */
static uint64_t second_from(int64_t wall_us) { return wall_us > 0 ? (uint64_t)(wall_us - 1) / US_PER_S + 1 : 0; }

int span_read(const Google__Protobuf__Timestamp *start, const Google__Protobuf__Timestamp *end, struct span *span,
              struct err *err) {
    if (timestamp_to_us(start, "start_time", &span->start_us, err) < 0 ||
        timestamp_to_us(end, "end_time", &span->end_us, err) < 0)
        return -1;
    if (!start || !end || span->start_us <= span->end_us) return 0;
    return err_set(err, ERR_INVALID_ARGUMENT, 0, "the start, %s, is after the end, %s; swap them",
                   clock_format(span->start_us).text, clock_format(span->end_us).text);
}

int query_from_request(const Bothy__V1__UsageServiceExportRequest *request,
                       const Bothy__Internal__V1__CallHeader *caller, int64_t now_us, struct query *ret_query,
                       struct err *err) {
    if ((unsigned)request->period >= COUNT_OF(period_seconds))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "period %d is unknown; ask for seconds, minutes, hours or days",
                       (int)request->period);
    if ((unsigned)request->format > BOTHY__V1__USAGE_FORMAT__USAGE_FORMAT_JSONL)
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "format %d is unknown; ask for CSV or JSON Lines",
                       (int)request->format);
    struct span span = { .end_us = now_us };
    if (span_read(request->start_time, request->end_time, &span, err) < 0) return -1;
    *ret_query = (struct query){ .tenant = caller->tenant,
                                 .project = request->project,
                                 .workspace = *request->workspace ? request->workspace : caller->only_workspace_id,
                                 .caller = caller,
                                 .start_second = second_from(span.start_us),
                                 .end_second = second_from(span.end_us),
                                 .period_seconds = period_seconds[request->period],
                                 .format = request->format };
    return 0;
}
