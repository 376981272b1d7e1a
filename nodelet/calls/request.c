#include "nodelet/calls/request.h"

#include "nodelet/calls/manner.h"
#include "nodelet/calls/parts.h"
#include "proto/tree/reader.h"

typedef Bothy__V1__ProcessServiceAttachRequest AttachRequest;

static const char *const offset_fields[2] = { "stdout_offset_bytes", "stderr_offset_bytes" };

static bool starts_command(enum method_id method) {
    return method == METHOD_PROCESS_EXEC || method == METHOD_PROCESS_START;
}

static int take_wait(struct request *request, struct audit *audit, struct err *err) {
    const WaitRequest *wait = request->message;
    audit->awaits_exit = !wait->port && !wait->output_pattern[0];
    return duration_to_ms(wait->timeout, "timeout", &request->allowance.wall_ms, err);
}

static int take_download(struct request *request, struct audit *audit, struct err *err) {
    const DownloadRequest *download = request->message;
    if (!download->path[0]) return err_set(err, ERR_INVALID_ARGUMENT, 0, "`path` is empty; name a file or a directory");
    audit->root = request->download_root = tree_root_name(download->path);
    return 0;
}

static void take_reading(const struct request *request, struct audit *audit) {
    for (size_t i = 0; i < COUNT_OF(offset_fields); i++)
        audit->next_offsets[i] = *(uint64_t *)member_named(request->message, offset_fields[i]);
    const protobuf_c_boolean *follow = member_named(request->message, "follow");
    audit->follows = !follow || *follow;
    audit->awaits_exit = audit->follows && audit->method != METHOD_SERVICE_READ;
}

int request_take(struct request *request, struct slice packed, struct audit *audit, struct err *err) {
    const struct method *read_as = method_get(starts_command(audit->method) ? METHOD_PROCESS_EXEC : audit->method);
    if (!(request->message = message_unpack(method_request(read_as), packed, err))) return -1;
    if (starts_command(audit->method)) return command_check(request->message, &request->allowance, err);
    if (audit->method == METHOD_PROCESS_WAIT) return take_wait(request, audit, err);
    if (audit->method == METHOD_FILE_DOWNLOAD) return take_download(request, audit, err);
    if (audit->method == METHOD_FILE_READ)
        audit->content_bytes_max = ((const Bothy__V1__FileServiceReadRequest *)request->message)->length_bytes;
    if (reads_output(audit->method)) take_reading(request, audit);
    return 0;
}

int request_complete(struct request *request, enum method_id method, const struct image *image,
                     const Bothy__Internal__V1__Placement *placement, const Bothy__Internal__V1__Charter *charter,
                     struct err *err) {
    request->default_user = image->user;
    return starts_command(method)
               ? command_complete(request->message, image, placement, charter, &request->command, err)
               : 0;
}

struct sha256_hex request_retry_key(const struct request *request, const char *callers_key) {
    scoped(drop_mem) char *both = mem_printf("%s/%s", command_digest(request->message).text, callers_key);
    return crypto_sha256_hex(slice_str(both));
}

static void send_command(const struct request *request, struct call *init) {
    const ExecRequest *given = request->message;
    call_send_bytes(init, buf_slice(&request->command));
    ExecRequest input = EXEC_REQUEST_INIT;
    input.stdin = given->stdin;
    input.close_stdin = given->close_stdin;
    if (call_method(init)->id == METHOD_PROCESS_EXEC && (input.stdin.len || input.close_stdin))
        parts_send(init, &input);
}

static void send_as_user(const struct request *request, struct call *init) {
    scoped(drop_mem) void *complete = shallow_copy(request->message);
    char **user = member_named(complete, "user");
    if (user && !**user) *user = request->default_user;
    parts_send(init, complete);
}

static void *part_to_repeat(enum method_id method, const void *message) {
    if (method != METHOD_PROCESS_ATTACH)
        return manner_of(method)->repeatable || method == METHOD_PROCESS_WAIT ? message_clone(message) : NULL;
    AttachRequest bare = BOTHY__V1__PROCESS_SERVICE_ATTACH_REQUEST__INIT;
    bare.process_id = ((const AttachRequest *)message)->process_id;
    return message_clone(&bare);
}

void request_send(struct request *request, struct call *init) {
    enum method_id method = call_method(init)->id;
    starts_command(method) ? send_command(request, init) : send_as_user(request, init);
    scoped(drop_message) void *sent = request->message;
    request->message = part_to_repeat(method, sent);
    buf_free(&request->command);
}

void request_repeat(const struct request *request, const struct audit *audit, struct call *init) {
    scoped(drop_mem) void *rest = shallow_copy(request->message);
    for (size_t i = 0; reads_output(audit->method) && i < COUNT_OF(offset_fields); i++)
        *(uint64_t *)member_named(rest, offset_fields[i]) = audit->next_offsets[i];
    call_send(init, rest);
    call_finish(init);
}

void request_free(struct request *request) {
    message_free(request->message);
    buf_free(&request->command);
    free(request->download_root);
}
