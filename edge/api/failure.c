#include "edge/api/failure.h"

#include "common/base/mem.h"
#include "proto/json.h"

#include <stdio.h>

static const int statuses[] = {
    [CODE_CANCELED] = 499,
    [CODE_UNKNOWN] = 500,
    [CODE_INVALID_ARGUMENT] = 400,
    [CODE_DEADLINE_EXCEEDED] = 504,
    [CODE_NOT_FOUND] = 404,
    [CODE_ALREADY_EXISTS] = 409,
    [CODE_PERMISSION_DENIED] = 403,
    [CODE_RESOURCE_EXHAUSTED] = 429,
    [CODE_FAILED_PRECONDITION] = 400,
    [CODE_ABORTED] = 409,
    [CODE_OUT_OF_RANGE] = 400,
    [CODE_UNIMPLEMENTED] = 501,
    [CODE_INTERNAL] = 500,
    [CODE_UNAVAILABLE] = 503,
    [CODE_DATA_LOSS] = 500,
    [CODE_UNAUTHENTICATED] = 401,
};

void failure_add_fields(struct failure_fields *fields, const struct err *err) {
    fields->items[fields->count++] = (struct http_field){ REASON_FIELD, err_reason_name(err->reason) };
    if (!err->retry_after_ms) return;
    (void)snprintf(fields->retry_s, sizeof fields->retry_s, "%u", (err->retry_after_ms - 1) / 1000 + 1);
    (void)snprintf(fields->retry_ms, sizeof fields->retry_ms, "%u", err->retry_after_ms);
    fields->items[fields->count++] = (struct http_field){ "retry-after", fields->retry_s };
}

json_t *failure_json(const struct err *err) {
    json_t *json = json_pack("{ss ss ss}", "code", err_code_name(err_code(err->reason)), "message", err->text, "reason",
                             err_reason_name(err->reason));
    if (err->retry_after_ms) json_object_set_new(json, "retryAfterMs", json_integer(err->retry_after_ms));
    return json;
}

int failure_status(const struct err *err) { return statuses[err_code(err->reason)]; }

void failure_reply(struct http_exchange *exchange, int status, const struct err *err, const struct http_field *extra) {
    struct failure_fields fields = { { { "content-type", "application/json" }, { "cache-control", "no-store" } }, 2 };
    if (status == 401) fields.items[fields.count++] = (struct http_field){ "www-authenticate", FAILURE_CHALLENGE };
    if (extra) fields.items[fields.count++] = *extra;
    failure_add_fields(&fields, err);
    scoped(buf_free) struct buf body = { 0 };
    json_append(&body, failure_json(err));
    buf_append(&body, slice_str("\n"));
    http_reply(exchange, status, (struct http_fields){ fields.items, fields.count }, buf_slice(&body));
}
