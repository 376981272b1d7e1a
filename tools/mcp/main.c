/* What `bothy mcp` runs: each line of stdin goes to the edge's /mcp, and each answer to stdout. It is a program of its
 * own so that no other command has to load libcurl. */
#include "common/base/text.h"
#include "tools/cli/frame/command.h"
#include "tools/cli/frame/output.h"
#include "tools/sdk/c/core/client.h"

#include <curl/curl.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>

#define LINE_BYTES_MAX (16 * MIB) /* In either direction. The edge takes less, and says so. */
#define PENDING_MAX 64
#define CONNECT_S 20L
#define READ_BYTES (64 * KIB)
#define RPC_SERVER_ERROR (-32000)

struct pending {
    CURL *curl;
    json_t *id; /* NULL for a notification. */
    struct buf answer;
    char failure[CURL_ERROR_SIZE];
};

struct bridge {
    const char *ca_file;
    CURLM *multi;
    struct curl_slist *fields;
    char *url;
    struct pending *pending[PENDING_MAX];
    size_t count;
    struct buf input;
    bool has_ended;
};

static void forget(struct bridge *bridge, size_t index) {
    struct pending *pending = bridge->pending[index];
    bridge->pending[index] = bridge->pending[--bridge->count];
    curl_multi_remove_handle(bridge->multi, pending->curl);
    curl_easy_cleanup(pending->curl);
    json_decref(pending->id);
    buf_free(&pending->answer);
    free(pending);
}

static void bridge_free(struct bridge *bridge) {
    while (bridge->count) forget(bridge, 0);
    curl_multi_cleanup(bridge->multi);
    curl_slist_free_all(bridge->fields);
    free(bridge->url);
    buf_free(&bridge->input);
}

static size_t on_bytes(char *bytes, size_t one, size_t len, void *answer) {
    buf_append(answer, slice_of(bytes, len));
    return ((struct buf *)answer)->len <= LINE_BYTES_MAX ? len : 0;
}

/* To hang up is how a request is cancelled. */
static void send_line(struct bridge *bridge, struct slice line) {
    json_auto_t *message = json_loadb((const char *)line.ptr, line.len, JSON_ALLOW_NUL, NULL);
    if (text_equal(json_string_value(json_object_get(message, "method")) ?: "", "notifications/cancelled")) {
        for (size_t i = bridge->count; i-- > 0;)
            if (json_equal(bridge->pending[i]->id, json_object_get(json_object_get(message, "params"), "requestId")))
                forget(bridge, i);
        return;
    }
    struct pending *pending = bridge->pending[bridge->count++] = mem_new(struct pending);
    CURL *curl = pending->curl = curl_easy_init();
    if (!curl) abort(); /* Out of memory. */
    pending->id = json_incref(json_object_get(message, "id"));
    curl_easy_setopt(curl, CURLOPT_URL, bridge->url);
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (is_set(bridge->ca_file)) curl_easy_setopt(curl, CURLOPT_CAINFO, bridge->ca_file);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, bridge->fields);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_S);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE, (long)line.len);
    curl_easy_setopt(curl, CURLOPT_COPYPOSTFIELDS, line.ptr);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &pending->answer);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, pending->failure);
    curl_multi_add_handle(bridge->multi, curl);
}

/* A refusal of the edge's own, or none at all, is no message of the protocol, and is made one. */
static void print_answer(const struct bridge *bridge, struct pending *pending) {
    json_auto_t *answer = json_loads(buf_cstr(&pending->answer), JSON_ALLOW_NUL, NULL);
    if (json_object_get(answer, "jsonrpc")) return (void)puts(buf_cstr(&pending->answer));
    const char *why = json_string_value(json_object_get(answer, "message")) ?: pending->failure;
    text_make_printable(pending->failure);
    if (pending->id)
        output_json(json_pack("{ss sO s{si so}}", "jsonrpc", "2.0", "id", pending->id, "error", "code",
                              RPC_SERVER_ERROR, "message",
                              json_sprintf("%s: %s", bridge->url, *why ? why : "it gave no answer")));
}

static void send_lines(struct bridge *bridge) {
    struct buf *input = &bridge->input;
    for (const uint8_t *end;
         bridge->count < PENDING_MAX && input->len && (end = memchr(input->ptr, '\n', input->len));) {
        size_t len = (size_t)(end - input->ptr);
        if (len > 1) send_line(bridge, slice_of(input->ptr, len));
        buf_consume(input, len + 1);
    }
}

static int read_some(struct bridge *bridge, struct err *err) {
    ssize_t got = read(STDIN_FILENO, buf_reserve(&bridge->input, READ_BYTES), READ_BYTES);
    if (got < 0) return errno == EINTR || errno == EAGAIN ? 0 : err_set(err, ERR_INTERNAL, errno, "cannot read stdin");
    bridge->input.len += (size_t)got;
    if ((bridge->has_ended = got == 0)) buf_printf(&bridge->input, "\n");
    return bridge->input.len <= LINE_BYTES_MAX
               ? 0
               : err_set(err, ERR_TOO_BIG, 0, "a message is over %s", text_size(LINE_BYTES_MAX).text);
}

static int turn(struct bridge *bridge, struct err *err) {
    struct curl_waitfd input = { STDIN_FILENO, CURL_WAIT_POLLIN };
    bool reads = !bridge->has_ended && bridge->count < PENDING_MAX;
    int count;
    curl_multi_poll(bridge->multi, &input, reads, INT_MAX, NULL);
    /* libcurl does not pass on the end of a pipe. */
    if (reads && poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, 0) > 0 && read_some(bridge, err) < 0) return -1;
    curl_multi_perform(bridge->multi, &count);
    for (const CURLMsg *ended; (ended = curl_multi_info_read(bridge->multi, &count));) {
        size_t index = 0;
        while (index < bridge->count && bridge->pending[index]->curl != ended->easy_handle) index++;
        if (index == bridge->count) continue;
        print_answer(bridge, bridge->pending[index]);
        forget(bridge, index);
    }
    send_lines(bridge);
    return fflush(stdout) == 0 ? 0 : err_set(err, ERR_INTERNAL, errno, "cannot write to stdout");
}

static void add_field(struct bridge *bridge, const char *start, const char *value) {
    scoped(drop_mem) char *field = mem_printf("%s%s", start, value);
    bridge->fields = curl_slist_append(bridge->fields, field);
}

static int serve(struct bothy *client, struct err *err) {
    const char *token, *tenant, *url = bothy_get_settings(client)->url;
    if (client_get_caller(client, &token, &tenant, err) < 0) return -1;
    int url_len = (int)(strchrnul(url + strlen("https://"), '/') - url);
    scoped(bridge_free) struct bridge bridge = { bothy_get_settings(client)->ca_file, curl_multi_init(),
                                                 .url = mem_printf("%.*s/mcp", url_len, url) };
    add_field(&bridge, "Content-Type: ", "application/json");
    add_field(&bridge, "Authorization: Bearer ", token);
    if (*tenant) add_field(&bridge, "Bothy-Tenant: ", tenant);
    while (!bridge.has_ended || bridge.count)
        if (turn(&bridge, err) < 0) return -1;
    return 0;
}

int main(void) {
    struct bothy_error error;
    struct err err;
    struct bothy *client = bothy_open(NULL, &error);
    int rc = client ? serve(client, &err) : err_from_sdk(&err, &error);
    if (rc < 0) output_error(&err, false);
    bothy_close(client);
    return rc < 0 ? EXIT_BOTHY_FAILED : 0;
}
