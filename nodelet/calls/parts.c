#include "nodelet/calls/parts.h"

static ProtobufCBinaryData take_part(struct slice *rest) {
    struct slice part;
    slice_take(rest, rest->len < PART_BYTES_MAX ? rest->len : PART_BYTES_MAX, &part);
    return bytes_of_slice(part);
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

static void send_upload(struct call *init, const UploadRequest *request) {
    UploadRequest head = *request;
    head.n_files = 0;
    head.base.n_unknown_fields = 0;
    call_send(init, &head);
    for (size_t i = 0; i < request->n_files; i++) send_file(init, request->files[i]);
}

static ProtobufCBinaryData *payload_of(const void *request) {
    return member_named(request, "stdin") ?: member_named(request, "content");
}

/* These act once a message's bytes have been taken, so they go with the last part. Both are as wide as an int. */
static void move_afterwords(void *from, void *to) {
    static const char *const names[] = { "signal", "close_stdin" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        int *value = member_named(from, names[i]);
        if (!value) continue;
        *(int *)member_named(to, names[i]) = *value;
        *value = 0;
    }
}

static void send_payload(struct call *init, const ProtobufCMessage *request) {
    scoped(drop_mem) void *head = shallow_copy(request);
    scoped(drop_mem) void *middle = mem_alloc(1, request->descriptor->sizeof_message);
    protobuf_c_message_init(request->descriptor, middle);
    scoped(drop_mem) void *tail = shallow_copy(middle);
    move_afterwords(head, tail);
    struct slice rest = slice_of_bytes(*payload_of(request));
    for (void *part = head; rest.len > 0; part = rest.len > PART_BYTES_MAX ? middle : tail) {
        *payload_of(part) = take_part(&rest);
        call_send(init, part);
    }
}

void parts_send(struct call *init, const void *request) {
    const struct method *method = call_method(init);
    const ProtobufCBinaryData *payload = method->shape & SHAPE_CLIENT_STREAM ? payload_of(request) : NULL;
    if (method->id == METHOD_FILE_UPLOAD)
        send_upload(init, request);
    else if (payload && payload->len > PART_BYTES_MAX)
        send_payload(init, request);
    else
        call_send(init, request);
}

int parts_pass(struct call *init, struct slice packed, struct err *err) {
    /* A client that sends parts of just our size adds a path and some fields to each. */
    if (packed.len <= 2 * PART_BYTES_MAX) {
        call_send_bytes(init, packed);
        return 0;
    }
    scoped(drop_message) void *request = message_unpack(method_request(call_method(init)), packed, err);
    if (!request) return -1;
    parts_send(init, request);
    return 0;
}
