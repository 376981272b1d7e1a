/* Any method, with its messages in JSON. */
#include "proto/json.h"

#include "common/base/text.h"
#include "tools/sdk/c/core/client.h"

/* "WorkspaceService/Get", with or without the package and the first slash. */
static const struct method *find_method(const char *name, struct err *err) {
    name = text_after(name, "/") ?: name;
    scoped(drop_mem) char *path = mem_printf("/bothy.v1.%s", text_after(name, "bothy.v1.") ?: name);
    const struct method *method = method_find(path);
    if (!method)
        err_set(err, ERR_UNIMPLEMENTED, 0, "there is no method \"%.100s\"; name one like WorkspaceService/Get", name);
    return method;
}

static void *read_request(const struct method *method, const char *text, struct err *err) {
    scoped(buf_free) struct buf packed = { 0 };
    if (json_to_protobuf(method_request(method), slice_str(text ?: ""), &packed, err) < 0) return NULL;
    return message_unpack(method_request(method), buf_slice(&packed), err);
}

static int begin(struct bothy *client, const struct method *method, const char *text, struct err *err) {
    scoped(drop_message) void *request = read_request(method, text, err);
    uint64_t timeout_ms = 0;
    if (!request || duration_to_ms(message_get_message(request, "timeout"), "timeout", &timeout_ms, err) < 0 ||
        client_begin(client, method->id, request, err) < 0)
        return -1;
    if (method->id == METHOD_SANDBOX_RUN || method->id == METHOD_PROCESS_RUN)
        client_allow(client, timeout_ms ?: WORK_UNBOUNDED);
    if (method->shape == SHAPE_SERVER_STREAM || method->shape == SHAPE_BOTH_STREAM)
        client_allow(client, WORK_UNBOUNDED);
    return 0;
}

/* Takes the response. */
static const char *as_text(void *response) {
    scoped(buf_free) struct buf text = { 0 };
    json_append(&text, json_from_message(response));
    return memcpy(result_new(text.len + 1, response), text.ptr, text.len);
}

const char *bothy_call_json(struct bothy *client, const char *name, const char *request, struct bothy_error *error) {
    struct err err;
    const struct method *method = find_method(name ?: "", &err);
    bool streams = method && method->shape != SHAPE_UNARY;
    if (streams)
        err_set(&err, ERR_INVALID_ARGUMENT, 0, "%s streams; call its own function in bothy.h, or bothy_stream_json",
                name);
    void *response =
        method && !streams && begin(client, method, request, &err) == 0 ? client_answer(client, &err) : NULL;
    return client_end(client, response ? 0 : -1, &err, error) < 0 ? NULL : as_text(response);
}

/* As many as there is room for. If the cluster has answered early, its answer says why. */
static int send_some(struct bothy *client, const char *const **rest, struct err *err) {
    struct call *call = client_call(client);
    for (; **rest && call_has_room(call) && !call_peer_closed(call); ++*rest) {
        scoped(drop_message) void *request = read_request(call_method(call), **rest, err);
        if (!request || client_send(client, request, err) < 0) return -1;
    }
    return 0;
}

/* It reads while it sends, since the cluster may take no more until it has been read. */
static int converse(struct bothy *client, const char *const *rest, bothy_json_fn *on_response, void *context,
                    struct err *err) {
    for (bool is_finished = false;;) {
        if (send_some(client, &rest, err) < 0) return -1;
        if (!*rest && !is_finished) call_finish(client_call(client));
        is_finished = !*rest;
        const void *response;
        enum call_event event = client_poll(client, &response, err);
        if (event == CALL_DONE || event == CALL_FAILED) return event == CALL_DONE ? 0 : -1;
        const char *text = event == CALL_MESSAGE ? as_text(message_clone(response)) : NULL;
        if (text ? result_handed(text, on_response(context, text), err) < 0 : client_wait(client, err) < 0) return -1;
    }
}

static int stream(struct bothy *client, const char *name, const char *const *requests, bothy_json_fn *on_response,
                  void *context, struct err *err) {
    const struct method *method = find_method(name, err);
    const char *const *rest = requests + (requests[0] != NULL);
    if (method && *rest && (method->shape == SHAPE_UNARY || method->shape == SHAPE_SERVER_STREAM))
        return err_set(err, ERR_INVALID_ARGUMENT, 0, "%s takes one request; call it once for each", name);
    return !method || begin(client, method, requests[0], err) < 0 ? -1
                                                                  : converse(client, rest, on_response, context, err);
}

int bothy_stream_json(struct bothy *client, const char *method, const char *const *requests, bothy_json_fn *on_response,
                      void *context, struct bothy_error *error) {
    struct err err;
    return client_end(client,
                      stream(client, method ?: "", requests ?: (const char *[]){ NULL }, on_response, context, &err),
                      &err, error);
}
