/* Blocking HTTP requests, on connections that are kept for the next. Threads: any. A cancelled thread's request ends.
 */
#pragma once

#include "common/base/buf.h"
#include "common/base/err.h"

#define FETCH_CONNECT_MS 3000
#define FETCH_SILENCE_S 10

struct fetch {
    const char *verb, *url;
    const char *headers[3]; /* "Name: value", or NULL. */
    struct slice body;
    size_t answer_bytes_max; /* That of an error is cut short instead. */
    struct buf *answer;      /* Appended to. */
    const char *peer;        /* For errors. Default "the store". */
    const char *ca_file;     /* NULL or "" for the machine's list. */
};

struct fetcher;
struct fetcher *fetcher_new(void);
void fetcher_free(struct fetcher *fetcher);
/* Returns the status, or -1 if there was none. */
int fetcher_ask(struct fetcher *fetcher, const struct fetch *request, struct err *err);
