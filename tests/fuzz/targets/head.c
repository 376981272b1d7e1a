/* The head rules alone, with fields that llhttp and nghttp2 would not let through.
 * Input: a line for the kind of head, then lines that are names and values by turns. */
#include "tests/fuzz/support/wire.h"

void fuzz(struct slice input) {
    scoped(drop_mem) char *kind = take_line(&input);
    scoped(head_store_free) struct head_store store = { 0 };
    take_fields(&input, &store);
    int version = strstr(kind, "1.0") ? 10 : strstr(kind, "1.1") ? 11 : 20;
    uint64_t status = 0;
    struct err err;
    int rc = text_parse_u64(kind, &status) ? head_seal_response(&store, (int)(status % 1000), 11, &err)
                                           : head_seal_request(&store, version, &err);
    if (!succeeded(rc, &err)) return require(err.reason == ERR_MALFORMED || err.reason == ERR_TOO_BIG);
    require(!store.chunked || store.head.length == HTTP_LENGTH_UNKNOWN);
    require_sound_head(&store.head);
}
