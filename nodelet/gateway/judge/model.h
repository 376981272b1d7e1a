/* Reads how many tokens a model's reply took, as OpenAI's and Anthropic's APIs say it: in one JSON document, or in
 * server-sent events. A reply may be of any size and says it last, so this follows only the nesting and keeps only the
 * `usage` objects, which jansson then parses. What the model itself wrote lies in strings or deeper, and is not taken.
 */
#pragma once

#include "bothy/v1/task.pb-c.h"
#include "common/base/buf.h"

#define MODEL_USAGE_BYTES_MAX 4096
#define MODEL_NAME_BYTES_MAX 100
#define MODEL_REPLIES_MAX 64 /* In one report. Later ones are added to the last. */

struct model_reader {
    bool is_stream;
    /* What it has found. */
    char model[MODEL_NAME_BYTES_MAX + 1];
    bool has_usage;
    uint64_t input, output, cached;

    /* Private. */
    uint64_t depth;
    size_t column; /* In a stream's line, as far as "data:" goes. */
    bool skips_line, in_string, escapes, in_reply, awaits_value;
    char word[MODEL_NAME_BYTES_MAX + 1], key[16];
    size_t word_len;
    uint64_t usage_depth; /* Of the object that is being kept, or 0. */
    struct buf usage;
};

/* Whether a response of that type could be one. It sets up the reader if so. */
bool model_reader_begin(struct model_reader *reader, const char *content_type);
void model_reader_feed(struct model_reader *reader, struct slice bytes);
void model_reader_free(struct model_reader *reader);

/* The replies since a workspace's last report. A zeroed one is empty and ready. */
struct model_replies {
    Bothy__V1__TraceItem **items;
    size_t count;
};
/* `item` has all but what the reader has found. Nothing is added unless that was a model's reply. */
void model_replies_add(struct model_replies *replies, const struct model_reader *reader, Bothy__V1__TraceItem item);
void model_replies_clear(struct model_replies *replies);
