#include "nodelet/calls/collect.h"

#include "common/base/text.h"
#include "nodelet/calls/first.h"
#include "nodelet/calls/messages.h"

/* A workspace's events and answer are a sandbox's with some fields left out, so this handles both as a sandbox's. */
typedef Bothy__V1__SandboxServiceRunResponse Answer;
#define ANSWER_INIT BOTHY__V1__SANDBOX_SERVICE_RUN_RESPONSE__INIT

struct stream {
    struct buf kept;
    uint64_t dropped_bytes;
};

struct collector {
    struct call *run, *exec;
    bool asked;
    struct stream out, errors;
    /* Protobuf merges messages that follow each other, so each finished part of the answer is packed onto the end. */
    struct buf answer;
    File *file; /* The first part of an output whose last has not come. */
    struct buf content;
};

static void keep(struct stream *stream, ProtobufCBinaryData bytes) {
    size_t room = COLLECT_STREAM_BYTES_MAX - stream->kept.len, kept = bytes.len < room ? bytes.len : room;
    buf_append(&stream->kept, slice_of(bytes.data, kept));
    stream->dropped_bytes += bytes.len - kept;
}

/* Joins a file's parts, since a caller of Run expects each output whole. */
static int keep_output(struct collector *collector, const File *part, struct err *err) {
    File head = *part;
    head.content = bytes_of_slice(slice_of(NULL, 0));
    head.more = false;
    if (!collector->file) collector->file = message_clone(&head);
    buf_append(&collector->content, slice_of_bytes(part->content));
    if (collector->answer.len + collector->content.len > COLLECT_OUTPUTS_BYTES_MAX)
        return err_set(err, ERR_TOO_BIG, 0,
                       "the outputs pass %s at %s, which is all that Run returns; use SandboxService/Exec, which "
                       "streams outputs of any size",
                       text_size(COLLECT_OUTPUTS_BYTES_MAX).text, collector->file->path);
    if (part->more) return 0;
    File whole = *collector->file, *files[] = { &whole };
    whole.content = bytes_of_slice(buf_slice(&collector->content));
    Answer answer = ANSWER_INIT;
    answer.n_outputs = 1;
    answer.outputs = files;
    message_pack(&answer, &collector->answer);
    message_free(take_ptr(&collector->file));
    buf_consume(&collector->content, collector->content.len);
    return 0;
}

static int keep_event(struct collector *collector, struct slice packed, struct err *err) {
    scoped(drop_message) SandboxEvent *event =
        message_unpack(&bothy__v1__sandbox_service_exec_response__descriptor, packed, err);
    if (!event) return -1;
    Answer answer = ANSWER_INIT;
    switch (event->event_case) {
    case SANDBOX_EVENT(STDOUT): keep(&collector->out, event->stdout); return 0;
    case SANDBOX_EVENT(STDERR): keep(&collector->errors, event->stderr); return 0;
    case SANDBOX_EVENT(OUTPUT): return keep_output(collector, event->output, err);
    case SANDBOX_EVENT(EXITED):
        answer.exit_code = event->exited->exit_code;
        answer.interruption = event->exited->interruption;
        answer.n_denials = event->exited->n_denials;
        answer.denials = event->exited->denials;
        answer.n_hosts = event->exited->n_hosts;
        answer.hosts = event->exited->hosts;
        break;
    case SANDBOX_EVENT(MISSING_OUTPUT):
        answer.n_missing_outputs = 1;
        answer.missing_outputs = &event->missing_output;
        break;
    default: answer.sandbox_id = event->sandbox_id;
    }
    message_pack(&answer, &collector->answer);
    return 0;
}

static void send_answer(struct collector *collector) {
    Answer answer = ANSWER_INIT;
    answer.stdout = bytes_of_slice(buf_slice(&collector->out.kept));
    answer.stderr = bytes_of_slice(buf_slice(&collector->errors.kept));
    answer.stdout_dropped_bytes = collector->out.dropped_bytes;
    answer.stderr_dropped_bytes = collector->errors.dropped_bytes;
    message_pack(&answer, &collector->answer);
    call_send_bytes(collector->run, buf_slice(&collector->answer));
}

/* 1 when it has answered, 0 to wait, or -1. */
static int collect(struct collector *collector, struct err *err) {
    struct slice packed;
    if (call_peer_closed(collector->run)) return 1;
    int rc = collector->asked ? 0 : receive_first(collector->run, &packed, err);
    if (rc < 0) return -1;
    if (rc > 0) {
        collector->asked = true;
        call_send_bytes(collector->exec, packed);
        call_finish(collector->exec);
    }
    enum call_event event;
    while ((event = call_receive_bytes(collector->exec, &packed, err)) == CALL_MESSAGE)
        if (keep_event(collector, packed, err) < 0) return -1;
    if (event == CALL_DONE) send_answer(collector);
    return event == CALL_FAILED ? -1 : event == CALL_DONE;
}

static void wake(void *ctx) {
    struct collector *collector = ctx;
    struct err err;
    int rc = collect(collector, &err);
    if (rc == 0) return;
    call_close_like(collector->exec, collector->run);
    call_close(collector->run, rc < 0 ? &err : NULL);
    buf_free(&collector->out.kept);
    buf_free(&collector->errors.kept);
    buf_free(&collector->answer);
    buf_free(&collector->content);
    message_free(collector->file);
    free(collector);
}

struct call *collect_serve(struct call *run, enum method_id exec_method) {
    struct collector *collector = mem_new(struct collector);
    struct call *server;
    collector->run = run;
    collector->exec = call_open(call_loop(run), exec_method, call_header(run), &server);
    call_watch(run, wake, collector);
    call_watch(collector->exec, wake, collector);
    return server;
}
