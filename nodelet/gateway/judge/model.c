#include "nodelet/gateway/judge/model.h"

#include "common/base/mem.h"
#include "common/base/text.h"
#include "proto/wire/message.h"

#include <jansson.h>
#include <strings.h>
#include <sys/param.h>

#define DATA_FIELD "data:"
#define COUNT_MAX 1000000000 /* Far over any model's, and far under what would overflow a sum. */

static uint64_t count_of(const json_t *usage, const char *name) {
    double count = json_number_value(json_object_get(usage, name));
    return count <= 0 ? 0 : count < COUNT_MAX ? (uint64_t)count : COUNT_MAX;
}

/* A stream gives running totals, each time perhaps only some. OpenAI counts cached tokens in the input, and Anthropic
 * counts apart both those that were read from its cache and those that were written to it. */
static void take_usage(struct model_reader *reader) {
    json_auto_t *usage = json_loadb((const char *)reader->usage.ptr, reader->usage.len, JSON_DECODE_INT_AS_REAL, NULL);
    static const char *const names[] = { "prompt_tokens", "completion_tokens", "input_tokens", "output_tokens" };
    for (size_t i = 0; i < COUNT_OF(names); i++) reader->has_usage |= json_is_number(json_object_get(usage, names[i]));
    uint64_t input = MAX(count_of(usage, "prompt_tokens"), count_of(usage, "input_tokens")),
             output = MAX(count_of(usage, "completion_tokens"), count_of(usage, "output_tokens")),
             within = MAX(count_of(json_object_get(usage, "prompt_tokens_details"), "cached_tokens"),
                          count_of(json_object_get(usage, "input_tokens_details"), "cached_tokens"));
    within = MIN(within, input);
    reader->input = MAX(reader->input, input - within + (within ? 0 : count_of(usage, "cache_creation_input_tokens")));
    reader->cached = MAX(reader->cached, within ?: count_of(usage, "cache_read_input_tokens"));
    reader->output = MAX(reader->output, output);
}

/* A stream's event has the reply under `message` or `response`. */
static bool is_at_top(const struct model_reader *reader) {
    return reader->depth == 1 || (reader->depth == 2 && reader->in_reply);
}

static void end_usage(struct model_reader *reader) {
    reader->usage_depth = 0;
    buf_free(&reader->usage);
}

static void read_string(struct model_reader *reader, char c) {
    if (c == '"' && !reader->escapes) {
        reader->in_string = false;
        reader->word[reader->word_len] = '\0';
        if (reader->awaits_value && is_at_top(reader) && text_equal(reader->key, "model") && reader->word_len)
            text_copy(reader->model, reader->word);
        return;
    }
    reader->escapes = c == '\\' && !reader->escapes;
    if (!reader->escapes && reader->word_len < MODEL_NAME_BYTES_MAX) reader->word[reader->word_len++] = c ?: '?';
}

static void open_nest(struct model_reader *reader, char c) {
    bool is_named = c == '{' && reader->awaits_value;
    if (is_named && !reader->usage_depth && is_at_top(reader) && text_equal(reader->key, "usage")) {
        reader->usage_depth = reader->depth + 1;
        buf_append(&reader->usage, slice_str("{"));
    }
    if (reader->depth++ == 1)
        reader->in_reply = reader->is_stream && is_named &&
                           (text_equal(reader->key, "message") || text_equal(reader->key, "response"));
    reader->awaits_value = false;
}

static void close_nest(struct model_reader *reader) {
    if (reader->usage_depth && reader->usage_depth == reader->depth) {
        take_usage(reader);
        end_usage(reader);
    }
    reader->depth -= reader->depth > 0;
    reader->awaits_value = false;
}

static void read_json(struct model_reader *reader, char c) {
    if (reader->usage.len >= MODEL_USAGE_BYTES_MAX) end_usage(reader);
    if (reader->usage_depth) buf_append(&reader->usage, slice_of(&c, 1));
    if (reader->in_string) return read_string(reader, c);
    switch (c) {
    case '"':
        reader->in_string = true;
        reader->word_len = 0;
        break;
    case ':':
        text_copy(reader->key, reader->word);
        reader->awaits_value = true;
        break;
    case ',': reader->awaits_value = false; break;
    case '{':
    case '[': open_nest(reader, c); break;
    case '}':
    case ']': close_nest(reader); break;
    default: break;
    }
}

/* An event's data may be on several lines, and ends at an empty one. Whatever was wrong with it ends there too. */
static void read_event(struct model_reader *reader, char c) {
    if (c == '\r') return;
    if (c == '\n') {
        if (!reader->column) end_usage(reader);
        if (!reader->column) reader->depth = 0;
        reader->column = 0;
        reader->skips_line = reader->in_string = reader->escapes = false;
    } else if (reader->column < strlen(DATA_FIELD)) {
        reader->skips_line |= c != DATA_FIELD[reader->column++];
    } else if (!reader->skips_line) {
        read_json(reader, c);
    }
}

bool model_reader_begin(struct model_reader *reader, const char *content_type) {
    *reader = (struct model_reader){ .is_stream = strcasestr(content_type, "text/event-stream") };
    return reader->is_stream || strcasestr(content_type, "json");
}

void model_reader_feed(struct model_reader *reader, struct slice bytes) {
    for (size_t i = 0; i < bytes.len; i++) (reader->is_stream ? read_event : read_json)(reader, (char)bytes.ptr[i]);
}

void model_reader_free(struct model_reader *reader) { end_usage(reader); }

void model_replies_add(struct model_replies *replies, const struct model_reader *reader, Bothy__V1__TraceItem item) {
    /* Many a document that is no model's reply has a `model`. */
    if (!reader->has_usage && !(reader->is_stream && reader->model[0])) return;
    char model[sizeof reader->model];
    text_copy(model, reader->model);
    text_make_printable(item.model = model);
    Bothy__V1__ModelTokens tokens = BOTHY__V1__MODEL_TOKENS__INIT;
    tokens.input = reader->input;
    tokens.output = reader->output;
    tokens.cached = reader->cached;
    item.count = 1;
    scoped(drop_message) Bothy__V1__TraceItem *last =
        replies->count == MODEL_REPLIES_MAX ? replies->items[--replies->count] : NULL;
    if (last) {
        item.count += last->count;
        item.request_bytes += last->request_bytes;
        item.response_bytes += last->response_bytes;
    }
    if (last && last->tokens) {
        tokens.input += last->tokens->input;
        tokens.output += last->tokens->output;
        tokens.cached += last->tokens->cached;
    }
    item.tokens = reader->has_usage || (last && last->tokens) ? &tokens : NULL;
    replies->items = mem_resize(replies->items, replies->count + 1, sizeof *replies->items);
    replies->items[replies->count++] = message_clone(&item);
}

void model_replies_clear(struct model_replies *replies) {
    while (replies->count) message_free(replies->items[--replies->count]);
    free(take_ptr(&replies->items));
}
