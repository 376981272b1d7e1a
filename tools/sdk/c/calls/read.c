/* Output that a workspace keeps: ProcessService/Read and ServiceService/Read, whose fields have the same names. */
#include "tools/sdk/c/calls/job.h"
#include "tools/sdk/c/calls/persist.h"
#include "tools/sdk/c/core/member.h"

struct reader {
    struct bothy *client;
    enum method_id method;
    void *request; /* Its offsets move with the stream. */
    bothy_output_fn *on_output;
    void *context;
    struct attempt attempt;
    bool exited;
};

static void describe(struct pool *pool, const void *message, const void *response, void *item) {
    struct bothy_output *output = item;
    const Bothy__V1__OutputPart *out = message_get_message(message, "stdout");
    const Bothy__V1__OutputPart *part = out ?: message_get_message(message, "stderr");
    if (part)
        *output = (struct bothy_output){ out ? BOTHY_STDOUT : BOTHY_STDERR, part->content.data, part->content.len,
                                         part->offset_bytes, part->dropped_bytes };
    output->data = output->data ?: "";
    output->exited = result_member(pool, message_get_message(message, "exited"), &exit_type);
}

static const struct result_type output_type = { sizeof(struct bothy_output), describe };

static int deliver(void *ctx, const void *response, struct err *err) {
    struct reader *reader = ctx;
    const struct bothy_output *output = result_part(response, &output_type);
    attempt_note(&reader->attempt, output->stream != 0);
    if (output->stream) {
        const char *offset = output->stream == BOTHY_STDOUT ? "stdout_offset_bytes" : "stderr_offset_bytes";
        MEMBER(reader->request, offset, uint64_t) = output->offset_bytes + output->size;
    }
    reader->exited |= output->exited != NULL;
    return result_handed(output, output->stream || output->exited ? reader->on_output(reader->context, output) : 0,
                         err);
}

static int read_once(void *ctx, struct err *err) {
    struct reader *reader = ctx;
    bool follow = member_flag(reader->request, "follow");
    if (client_begin(reader->client, reader->method, reader->request, err) < 0) return -1;
    if (follow) client_allow(reader->client, WORK_UNBOUNDED);
    if (client_each(reader->client, deliver, reader, err) < 0)
        return reader->exited && err->reason != ERR_CANCELED ? 0 : -1;
    if (reader->exited || !follow || reader->method == METHOD_SERVICE_READ) return 0;
    return err_set(err, ERR_UNAVAILABLE, 0, "the output ended before the command did; read it again");
}

static int read_all(struct reader *reader, const struct bothy_read_options *given, struct bothy_error *error) {
    struct bothy_read_options options;
    struct err err;
    if (options_read(&options, given, &err) < 0) return client_end(reader->client, -1, &err, error);
    MEMBER(reader->request, "stdout_offset_bytes", uint64_t) = options.stdout_offset_bytes;
    MEMBER(reader->request, "stderr_offset_bytes", uint64_t) = options.stderr_offset_bytes;
    MEMBER(reader->request, "follow", protobuf_c_boolean) = options.follow;
    return persist(reader->client, &reader->attempt, read_once, reader, error);
}

int bothy_process_read(struct bothy *client, const char *workspace, const char *process_id,
                       const struct bothy_read_options *options, bothy_output_fn *on_output, void *context,
                       struct bothy_error *error) {
    Bothy__V1__ProcessServiceReadRequest request = BOTHY__V1__PROCESS_SERVICE_READ_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.process_id = (char *)process_id;
    return read_all(&(struct reader){ client, METHOD_PROCESS_READ, &request, on_output, context }, options, error);
}

int bothy_service_read(struct bothy *client, const char *workspace, const char *service,
                       const struct bothy_read_options *options, bothy_output_fn *on_output, void *context,
                       struct bothy_error *error) {
    Bothy__V1__ServiceServiceReadRequest request = BOTHY__V1__SERVICE_SERVICE_READ_REQUEST__INIT;
    request.workspace = (char *)workspace;
    request.service = (char *)service;
    return read_all(&(struct reader){ client, METHOD_SERVICE_READ, &request, on_output, context }, options, error);
}
