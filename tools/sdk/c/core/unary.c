/* The part of client.h that asks once and is answered once: by message, and by the page. */
#include "common/base/text.h"
#include "tools/sdk/c/core/client.h"
#include "tools/sdk/c/core/member.h"

/* Also ends a list from a server that never gives a last page. */
#define LIST_PAGES_MAX 1000
#define LIST_BYTES_MAX (256 * MIB)

void *client_answer(struct bothy *client, struct err *err) {
    call_finish(client_call(client));
    const void *response = NULL;
    int got = client_receive(client, &response, err);
    scoped(drop_message) void *answer = got > 0 ? message_clone(response) : NULL;
    if (answer) got = client_receive(client, &response, err);
    if (got < 0) return NULL;
    if (answer && got == 0) return take_ptr(&answer);
    err_set(err, ERR_MALFORMED, 0, "the cluster gave %s answer; check that BOTHY_URL names a bothy cluster",
            answer ? "more than one" : "no");
    return NULL;
}

void *client_ask(struct bothy *client, enum method_id method, const void *request, struct bothy_error *error) {
    struct err err;
    void *response = client_begin(client, method, request, &err) == 0 ? client_answer(client, &err) : NULL;
    client_end(client, response ? 0 : -1, &err, error);
    return response;
}

const void *client_get(struct bothy *client, enum method_id method, const void *request, const struct result_type *type,
                       struct bothy_error *error) {
    return result_item(client_ask(client, method, request, error), type);
}

int client_tell(struct bothy *client, enum method_id method, const void *request, struct bothy_error *error) {
    scoped(drop_message) void *response = client_ask(client, method, request, error);
    return response ? 0 : -1;
}

static void *ask_pages(struct bothy *client, enum method_id method, void *request, struct bothy_error *error) {
    scoped(buf_free) struct buf pages = { 0 };
    scoped(pool_free) struct pool tokens = { 0 };
    struct err err;
    MEMBER(request, "page_size", uint32_t) = PAGE_SIZE_MAX;
    for (int count = 0; count < LIST_PAGES_MAX && pages.len <= LIST_BYTES_MAX; count++) {
        scoped(drop_message) void *page = client_ask(client, method, request, error);
        if (!page) return NULL;
        char **next = &MEMBER(page, "next_page_token", char *), *token = *next;
        /* Packed messages, put end to end, unpack as one with their lists joined. */
        *next = "";
        message_pack(page, &pages);
        *next = token;
        if (!token[0])
            return message_unpack(method_response(method_get(method)), buf_slice(&pages), &err)
                       ?: client_refuse(client, &err, error);
        MEMBER(request, "page_token", char *) = pool_keep(&tokens, mem_strdup(token));
    }
    err_set(&err, ERR_TOO_BIG, 0, "the list is over %d pages or %s; ask for it by the page, with bothy_call_json",
            LIST_PAGES_MAX, text_size(LIST_BYTES_MAX).text);
    return client_refuse(client, &err, error);
}

const void *client_list(struct bothy *client, enum method_id method, void *request, const struct result_type *type,
                        struct bothy_error *error) {
    return result_list(ask_pages(client, method, request, error), type);
}
