/* The head of an HTTP request or response, the same in every version.
 *
 * A head that was received is normalised: names are in lower case, a request's cookies are one field, and whatever
 * concerns a single hop is gone from `fields` (host, content-length, transfer-encoding, expect, upgrade, connection
 * and the fields that it names, keep-alive, proxy-connection, and te unless it is "trailers"). So it can be sent on as
 * it is. When sending, such fields are left out, as is any field that has an invalid name or a control character. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a peer may send in one head, or as trailers. */
#define HTTP_HEAD_BYTES_MAX 65536
#define HTTP_FIELDS_MAX 128

#define HTTP_LENGTH_UNKNOWN (-1)

struct http_field {
    const char *name; /* Lower case. */
    const char *value;
};

struct http_fields {
    const struct http_field *items;
    size_t count;
};
/* HTTP_FIELDS({ "content-type", type }, { "vary", "origin" }). Lasts as long as the enclosing block. */
#define HTTP_FIELDS(...) \
    ((struct http_fields){ (const struct http_field[]){ __VA_ARGS__ }, \
                           sizeof((const struct http_field[]){ __VA_ARGS__ }) / sizeof(struct http_field) })
#define HTTP_NO_FIELDS ((struct http_fields){ 0 })

struct http_head {
    const char *method;    /* A request's. Never CONNECT: that of RFC 8441 reads as a GET with `upgrade`. */
    const char *authority; /* A request's host and optional port, in lower case. "" if HTTP/1.0 named none. */
    const char *path;      /* A request's, with the query, not decoded. Starts with "/", or is "*". */
    int status;            /* A response's: 200 to 599, or 101. */
    /* Of the body. 0, the default, means that the head is the whole message, as in gRPC's trailers-only response. A
     * response to HEAD, a 204 and a 304 have no body whatever this says. Trailers need HTTP_LENGTH_UNKNOWN. */
    int64_t length;
    /* The protocol, such as "websocket", that a request asks for or a 101 switches to; or NULL. A client can ask only
     * in HTTP/1.1. */
    const char *upgrade;
    struct http_fields fields;
};

const char *http_field(struct http_fields fields, const char *name); /* The first one's value, or NULL. */
const char *http_status_text(int status);                            /* "Not Found"; "" if it is not known. */
