/* What a head may hold, in any version: how one that arrives is gathered, checked and normalised, and what of one may
 * be sent. No I/O. Private to this folder. */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"
#include "common/net/head.h"

#define HEAD_USUAL_BYTES 512

/* A head or trailers, with the memory that they point into. A zeroed one is empty and ready. */
struct head_store {
    struct http_head head; /* Set by head_seal_*. */
    bool chunked;          /* It said "transfer-encoding: chunked". */
    bool expects_continue;
    bool too_big; /* Sealing will fail; what is added meanwhile is dropped. */
    bool has_nul;
    struct buf text; /* Names and values by turns, each with a NUL. Pseudo-fields such as ":path" are among them. */
    size_t words;
    struct http_field *fields;
    struct buf cookie;
};

/* A word is a name or a value, and may come in pieces. */
void head_append(struct head_store *store, struct slice piece);
void head_end_word(struct head_store *store);
void head_add(struct head_store *store, struct slice name, struct slice value);

/* These fail with ERR_TOO_BIG or ERR_MALFORMED. A length that no field gives is HTTP_LENGTH_UNKNOWN. */
int head_seal_request(struct head_store *store, int version, struct err *err);
int head_seal_response(struct head_store *store, int status, int version, struct err *err);
int head_seal_trailers(struct head_store *store, struct err *err);
int head_too_big(struct err *err);
void head_store_free(struct head_store *store); /* Leaves it empty and ready. */

int head_check_request(const struct http_head *head, struct err *err); /* Its method, authority and path. */
/* Whether the field may be sent; if so, gives its value without the space around it. */
bool head_may_send(struct http_field field, struct slice *ret_value);
bool head_is_text(const char *value); /* It has no control character but tab. */
bool head_response_has_body(int status, bool to_head_request);
/* The content-length to send with it, or HTTP_LENGTH_UNKNOWN for none. */
int64_t head_declared_length(const struct http_head *head);

struct head_date {
    int64_t wall_s;
    char text[32]; /* "Sun, 06 Nov 1994 08:49:37 GMT" */
};
const char *head_date(struct head_date *cache, int64_t wall_s);
