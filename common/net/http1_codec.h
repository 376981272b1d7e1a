/* HTTP/1.1's syntax: llhttp to read it, with stricter rules on top, and the writing of heads. No I/O. Private to this
 * folder. */
#pragma once

#include "common/net/rules.h"

#include <llhttp.h>

/* Where a message goes. Borrowed. */
struct http1_sink {
    struct head_store *head, *trailers;
    void (*body)(void *ctx, struct slice bytes);
    void *ctx;
};

/* Reads one message. */
struct http1_parser {
    llhttp_t llhttp;
    struct http1_sink sink;
    bool in_body;
    bool moved;           /* This call of http1_parse found body bytes. */
    size_t framing_bytes; /* Since the head ended or the last body byte, so that neither can be put off for ever. */
    uint8_t last_byte;
    /* After HTTP1_HEAD: */
    int version;
    bool keep_alive;
};

enum http1_event {
    HTTP1_MORE,  /* All the input is used. */
    HTTP1_HEAD,  /* It is sealed. Go on only if it has a body with a length above 0, or chunks. */
    HTTP1_END,   /* The trailers are sealed. */
    HTTP1_ERROR, /* ERR_MALFORMED or ERR_TOO_BIG. */
};

void http1_parser_start(struct http1_parser *parser, bool request, struct http1_sink sink);
/* Takes what it uses from the front of *input, which is not empty. */
enum http1_event http1_parse(struct http1_parser *parser, struct slice *input, struct err *err);

struct http1_framing {
    bool chunked;
    const char *connection; /* These may be NULL. */
    const char *upgrade;
    const char *date;
};
void http1_write_head(struct buf *out, const struct http_head *head, struct http1_framing framing);
void http1_write_chunk(struct buf *out, struct slice bytes);
void http1_write_last_chunk(struct buf *out, struct http_fields trailers);
