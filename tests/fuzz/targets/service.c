/* What init reads for a service: a definition's file, and the answer to a readiness check. Input: either. */
#include "nodelet/init/service/definition.h"
#include "nodelet/init/service/status_line.h"
#include "tests/fuzz/support/schema.h"

static void require_stable(const ServiceSpec *spec, bool enabled) {
    struct policy policy = definition_policy(spec);
    require(policy.backoff_ms > 0 && policy.backoff_ms <= policy.max_backoff_ms);
    require(!spec->readiness || !strpbrk(spec->readiness->http_path, " \r\n"));
    scoped(buf_free) struct buf file = { 0 };
    definition_encode(spec, enabled, &file);
    bool read_enabled;
    struct err err;
    scoped(drop_message) ServiceSpec *read = definition_decode(buf_slice(&file), &read_enabled, &err);
    require(read && message_equal(read, spec) && read_enabled == enabled);
}

static void try_definition(struct slice file) {
    bool enabled;
    struct err err;
    scoped(drop_message) ServiceSpec *spec = definition_decode(file, &enabled, &err);
    if (spec) return require_stable(spec, enabled);
    require_sentence(&err);
    require(err.reason == ERR_DATA_LOSS || err.reason == ERR_UNSUPPORTED_VERSION);
}

/* More bytes never change a verdict. */
static void try_response(struct slice response) {
    int status = status_line_parse(response), early = status_line_parse(slice_of(response.ptr, response.len / 2));
    require(status == 0 || status == -1 || (status >= 200 && status <= 999));
    require(early == 0 || early == status);
}

void fuzz(struct slice input) {
    try_response(input);
    try_definition(input);
    /* A mutation seldom keeps the length in the first line right. */
    scoped(buf_free) struct buf file = { 0 };
    buf_printf(&file, "bothy-service %d enabled %zu\n", DEFINITION_VERSION, input.len);
    buf_append(&file, input);
    try_definition(buf_slice(&file));
}
