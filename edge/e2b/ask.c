#include "edge/e2b/ask.h"

#include "edge/api/envelope.h"
#include "proto/wire/field.h"

#include <inttypes.h>

#define PAGE_SIZE 1000
#define PAGES_MAX 200
#define TURNS_MAX 200
#define TURN_MS 25

const char *text_in(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key)) ?: "";
}

int number_in(struct ask *ask, const json_t *object, const char *key, uint64_t most, uint64_t *ret) {
    const json_t *value = json_object_get(object, key);
    if (!value || json_is_null(value)) return 0;
    double given = json_number_value(value);
    uint64_t number = given >= 0 && given <= (double)most ? (uint64_t)given : 0;
    bool is_whole = json_is_string(value) ? text_parse_u64(json_string_value(value), &number)
                                          : json_is_number(value) && (double)number == given;
    if (!is_whole || number > most)
        return REFUSE(ask, INVALID_ARGUMENT, "`%s` must be a whole number from 0 to %" PRIu64, key, most);
    return *ret = number, 0;
}

json_t *seconds_json(uint64_t seconds) { return json_sprintf("%" PRIu64 "s", seconds); }

json_t *time_json(const Google__Protobuf__Timestamp *time) {
    int64_t us = 0; /* A file's may be anything. */
    (void)timestamp_to_us(time, "time", &us, &(struct err){ 0 });
    return json_string(clock_format(us).text);
}

const char *ask_project(const struct ask *ask) {
    const TokenListing *token =
        catalog_token(directory_catalog(errand_targets(ask->errand)->directory), errand_token_hash(ask->errand));
    return token && token->project[0] ? token->project : "default";
}

int ask_reply(struct ask *ask, int status, json_t *body) {
    if (!body && status != 204) return REFUSE(ask, INTERNAL, "the answer is not text in UTF-8");
    errand_reply(ask->errand, status, body);
    return 0;
}

int ask_send(struct ask *ask, json_t *message) {
    if (!message) return REFUSE(ask, INTERNAL, "the answer is not text in UTF-8");
    scoped(buf_free) struct buf text = { 0 }, frame = { 0 };
    json_append(&text, message);
    envelope_append(&frame, ENVELOPE_PLAIN, buf_slice(&text));
    errand_begin(ask->errand, "application/connect+json");
    return errand_write(ask->errand, buf_slice(&frame), ask->err);
}

void ask_keep_alive(struct ask *ask, const char *message) {
    scoped(buf_free) struct buf frame = { 0 };
    envelope_append(&frame, ENVELOPE_PLAIN, slice_str(message));
    errand_keep_alive(ask->errand, buf_slice(&frame));
}

int ask_pages(struct ask *ask, enum method_id method, json_t *given, const char *field, errand_response_fn *take,
              void *ctx) {
    json_auto_t *request = given;
    json_object_set_new(request, "page_size", json_integer(PAGE_SIZE));
    for (unsigned pages = 0; pages < PAGES_MAX; pages++) {
        scoped(drop_message) ProtobufCMessage *page = errand_ask(ask->errand, method, json_incref(request), ask->err);
        if (!page) return -1;
        struct field_values items =
            field_values(page, protobuf_c_message_descriptor_get_field_by_name(page->descriptor, field));
        for (size_t i = 0; i < items.count; i++) {
            int rc = take(ctx, ((void **)items.first)[i], ask->err);
            if (rc) return rc < 0 ? -1 : 0;
        }
        const char *next = message_get_string(page, "next_page_token");
        if (!next[0]) return 0;
        json_object_set_new(request, "page_token", json_string(next));
    }
    return REFUSE(ask, TOO_BIG, "there are over %d pages of %s; use bothy's own API for so many", PAGES_MAX, field);
}

int ask_revise(struct ask *ask, enum method_id method, json_t *given) {
    json_auto_t *request = given;
    for (unsigned turns = 1; errand_tell(ask->errand, method, json_incref(request), ask->err) < 0; turns++)
        if (ask->err->reason != ERR_ABORTED || turns == TURNS_MAX || errand_sleep(ask->errand, TURN_MS, ask->err) < 0)
            return -1;
    return 0;
}
