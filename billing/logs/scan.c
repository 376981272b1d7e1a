#include "billing/logs/scan.h"

#include "proto/wire/caller.h"

#include <inttypes.h>
#include <strings.h>
#include <sys/param.h>

/* An entry's id is when it was stored, which is after it ended, if the two clocks differ by no more than this. */
#define CLOCK_SLACK_MS 60000

enum log_kind scan_kind(const struct call *call) {
    return call_method(call)->id == METHOD_VISIT_LIST ? LOG_ACCESS : LOG_EGRESS;
}

int scan_span(const struct billing *billing, const struct call *call, const void *request, struct span *span,
              struct err *err) {
    *span = (struct span){ .end_us = INT64_MAX };
    if (span_read(message_get_message(request, "start_time"), message_get_message(request, "end_time"), span, err) < 0)
        return -1;
    int64_t now_ms = clock_wall_us() / 1000;
    uint64_t retention_ms = MIN(billing->settings->logs[scan_kind(call)].retention_ms, (uint64_t)now_ms);
    span->start_us = MAX(span->start_us, (now_ms - (int64_t)retention_ms) * 1000);
    return 0;
}

void scan_start(struct lister *lister, struct span span, const char *after, bool newest_first, redis_reply_fn *found,
                void *ctx) {
    scoped(drop_mem) char *key = log_key(scan_kind(lister->call), call_header(lister->call)->tenant),
                          *oldest = mem_printf("%" PRId64, MAX(span.start_us / 1000 - CLOCK_SLACK_MS, 0)),
                          *from = *after ? mem_printf("(%s", after) : NULL,
                          *count = mem_printf("%zu", lister->read_count + 1);
    struct redis *redis = lister->billing->redis;
    if (newest_first)
        redis_call(redis, found, ctx, "XREVRANGE", key, from ?: "+", oldest, "COUNT", count);
    else
        redis_call(redis, found, ctx, "XRANGE", key, from ?: oldest, "+", "COUNT", count);
}

bool scan_wants(const struct lister *lister, struct span span, const void *line) {
    const void *request = lister->request;
    const CallHeader *caller = call_header(lister->call);
    const char *workspace = message_get_string(request, "workspace"), *route = message_get_string(request, "route"),
               *project = message_get_string(request, "project"), *id = message_get_string(line, "workspace_id"),
               *token_id = message_get_string(request, "token_id");
    int64_t time_us = 0;
    struct err invalid;
    return timestamp_to_us(message_get_message(line, "time"), "time", &time_us, &invalid) == 0 &&
           time_us >= span.start_us && time_us < span.end_us &&
           caller_reaches(caller, caller->tenant, message_get_string(line, "project"), id) &&
           (!*token_id || text_equal(token_id, message_get_string(line, "token_id"))) &&
           (!message_get_number(request, "only_pages") || message_get_number(line, "page")) &&
           (!*route || strcasecmp(route, message_get_string(line, "route")) == 0) &&
           (!*project || text_equal(project, message_get_string(line, "project"))) &&
           (!*workspace || text_equal(workspace, message_get_string(line, "workspace")) || text_equal(workspace, id)) &&
           !(message_get_number(request, "only_denied") && text_equal(message_get_string(line, "reason"), "ALLOWED"));
}
