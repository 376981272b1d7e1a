/* One item of a task's trace while its call, or its use of an MCP tool, is under way. It takes from messages only the
 * fields that it knows to be commands, paths and exits; never a file's content, an environment or any output. */
#pragma once

#include "edge/audit/audit.h"

#define TRACE_DETAIL_BYTES_MAX KIB
#define TRACE_PATHS_MAX 16

/* All is copied. */
struct trace_subject {
    const char *tenant, *task, *name;
    const char *principal; /* NULL for the task's own token. */
    struct slice identity; /* What a retry has in common with it, besides its name. Default its first request. */
};

struct trace;
struct trace *trace_new(struct audit *audit, const struct trace_subject *subject);
void trace_count(struct trace *trace); /* It has been admitted, and counts as a tool call. */
/* These are for each call that belongs to it. One that changes something is written down before its owner gets it. */
void trace_take_request(struct trace *trace, const struct method *method, const void *request);
void trace_begin_call(struct trace *trace, const struct method *method);
void trace_take_response(struct trace *trace, const struct method *method, struct slice packed);
void trace_add_request_bytes(struct trace *trace, uint64_t bytes);
void trace_end(struct trace *trace, const struct err *err); /* NULL for success. Frees it. Accepts a NULL trace. */
