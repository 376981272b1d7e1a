#include "edge/audit/trace.h"

#include "common/base/clock.h"
#include "edge/audit/entry.h"
#include "proto/wire/field.h"

#include <sys/param.h>

#define PATH_BYTES 256
/* A larger response is content, unless it is the only one. */
#define ENDING_BYTES (16 * KIB)

struct trace {
    struct audit *audit;
    char *tenant, *task;
    Bothy__V1__TraceItem item; /* It owns its strings. */
    char id[ID_CHARS + 1], *paths[TRACE_PATHS_MAX];
    Bothy__V1__ModelTokens tokens;
    struct sha256_hex fingerprint;
    int64_t start_us;
    bool counts, is_written, is_detail_written, in_file;
};

/* A client's text, made fit to be stored. Its lines stay lines. */
static char *clean(const char *text, size_t bytes_max) {
    size_t len = strnlen(text, bytes_max);
    while (len && (text[len] & 0xc0) == 0x80) len--;
    char *copy = mem_copy(text, len);
    entry_cut_secret(copy);
    return copy;
}

static void set_fingerprint(struct trace *trace, struct slice identity) {
    struct sha256 mac = crypto_hmac(slice_str(trace->item.method), identity);
    text_hex(slice_of(mac.bytes, sizeof mac.bytes / 2), trace->fingerprint.text);
}

struct trace *trace_new(struct audit *audit, const struct trace_subject *subject) {
    struct trace *trace = mem_new(struct trace);
    *trace = (struct trace){ audit,
                             mem_strdup(subject->tenant),
                             mem_strdup(subject->task),
                             BOTHY__V1__TRACE_ITEM__INIT,
                             .tokens = BOTHY__V1__MODEL_TOKENS__INIT,
                             .start_us = clock_wall_us() };
    crypto_random_word(trace->item.id = trace->id, ID_CHARS);
    trace->item.kind = BOTHY__V1__TRACE_KIND__TRACE_KIND_CALL;
    trace->item.method = mem_strdup(subject->name);
    trace->item.principal = mem_strdup(subject->principal ?: "");
    trace->item.detail = trace->item.model = NULL;
    trace->item.paths = trace->paths;
    if (subject->identity.len) set_fingerprint(trace, subject->identity);
    return trace;
}

void trace_count(struct trace *trace) { trace->counts = true; }
void trace_add_request_bytes(struct trace *trace, uint64_t bytes) { trace->item.request_bytes += bytes; }

/* `result` is NULL while it runs. What was never admitted may come in a flood, which must not crowd out the rest. */
static void write_down(struct trace *trace, const char *result) {
    Google__Protobuf__Timestamp start = timestamp_from_us(trace->start_us);
    Google__Protobuf__Duration duration = duration_from_ms((uint64_t)MAX(clock_wall_us() - trace->start_us, 0) / 1000);
    Bothy__V1__TraceItem item = trace->item;
    item.time = &start;
    item.duration = result ? &duration : NULL;
    item.result = (char *)(result ?: "STARTED");
    item.detail = item.detail ?: "";
    item.model = item.model ?: "";
    Bothy__Internal__V1__Trace line = BOTHY__INTERNAL__V1__TRACE__INIT;
    line.tenant = trace->tenant;
    line.task = trace->task;
    line.item = &item;
    line.is_tool_call = result && trace->counts;
    line.fingerprint = trace->fingerprint.text;
    Bothy__Internal__V1__Record record = BOTHY__INTERNAL__V1__RECORD__INIT;
    record.time_us = clock_wall_us();
    record.kind_case = BOTHY__INTERNAL__V1__RECORD__KIND_TRACE;
    record.trace = &line;
    (trace->counts || trace->is_written ? audit_write : audit_write_if_room)(trace->audit, &record);
}

/* ---- Requests ---- */

static struct field_values values_of(const ProtobufCMessage *message, const char *name, ProtobufCType type) {
    const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
    return field && field->type == type ? field_values(message, field) : (struct field_values){ 0 };
}

static void add_word(struct buf *line, const char *word) {
    bool is_plain = word[0] && !word[strcspn(word, " \t\n\r'\"\\$`&|;<>()*?[]{}#~!")];
    buf_printf(line, "%s%s", line->len ? " " : "", is_plain ? "" : "'");
    for (; *word && line->len <= TRACE_DETAIL_BYTES_MAX; word++)
        buf_append(line, *word == '\'' ? slice_str("'\\''") : slice_of(word, 1));
    if (!is_plain) buf_append(line, slice_str("'"));
}

static void take_detail(struct trace *trace, const ProtobufCMessage *message) {
    static const char *const names[] = { "shell", "code", "pattern", "url", "text", "summary" };
    struct field_values argv = values_of(message, "argv", PROTOBUF_C_TYPE_STRING);
    scoped(buf_free) struct buf line = { 0 };
    for (size_t i = 0; i < argv.count && line.len <= TRACE_DETAIL_BYTES_MAX; i++)
        add_word(&line, ((char **)argv.first)[i]);
    const char *text = buf_cstr(&line);
    for (size_t i = 0; !text[0] && i < COUNT_OF(names); i++) text = message_get_string(message, names[i]);
    if (text[0] && !trace->item.detail) trace->item.detail = clean(text, TRACE_DETAIL_BYTES_MAX);
}

static void add_path(struct trace *trace, const char *path) {
    if (!path[0]) return;
    trace->item.path_count++;
    if (trace->item.n_paths < TRACE_PATHS_MAX) trace->paths[trace->item.n_paths++] = clean(path, PATH_BYTES);
}

static void take_paths(struct trace *trace, const ProtobufCMessage *request) {
    struct field_values files = values_of(request, "files", PROTOBUF_C_TYPE_MESSAGE);
    const char *path = message_get_string(request, "path");
    bool is_again = trace->item.n_paths && text_equal(trace->paths[trace->item.n_paths - 1], path);
    if (!is_again) add_path(trace, path);
    if (path[0]) add_path(trace, message_get_string(request, "destination"));
    for (size_t i = 0; i < files.count; i++) {
        const Bothy__V1__File *file = ((Bothy__V1__File **)files.first)[i];
        if (!trace->in_file) add_path(trace, file->path);
        trace->in_file = file->more;
    }
}

void trace_take_request(struct trace *trace, const struct method *method, const void *request) {
    if (!trace->fingerprint.text[0]) {
        scoped(buf_free) struct buf packed = { 0 };
        message_pack(request, &packed);
        set_fingerprint(trace, buf_slice(&packed));
    }
    take_detail(trace, message_get_message(request, "spec") ?: request);
    if (method->scope == SCOPE_FILES) take_paths(trace, request);
    trace->item.port = trace->item.port ?: message_get_number(request, "port");
    const Bothy__V1__ModelTokens *tokens =
        method->id == METHOD_TASK_REPORT_TOKENS ? message_get_message(request, "tokens") : NULL;
    if (tokens && !trace->item.tokens) {
        trace->tokens.input = tokens->input;
        trace->tokens.output = tokens->output;
        trace->tokens.cached = tokens->cached;
        trace->item.tokens = &trace->tokens;
        trace->item.model = clean(message_get_string(request, "model"), PATH_BYTES);
    }
}

void trace_begin_call(struct trace *trace, const struct method *method) {
    if (method->effect != EFFECT_CHANGES || (trace->is_written && (trace->is_detail_written || !trace->item.detail)))
        return;
    trace->is_written = true;
    trace->is_detail_written = trace->item.detail;
    write_down(trace, NULL);
}

/* ---- Responses ---- */

void trace_take_response(struct trace *trace, const struct method *method, struct slice packed) {
    trace->item.response_bytes += packed.len;
    if (method->scope != SCOPE_EXEC || (packed.len > ENDING_BYTES && method->shape != SHAPE_UNARY)) return;
    scoped(drop_message) void *response = message_unpack(method_response(method), packed, &(struct err){ 0 });
    if (!response) return;
    const Bothy__V1__Exited *exited =
        message_get_message(message_get_message(response, "process") ?: response, "exited");
    if (exited) trace->item.exit_code = exited->exit_code;
    if (method->id == METHOD_PROCESS_RUN)
        trace->item.exit_code = ((Bothy__V1__ProcessServiceRunResponse *)response)->exit_code;
    bool has_raised = method->id == METHOD_CODE_RUN && message_get_message(response, "error");
    if (has_raised) trace->item.exit_code = 1;
    trace->item.exited |= exited || has_raised || method->id == METHOD_PROCESS_RUN;
}

void trace_end(struct trace *trace, const struct err *err) {
    if (!trace) return;
    write_down(trace, err ? err_reason_name(err->reason) : "OK");
    while (trace->item.n_paths) free(trace->paths[--trace->item.n_paths]);
    char *owned[] = { trace->tenant,         trace->task,        trace->item.method,
                      trace->item.principal, trace->item.detail, trace->item.model };
    for (size_t i = 0; i < COUNT_OF(owned); i++) free(owned[i]);
    free(trace);
}
