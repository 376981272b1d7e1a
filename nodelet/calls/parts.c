#include "nodelet/calls/parts.h"

static ProtobufCBinaryData take_part(struct slice *rest) {
    struct slice part;
    slice_take(rest, rest->len < PART_BYTES_MAX ? rest->len : PART_BYTES_MAX, &part);
    return bytes_of_slice(part);
}

void parts_send_stdin(struct call *init, ProtobufCBinaryData input) {
    ExecRequest message = EXEC_REQUEST_INIT;
    for (struct slice rest = slice_of_bytes(input); rest.len > 0;) {
        message.stdin = take_part(&rest);
        call_send(init, &message);
    }
}

static void send_file(struct call *init, const File *file) {
    File part = *file, *parts[] = { &part };
    UploadRequest message = BOTHY__V1__FILE_SERVICE_UPLOAD_REQUEST__INIT;
    message.n_files = 1;
    message.files = parts;
    struct slice rest = slice_of_bytes(file->content);
    do {
        if (rest.len > 0) part.content = take_part(&rest);
        part.more = file->more || rest.len > 0;
        call_send(init, &message);
        bothy__v1__file__init(&part);
    } while (rest.len > 0);
}

void parts_send_files(struct call *init, const UploadRequest *request) {
    for (size_t i = 0; i < request->n_files; i++) send_file(init, request->files[i]);
}

int parts_pass(struct call *init, struct slice packed, struct err *err) {
    /* A client that sends parts of just our size adds a path and some fields to each. */
    if (packed.len <= 2 * PART_BYTES_MAX) {
        call_send_bytes(init, packed);
        return 0;
    }
    scoped(drop_message) void *request = message_unpack(method_request(call_method(init)), packed, err);
    if (!request) return -1;
    if (call_method(init)->id == METHOD_FILE_UPLOAD)
        parts_send_files(init, request);
    else if (call_method(init)->id == METHOD_PROCESS_EXEC)
        parts_send_stdin(init, ((const ExecRequest *)request)->stdin);
    return 0;
}
